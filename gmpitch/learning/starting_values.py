"""Starting values for EM: from each CPD's own initialisation, or estimated from guessed states."""

from collections.abc import Mapping

import numpy as np

from gmpitch.inference.evidence import Evidence
from gmpitch.inference.evidence_values import MISSING
from gmpitch.network.constraints import SIMPLEX
from gmpitch.network.cpd import CPD, ContinuousCPD, DiscreteCPD
from gmpitch.network.graph import Network
from gmpitch.network.joint_states import combine_states

_MAX_UNLABELLED_FRAMES = 10_000
_MAX_LABELLED_FRAMES = 100_000
_MAX_JOINT_STATES = 2**62
_MAX_GUESSED_JOINT_STATES = 1024
_GUESS_UNCERTAINTY = 0.02  # the probability that a guess spreads over all states
_GUESS_PSEUDOCOUNT = 0.5

Labels = Mapping[str, np.ndarray]


class StartGenerator:
    """Gives values to the parameters that `network` lacks.

    Args:
        network: The network, whose CPDs are prepared. It is not modified.
        evidence: The encoded training data.
        rng: The source of the differences between starts.
    """

    def __init__(self, network: Network, evidence: Evidence, rng: np.random.Generator) -> None:
        self._network, self._evidence, self._rng = network, evidence, rng
        labels = derive_labels(network, evidence.values, len(evidence))
        self._present_frames: dict[str, np.ndarray] = {}
        self._joint_states: dict[str, np.ndarray] = {}
        for name, cpd in network.continuous.items():
            if name in evidence.values and cpd.missing_parameters:
                values = evidence.values[name].reshape(len(evidence), -1)
                values = cpd.split_covariates(values)[0] if cpd.variable.covariates else values
                self._present_frames[name] = np.flatnonzero(~np.isnan(values).all(axis=1))
                self._joint_states[name] = compute_joint_states(cpd, labels, len(evidence))

    def draw_start(self) -> Network:
        """Return a copy of the network in which each CPD has initialised itself."""
        start = self._network.copy()
        for cpd in start.discrete.values():
            cpd.initialise(self._rng)
        for name, frames in self._present_frames.items():
            states = self._joint_states[name]
            frame_count = min(len(frames), _MAX_LABELLED_FRAMES if states.max() >= 0 else _MAX_UNLABELLED_FRAMES)
            frames = self._rng.choice(frames, frame_count, replace=False)
            start.continuous[name].initialise(self._evidence.values[name][frames], states[frames], self._rng)
        return start

    def is_learned_from_scratch(self, name: str) -> bool:
        """Return whether the variable `name` has parameters to learn, and no starting value for any of them."""
        cpd = self._network.cpds[name]
        return bool(cpd.missing_parameters) and cpd.missing_parameters == cpd.trainable_parameters

    def estimate_start(self, evidence: Evidence, guesses: Labels) -> Network:
        """Return a start whose CPDs are estimated from `evidence` as if the hidden states were the `guesses`."""
        start = self.draw_start()
        labels = derive_labels(start, {**evidence.values, **guesses}, len(evidence))
        for name, cpd in start.cpds.items():
            if not self.is_learned_from_scratch(name) or cpd.variable.joint_state_count > _MAX_GUESSED_JOINT_STATES:
                continue
            states = compute_joint_states(cpd, labels, len(evidence))
            frames = np.flatnonzero(states >= 0)
            if isinstance(cpd, DiscreteCPD):
                estimate_table(cpd, states[frames], labels[name][frames])
            elif isinstance(cpd, ContinuousCPD) and name in evidence.values and len(frames):
                estimate_emission(cpd, evidence.values[name][frames], states[None, frames])
        return start


def derive_labels(network: Network, columns: Labels, frame_count: int) -> dict[str, np.ndarray]:
    """Return the states of `network`'s discrete variables in `frame_count` frames, with -1 where they are unknown.

    States are known from `columns`, from a constant, or from a deterministic CPD whose parents are known.
    """
    labels = {name: columns.get(name, np.full(frame_count, MISSING)) for name in network.discrete}
    for name in network.order:
        cpd = network.discrete.get(name)
        if cpd is None or name in columns:
            continue
        if cpd.variable.observed is not None:
            labels[name] = np.full(frame_count, cpd.variable.observed)
        elif cpd.state_map is not None:
            states = compute_joint_states(cpd, labels, frame_count)
            labels[name] = np.where(states >= 0, cpd.state_map.ravel()[states], MISSING)
    return labels


def compute_joint_states(cpd: CPD, labels: Labels, frame_count: int) -> np.ndarray:
    """Compute the joint state of `cpd`'s parents in `frame_count` frames, with -1 where `labels` lacks one of them."""
    variable = cpd.variable
    if variable.joint_state_count > _MAX_JOINT_STATES:
        return np.full(frame_count, MISSING)
    parent_states = [np.roll(labels[parent.name], parent.lag) for parent in variable.parents]
    is_known = np.all([states >= 0 for states in parent_states], axis=0)
    return np.where(is_known, combine_states(parent_states, variable.parent_shape, frame_count), MISSING)


def estimate_emission(cpd: ContinuousCPD, values: np.ndarray, states: np.ndarray) -> None:
    """Run one M-step of `cpd` on encoded `values`, given guessed joint parent `states`, shaped (fits, frames)."""
    if cpd.scopes == [cpd.variable.parents]:
        state_count = cpd.variable.joint_state_count // len(states)
        posteriors = (1 - _GUESS_UNCERTAINTY) * np.eye(state_count) + _GUESS_UNCERTAINTY / state_count
        cpd.maximise(cpd.statistics(values, posteriors[states.T].reshape(len(values), -1)))


def estimate_table(cpd: DiscreteCPD, parent_states: np.ndarray, states: np.ndarray) -> None:
    """If `cpd` has a parameter `probs`, set it to the smoothed frequencies of `states` given joint `parent_states`."""
    shape = (*cpd.variable.parent_shape, cpd.state_count)
    if cpd.parameter_shapes.get("probs") == shape and cpd.get_constraint("probs") is SIMPLEX:
        cells = (parent_states * cpd.state_count + states)[states >= 0]
        counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape) + _GUESS_PSEUDOCOUNT
        cpd.update_probabilities("probs", cpd.pool_tied_statistics("probs", counts))


def list_observed_descendants(network: Network, evidence: Evidence, name: str) -> list[str]:
    """List the variables in `evidence` that depend on `network`'s hidden `name`, directly or through hidden ones."""
    ancestors, descendants = {name}, []
    for child in network.order:
        variable = network.variables[child]
        if any(parent.name in ancestors for parent in variable.parents):
            if child in evidence.values:
                descendants.append(child)
            else:
                ancestors.add(child)
    return descendants
