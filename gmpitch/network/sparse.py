"""Tables that are stored as lists of their nonzero entries."""

from typing import NamedTuple

import numpy as np

from gmpitch.network.variable import Variable, VariableRef


class SparseTable(NamedTuple):
    """The entries of one factor of a sparse CPD. The structure is fixed; the probabilities are looked up.

    Attributes:
        scope: The factor's variables.
        states: Each variable's state in each entry, shaped (len(scope), entries).
        prob_indices: For each entry, 1 + its index in `DiscreteCPD.get_entry_probs()`, or 0 for a probability of 1.
        is_initial: For each entry, whether it serves the frames that lack the variable's lagged parents.
    """

    scope: tuple[VariableRef, ...]
    states: np.ndarray
    prob_indices: np.ndarray
    is_initial: np.ndarray


def join_entries(
    scope: tuple[VariableRef, ...],
    later: tuple[np.ndarray, np.ndarray],
    initial: tuple[np.ndarray, np.ndarray] | None = None,
) -> SparseTable:
    """Build a table over `scope` from the (states, prob_indices) of its `later` and of its `initial` entries."""
    parts = [later] if initial is None else [later, initial]
    states, prob_indices = np.hstack([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
    return SparseTable(scope, states, prob_indices, np.arange(len(prob_indices)) >= len(later[1]))


def list_initial_entries(variable: Variable, first_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (states, prob_indices) of a dense `initial` table, over the variable's parents and itself.

    A parent with the largest lag is before the start of the sequence, and so in state 0. The table does not depend on
    the other lagged parents, so it is repeated for each of their states.

    Args:
        variable: A discrete variable with lagged parents.
        first_index: The `prob_indices` value of the table's first element.
    """
    lags = [parent.lag for parent in variable.parents] + [0]
    counts = [*variable.parent_shape, len(variable.states or ())]
    shape = [1 if lag == variable.max_lag else count for lag, count in zip(lags, counts, strict=True)]
    states = np.indices(shape).reshape(len(shape), -1)
    same_frame_axes = [axis for axis, lag in enumerate(lags) if lag == 0]
    flat_indices = np.ravel_multi_index(tuple(states[same_frame_axes]), [shape[axis] for axis in same_frame_axes])
    return states, first_index + flat_indices
