"""The factors that span several chains, as each chain sees them: averaged over the other chains' posteriors."""

from math import prod
from typing import NamedTuple

import numpy as np

from gmpitch.errors import Error
from gmpitch.inference.evidence import Evidence
from gmpitch.inference.mean_field.chains import ChainPartition, Scope
from gmpitch.inference.mean_field.relaxation import GaussianRelaxation
from gmpitch.inference.mean_field.switch_detection import MAX_SWITCH_TYPES, detect_switches
from gmpitch.network.additive import AdditiveCPD, ParentGroup, iterate_missing_patterns
from gmpitch.network.cpd import CPD, ContinuousCPD, DiscreteCPD, Statistics
from gmpitch.network.graph import Network
from gmpitch.network.variable import VariableRef

MAX_COUPLING_VALUES = 2**27
STARTING_SWEEP_COUNT = 16


def get_observed_states(network: Network, evidence: Evidence, name: str) -> np.ndarray:
    """Return the states of the discrete variable `name`, which is a constant or is in `evidence`."""
    constant = network.variables[name].observed
    return evidence.values[name] if constant is None else np.full(len(evidence), constant)


class ScopeGroup(NamedTuple):
    """The variables of a factor that are in one chain, or one variable that is observed (chain 0).

    Attributes:
        chain: The chain's index.
        axes: The variables' positions in the factor's scope.
        scope: The variables.
        shape: Their numbers of states.
    """

    chain: int
    axes: tuple[int, ...]
    scope: Scope
    shape: tuple[int, ...]


class Coupling:
    """A factor over several chains, with the current posterior of each of its groups, shaped (frames, joint states)."""

    def __init__(self, network: Network, partition: ChainPartition, cpd: CPD, scope: Scope, evidence: Evidence) -> None:
        self.cpd, self.scope, self.evidence = cpd, scope, evidence
        axes_by_key: dict[tuple[int, int], list[int]] = {}
        for axis, ref in enumerate(scope):
            chain = partition.chain_by_variable.get(ref.name, 0)
            axes_by_key.setdefault((chain, 0 if chain else axis), []).append(axis)
        self.groups = [
            ScopeGroup(
                chain,
                tuple(axes),
                tuple(scope[axis] for axis in axes),
                tuple(network.get_state_count(scope[axis].name) for axis in axes),
            )
            for (chain, _), axes in axes_by_key.items()
        ]
        self.posteriors = [self._create_posterior(network, group) for group in self.groups]

    def _create_posterior(self, network: Network, group: ScopeGroup) -> np.ndarray:
        """Start a chain's posterior as uniform. An observed variable's is its indicator, or 0 where it is missing."""
        if group.chain:
            return np.full((len(self.evidence), prod(group.shape)), 1 / prod(group.shape))
        name, lag = group.scope[0]
        states = np.roll(get_observed_states(network, self.evidence, name), lag)
        return (states[:, None] == np.arange(group.shape[0])).astype(float)

    def refresh_parameters(self) -> None:
        """Read the CPD's current parameters."""
        raise NotImplementedError

    def set_posterior(self, index: int, posterior: np.ndarray) -> None:
        """Replace the posterior of the group at `index`."""
        self.posteriors[index] = posterior

    def compute_potential(self, index: int) -> np.ndarray:
        """Average the log factor over all groups but `index`, up to a term per frame: (frames, joint states)."""
        raise NotImplementedError

    def reset_posteriors(self) -> None:
        """Make each chain's posterior uniform."""
        for index, (group, posterior) in enumerate(zip(self.groups, self.posteriors, strict=True)):
            if group.chain:
                self.set_posterior(index, np.full(posterior.shape, 1 / posterior.shape[1]))

    def guess_posteriors(self) -> bool:
        """Set the chains' posteriors by a heuristic, and return whether there is one for this factor."""
        return False

    def begin_starting_sweep(self, sweep: int) -> None:
        """Prepare `compute_starting_potential` for the round with index `sweep`, below `STARTING_SWEEP_COUNT`."""
        raise NotImplementedError

    def compute_starting_potential(self, index: int) -> np.ndarray:
        """Return a weaker form of `compute_potential`, under which the first chains do not explain everything."""
        raise NotImplementedError

    def compute_expected_score(self) -> float:
        """Average the log factor over all groups, and sum it over the frames."""
        raise NotImplementedError

    def compute_statistics(self) -> Statistics:
        """Return this factor's part of the statistics of its CPD."""
        raise NotImplementedError


