"""The index of a combination of several variables' states."""

from collections.abc import Iterable, Sequence

import numpy as np


def combine_states(states: Iterable[np.ndarray | int], state_counts: Sequence[int], frame_count: int) -> np.ndarray:
    """Return each frame's row-major index among the combinations of states, shaped (frames,).

    Args:
        states: Each variable's states, shaped (frames,). With no variables, every index is 0.
        state_counts: Each variable's number of states.
        frame_count: The number of frames.
    """
    joint_states = np.zeros(frame_count, np.int64)
    for variable_states, state_count in zip(states, state_counts, strict=True):
        joint_states = joint_states * state_count + variable_states
    return joint_states
