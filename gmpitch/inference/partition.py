"""The role of each discrete variable in a query, and blocks of evidence with the known variables' states."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gmpitch.errors import FrameError
from gmpitch.inference.evidence import Evidence, ObservationPattern
from gmpitch.network.graph import Network
from gmpitch.network.variable import VariableRef

Scope = tuple[VariableRef, ...]


@dataclass(slots=True)
class Block:
    """Consecutive frames of evidence, from any number of sequences. Every array has the frames on axis 0.

    Attributes:
        values: The evidence.
        known: The states of the known and summed variables, at each lag that a CPD uses.
        first: True where a sequence starts.
        last: True where a sequence ends.
        positions: Each frame's index in its sequence. None if `first` is all that the network needs.
        is_complete: Whether the variables must be in their `final` states where a sequence ends.
        log_factors: A cache of the continuous CPDs' results for these frames.
        tails: The latest states of the lagged known variables, for the block that continues this one.
    """

    values: Mapping[str, np.ndarray]
    known: Mapping[VariableRef, np.ndarray]
    first: np.ndarray
    last: np.ndarray
    positions: np.ndarray | None
    is_complete: bool
    log_factors: dict[str, list[np.ndarray]] = field(default_factory=dict)
    tails: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, frames: slice) -> "Block":
        values = {name: column[frames] for name, column in self.values.items()}
        known = {ref: column[frames] for ref, column in self.known.items()}
        positions = None if self.positions is None else self.positions[frames]
        return Block(values, known, self.first[frames], self.last[frames], positions, self.is_complete)

    def get_initial_mask(self, frame_count: int) -> np.ndarray:
        """Return whether each frame is among the first `frame_count` (at least 1) of its sequence."""
        return self.first if frame_count == 1 or self.positions is None else self.positions < frame_count

    def sum_by_sequence(self, scores: np.ndarray) -> np.ndarray:
        """Sum `scores`, shaped (..., frames), within each sequence."""
        if not len(self):
            return np.zeros((*scores.shape[:-1], 1))
        starts = self.first.nonzero()[0]
        return np.add.reduceat(scores, starts, axis=-1) if len(starts) > 1 else scores.sum(axis=-1, keepdims=True)


def shift_states(states: np.ndarray, tail: np.ndarray | None, lag: int) -> np.ndarray:
    """Return `states` delayed by `lag` frames. `tail` holds the frames before them; those that it lacks are 0."""
    earlier = np.zeros(lag, np.int64)
    if tail is not None:
        count = min(lag, len(tail))
        earlier[lag - count :] = tail[len(tail) - count :]
    return np.concatenate([earlier, states])[: len(states)]


def update_tail(tail: np.ndarray | None, states: np.ndarray, length: int) -> np.ndarray:
    """Return the last `length` frames of `tail` followed by `states`."""
    return np.concatenate([states[:0] if tail is None else tail, states[-length:]])[-length:]


class VariablePartition:
    """How each discrete variable of `network` takes part in a query whose evidence has `pattern`.

    Attributes:
        known: Variables that are observed in every frame, or computed from such parents. They leave the plan.
        derived: The state maps of the known variables that are computed.
        summed: Childless variables that the evidence names. They are summed out wherever they are missing.
        mapped: The state maps of deterministic variables with hidden parents. They index their children's factors.
        hidden: All other discrete variables.
        static: The variables that have one value for each sequence.
        state_counts: The number of states of every discrete or auxiliary variable.
    """

    def __init__(self, network: Network, pattern: ObservationPattern) -> None:
        self.network, self.pattern = network, pattern
        self.static = {name for name, variable in network.variables.items() if variable.is_static}
        self.state_counts: dict[str, int] = {}
        for name, cpd in network.discrete.items():
            self.state_counts |= {name: cpd.state_count, **cpd.auxiliary_state_counts}
        # A sparse factor lists joint states of its own scope, so no variable in that scope can be mapped.
        unmappable: set[str] = set()
        while True:
            self._assign_roles(unmappable)
            sparse = [cpd for name, cpd in network.discrete.items() if cpd.is_sparse and self.has_table_factor(name)]
            conflicts = {parent.name for cpd in sparse for parent in cpd.variable.parents} & self.mapped.keys()
            if not conflicts:
                break
            unmappable |= conflicts
        resolved = {*self.known, *self.summed, *self.mapped}
        self.hidden = [name for name in network.discrete if name not in resolved]
        self._given_names = [name for name in network.order if name in self.known or name in self.summed]
        self._given_names.sort(key=self.derived.__contains__)
        self._lags: dict[str, set[int]] = {}
        for variable in network.variables.values():
            for parent in variable.parents:
                if parent.lag:
                    self._lags.setdefault(parent.name, set()).add(parent.lag)
        self._needs_positions = bool(network.absent) or any(max(lags) > 1 for lags in self._lags.values())
        self._static_evidence = sorted(self.static & pattern.named)

    def _assign_roles(self, unmappable: set[str]) -> None:
        network, named = self.network, self.pattern.named
        self.known: set[str] = set()
        self.summed: set[str] = set()
        self.mapped: dict[str, np.ndarray] = {}
        self.derived: dict[str, np.ndarray] = {}
        constants = {name for name, variable in network.variables.items() if variable.observed is not None}
        observed = (named - self.pattern.partially_observed) | constants
        for name in network.order:
            if name not in network.discrete:
                continue
            cpd, variable = network.discrete[name], network.variables[name]
            if cpd.state_map is not None and not cpd.has_initial and name not in constants:
                is_known = [parent.name in (observed if parent.lag else self.known) for parent in variable.parents]
                if all(is_known):
                    self.known.add(name)
                    self.derived[name] = cpd.state_map
                    continue
                if not any(is_known) and name not in unmappable and self._can_map(name, name in observed):
                    self.mapped[name] = cpd.state_map
                    continue
            is_constrained = variable.is_static or variable.final_states or cpd.is_sparse or name in constants
            if name in named and name not in network.parent_names and not is_constrained:
                self.summed.add(name)
            elif name in observed:
                self.known.add(name)

    def _can_map(self, name: str, is_observed: bool) -> bool:
        """Return whether a deterministic variable whose parents are not yet known can leave the plan."""
        network = self.network
        parents = network.variables[name].parents
        if any(parent.lag and network.discrete[parent.name].state_map is not None for parent in parents):
            return False  # That parent may turn out to be derived, later in the order.
        if name not in network.interface_variables:
            return True
        # Its earlier values are then read from its parent's, which is free only if the message holds that anyway.
        is_carried = len(parents) == 1 and parents[0].name in network.interface_variables
        return is_carried and parents[0].name not in self.mapped and not is_observed

    def has_table_factor(self, name: str) -> bool:
        """Return whether the CPD of the discrete variable `name` is a factor, rather than a state map."""
        return name not in self.mapped and name not in self.derived

    def is_given(self, ref: VariableRef) -> bool:
        """Return whether `ref` selects a row of a factor, rather than spanning an axis of it."""
        return ref.name in self.known or ref.name in self.summed

    def count_initial_frames(self, name: str) -> int:
        """Return for how many frames, at the start of a sequence, the variable `name` has a different factor."""
        variable = self.network.variables[name]
        return self.network.absent.get(name) or (1 if variable.is_static else variable.max_lag)

    def expand_scope(self, scope: Scope) -> Scope:
        """Replace each mapped variable of `scope` by the hidden variables that determine it."""
        expanded: dict[VariableRef, None] = {}
        for ref in scope:
            expanded |= dict.fromkeys(self.expand_scope(self._list_parents(ref)) if ref.name in self.mapped else [ref])
        return tuple(expanded)

    def compute_states(self, ref: VariableRef, hidden_states: Mapping[VariableRef, np.ndarray]) -> np.ndarray:
        """Return the states of a hidden or mapped variable, given the `hidden_states` of its expanded scope."""
        if ref.name not in self.mapped:
            return hidden_states[ref]
        parent_states = (self.compute_states(parent, hidden_states) for parent in self._list_parents(ref))
        return self.mapped[ref.name][tuple(parent_states)]

    def _list_parents(self, ref: VariableRef) -> Scope:
        parents = self.network.variables[ref.name].parents
        return tuple(VariableRef(parent.name, parent.lag + ref.lag) for parent in parents)

    def create_block(
        self, evidence: Evidence, previous: Block | None = None, *, ends: bool = True, is_complete: bool = True
    ) -> Block:
        """Prepare evidence for the factors.

        Args:
            evidence: Encoded evidence.
            previous: The block that the evidence continues, if it does not start a sequence.
            ends: Whether the last frame ends its sequence.
            is_complete: Whether `final` constraints apply.

        Raises:
            FrameError: The evidence for a static variable changes within a sequence.
        """
        first, network = evidence.first, self.network
        last = np.empty(len(first), bool)
        last[:-1], last[-1:] = first[1:], ends
        known: dict[VariableRef, np.ndarray] = {}
        block = Block(evidence.values, known, first, last, None, is_complete)
        if self._needs_positions:
            block.positions = _compute_positions(first, previous)
        previous_tails = previous.tails if previous else {}
        for name in self._given_names:
            variable = network.variables[name]
            if name in self.derived:
                states = np.broadcast_to(self.derived[name][tuple(map(known.get, variable.parents))], first.shape)
            elif variable.observed is not None:
                states = np.full(len(first), variable.observed)
            else:
                states = evidence.values[name]
            if name in network.absent:
                states = np.where(block.get_initial_mask(network.absent[name]), 0, states)
            known[VariableRef(name)] = states
            if name in self._lags:
                for lag in self._lags[name]:
                    shifted = shift_states(states, previous_tails.get(name), lag)
                    known[VariableRef(name, lag)] = np.where(block.get_initial_mask(lag), 0, shifted)
                block.tails[name] = update_tail(previous_tails.get(name), states, max(self._lags[name]))
        for name in self._static_evidence:
            self._validate_static_evidence(name, block, previous_tails.get(name))
        return block

    def _validate_static_evidence(self, name: str, block: Block, tail: np.ndarray | None) -> None:
        """Refuse a value that differs from the last one that its sequence gave for the static variable `name`."""
        if not len(block):
            return
        values = block.values[name].reshape(len(block), -1)
        if name in self.network.continuous:
            values = values[:, : np.prod(self.network.continuous[name].value_shape)]
        values = np.concatenate([values[:1] if tail is None else tail, values])
        is_discrete = name in self.network.discrete
        is_missing = values[:, 0] < 0 if is_discrete else np.isnan(values).all(axis=1)
        is_start = np.append(True, block.first)
        # For each frame, the latest frame of its sequence that gives a value; otherwise the sequence's first frame.
        references = np.maximum.accumulate(np.where(is_start | ~is_missing, np.arange(len(values)), 0))
        block.tails[name] = values[references[-1:]]
        earlier, later = values[references[:-1]], values[1:]
        is_equal = ((earlier == later) | (np.isnan(earlier) & np.isnan(later))).all(axis=1)
        # A continuous value is scored in the first frame, so a later frame cannot be the first to give it.
        is_valid = is_equal | is_start[1:] | is_missing[1:] | (is_missing[references[:-1]] & is_discrete)
        if not is_valid.all():
            problem = f"evidence for {name!r}: the value changes within a sequence, but the variable is `static`"
            raise FrameError(int(is_valid.argmin()), problem)


def _compute_positions(first: np.ndarray, previous: Block | None) -> np.ndarray:
    """Return each frame's index in its sequence. Frames before the first start continue the block `previous`."""
    earlier_count = 0 if previous is None or previous.positions is None else int(previous.positions[-1]) + 1
    frames = np.arange(earlier_count, earlier_count + len(first))
    if earlier_count == 0 and not first[1:].any():
        return frames
    return frames - np.maximum.accumulate(frames * first)