class _DenseCoupling(Coupling):
    """A factor whose log values are listed for every joint state, in the frames `_frames`."""

    _frames: np.ndarray | slice = slice(None)
    _log_values: np.ndarray

    def _set_log_values(self, log_values: np.ndarray) -> None:
        """Store `log_values`, shaped (frames or 1, *scope), with one axis for each group."""
        if log_values.min(initial=0) == -np.inf:
            raise Error(f"{self.cpd.variable.name!r} rules out joint states of several chains; mean field cannot")
        order = [axis + 1 for group in self.groups for axis in group.axes]
        sizes = [prod(group.shape) for group in self.groups]
        self._log_values = self.cpd.options.weight * log_values.transpose(0, *order).reshape(len(log_values), *sizes)

    def compute_potential(self, index: int) -> np.ndarray:
        values = np.moveaxis(self._log_values, index + 1, 1)
        for other in reversed(range(len(self.groups))):
            if other != index:
                posterior = self.posteriors[other][self._frames]
                values = values.reshape(len(values), -1, posterior.shape[1]) @ posterior[:, :, None]
        potential = np.zeros(self.posteriors[index].shape)
        potential[self._frames] = values.reshape(len(values), prod(self.groups[index].shape))
        return potential

    def begin_starting_sweep(self, sweep: int) -> None:
        """Anneal: the factor starts with a range of about one nat in a frame, and grows to its full strength."""
        if sweep == 0:
            ranges = [np.ptp(self.compute_potential(index), axis=1).mean() for index in range(len(self.groups))]
            self._starting_temperature = max(1.0, *ranges)
        self._temperature = self._starting_temperature ** (1 - sweep / STARTING_SWEEP_COUNT)

    def compute_starting_potential(self, index: int) -> np.ndarray:
        return self.compute_potential(index) / self._temperature

    def compute_expected_score(self) -> float:
        return float(np.vdot(self.compute_potential(0), self.posteriors[0]))

    def _compute_joint_posterior(self) -> np.ndarray:
        """Multiply the groups' posteriors in `_frames`, shaped (frames, *scope)."""
        joint = self.posteriors[0][self._frames]
        for posterior in self.posteriors[1:]:
            joint = (joint[:, :, None] * posterior[self._frames][:, None]).reshape(
                len(joint), joint.shape[1] * posterior.shape[1]
            )
        order = np.argsort([axis for group in self.groups for axis in group.axes])
        return joint.reshape(len(joint), *(size for group in self.groups for size in group.shape)).transpose(
            0, *order + 1
        )

    def check_size(self) -> None:
        """Raise `Error` if listing the joint states in every frame would take too much memory."""
        state_count = prod(size for group in self.groups for size in group.shape)
        if state_count * len(self.evidence) > MAX_COUPLING_VALUES:
            raise Error(
                f"{self.cpd.variable.name!r} spans {state_count:,} joint states in {len(self.evidence):,} frames; "
                f"mean field takes at most {MAX_COUPLING_VALUES:,} in all, unless the CPD is an additive Gaussian"
            )


class _TableCoupling(_DenseCoupling):
    """A table's `probs`, or its `initial` if the scope leaves out the lagged parents."""

    cpd: DiscreteCPD

    def refresh_parameters(self) -> None:
        is_initial = len(self.scope) <= len(self.cpd.variable.parents)
        if self.cpd.has_initial:
            self._frames = self.evidence.first == is_initial
        self._parameter = "initial" if is_initial else "probs"
        self._set_log_values(np.log(self.cpd.get_initial_table() if is_initial else self.cpd.get_table())[None])

    def compute_statistics(self) -> Statistics:
        return {self._parameter: self._compute_joint_posterior().sum(axis=0)}


class _EmissionCoupling(_DenseCoupling):
    """One of the log factors of a continuous CPD."""

    cpd: ContinuousCPD

    def refresh_parameters(self) -> None:
        log_factors = self.cpd.log_factors(self.evidence.values[self.cpd.variable.name])
        self._set_log_values(log_factors[self.cpd.scopes.index(self.scope)])

    def compute_statistics(self) -> Statistics:
        if self.scope != self.cpd.variable.parents:
            return {}
        posterior = self._compute_joint_posterior().reshape(len(self.evidence), -1)
        return self.cpd.statistics(self.evidence.values[self.cpd.variable.name], posterior)


class _WhitenedFrames(NamedTuple):
    """Frames with the same dimensions present, in coordinates where the covariance is the identity.

    Attributes:
        frames: Their index.
        log_normaliser: The log density at the mean.
        terms: For each group, its contribution to the mean in each joint state, shaped (joint states, dimensions).
        residuals: The values less the posterior mean, shaped (frames, dimensions).
    """

    frames: np.ndarray | slice
    log_normaliser: float
    terms: list[np.ndarray]
    residuals: np.ndarray


class _AdditiveCoupling(Coupling):
    """An additive Gaussian. It keeps the residuals up to date, so one chain's update costs nothing per other chain."""

    cpd: AdditiveCPD

    def _centre_values(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the values and each group's terms, relative to the joint state 0 so that offsets cost no precision."""
        values = self.cpd.subtract_covariates(self.evidence.values[self.cpd.variable.name])
        group_terms = [self.cpd.compute_group_terms(group.axes) for group in self.groups]
        return values - sum(terms[0] for terms in group_terms), [terms - terms[0] for terms in group_terms]

    def refresh_parameters(self) -> None:
        values, group_terms = self._centre_values()
        self._parts = []
        for frames, is_present in iterate_missing_patterns(values):
            whitening, log_normaliser = self.cpd.compute_whitening(is_present)
            whitened_terms = [terms[:, is_present] @ whitening for terms in group_terms]
            residuals = values[frames][:, is_present] @ whitening
            for posterior, terms in zip(self.posteriors, whitened_terms, strict=True):
                residuals -= posterior[frames] @ terms
            self._parts.append(_WhitenedFrames(frames, log_normaliser, whitened_terms, residuals))

    def set_posterior(self, index: int, posterior: np.ndarray) -> None:
        change = posterior - self.posteriors[index]
        for part in self._parts:
            part.residuals[...] -= change[part.frames] @ part.terms[index]
        self.posteriors[index] = posterior

    def compute_potential(self, index: int) -> np.ndarray:
        potential = np.zeros(self.posteriors[index].shape)
        for part in self._parts:
            terms = part.terms[index]
            products = terms @ terms.T
            own_share = self.posteriors[index][part.frames] @ products
            potential[part.frames] = part.residuals @ terms.T + own_share - products.diagonal() / 2
        return self.cpd.options.weight * potential

    def _whiten_values(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Whiten the result of `_centre_values` with one matrix for all frames, which is good enough for a start."""
        values, group_terms = self._centre_values()
        whitening = self.cpd.compute_whitening(np.ones(self.cpd.size, bool))[0] * np.sqrt(self.cpd.options.weight)
        is_missing = np.isnan(values)
        if (is_missing.any(axis=1) != is_missing.all(axis=1)).any():
            whitening = np.diag(np.linalg.norm(whitening, axis=1))  # A missing dimension must not mix with the others.
        return np.where(is_missing, np.nan, np.nan_to_num(values) @ whitening), [
            terms @ whitening for terms in group_terms
        ]

    def guess_posteriors(self) -> bool:
        state_counts = np.array([posterior.shape[1] for posterior in self.posteriors])
        if (state_counts - 1).sum() <= self.cpd.size / 2 or state_counts @ (state_counts - 1) / 2 > MAX_SWITCH_TYPES:
            return False
        for index, posterior in enumerate(detect_switches(*self._whiten_values(), self.evidence.first)):
            if self.groups[index].chain:
                self.set_posterior(index, posterior)
        return True

    def begin_starting_sweep(self, sweep: int) -> None:
        if sweep == 0:
            values, group_terms = self._whiten_values()
            self._relaxation = GaussianRelaxation(values, [terms[1:] for terms in group_terms])
        self._relaxation.update_messages(self.posteriors)

    def compute_starting_potential(self, index: int) -> np.ndarray:
        return self._relaxation.compute_potential(index)

    def compute_expected_score(self) -> float:
        score = 0.0
        for part in self._parts:
            squared_error = np.vdot(part.residuals, part.residuals)
            for posterior, terms in zip(self.posteriors, part.terms, strict=True):
                probs, products = posterior[part.frames], terms @ terms.T
                squared_error += probs.sum(axis=0) @ products.diagonal() - np.vdot(probs.T @ probs, products)
            score += len(part.residuals) * part.log_normaliser - squared_error / 2
        return self.cpd.options.weight * score

    def compute_statistics(self) -> Statistics:
        groups = [
            ParentGroup(group.axes, posterior) for group, posterior in zip(self.groups, self.posteriors, strict=True)
        ]
        return self.cpd.compute_group_statistics(self.evidence.values[self.cpd.variable.name], groups)


def build_couplings(network: Network, partition: ChainPartition, evidence: Evidence) -> list[Coupling]:
    """Build the factors of the CPDs of `partition` that span several chains, for encoded `evidence`."""
    couplings: list[Coupling] = []
    for cpd in partition.coupling_cpds:
        parents = cpd.variable.parents
        if isinstance(cpd, AdditiveCPD):
            couplings.append(_AdditiveCoupling(network, partition, cpd, parents, evidence))
            continue
        dense: list[_DenseCoupling]
        if isinstance(cpd, ContinuousCPD):
            dense = [_EmissionCoupling(network, partition, cpd, scope, evidence) for scope in cpd.scopes]
        else:
            parent_lists = dict.fromkeys([parents, tuple(parent for parent in parents if not parent.lag)])
            scopes = [(*own_parents, VariableRef(cpd.variable.name)) for own_parents in parent_lists]
            dense = [_TableCoupling(network, partition, cpd, scope, evidence) for scope in scopes]
        for coupling in dense:
            coupling.check_size()
        couplings += dense
    return couplings
