"""Alternative pitches for each frame: the modes of the pitch variable's posterior."""

import math
from collections.abc import Sequence

import numpy as np

from gmpitch.pitch.grids import PitchGrid
from gmpitch.runtime.compilation import inline_kernel, kernel

VOICED_CANDIDATE_COUNT = 5
CANDIDATE_SHAPE = (1 + VOICED_CANDIDATE_COUNT, 2)  # for one frame of one talker
_PROBABILITY_FLOOR = 1e-37


@inline_kernel
def _interpolate_peak(probabilities: np.ndarray, state: int) -> float:
    """Return the vertex of the parabola through the log probabilities around a voiced local maximum, `state`."""
    if state == 1 or state == len(probabilities) - 1:
        return float(state)
    left = math.log(probabilities[state - 1] + _PROBABILITY_FLOOR)
    right = math.log(probabilities[state + 1] + _PROBABILITY_FLOOR)
    curvature = 2 * math.log(probabilities[state] + _PROBABILITY_FLOOR) - left - right
    return state + 0.5 * (right - left) / max(curvature, 1e-9)


@kernel
def _find_modes(marginals: np.ndarray, positions: np.ndarray, masses: np.ndarray) -> None:
    """Find each frame's heaviest voiced modes. A mode's mass is summed between the local minima on either side.

    `marginals` is shaped (frames, states). `positions` and `masses`, shaped (frames, modes) and filled with zeros,
    receive fractional state indices and probabilities, heaviest first.
    """
    state_count, last = marginals.shape[1], masses.shape[1] - 1
    for t in range(len(marginals)):
        row, peak, mass = marginals[t], 1, 0.0
        for state in range(1, state_count):
            mass += row[state]
            if row[state] > row[peak]:
                peak = state
            if state + 1 < state_count and (state == peak or row[state + 1] <= row[state]):
                continue
            if mass > masses[t, last]:
                rank = last
                while rank > 0 and mass > masses[t, rank - 1]:
                    masses[t, rank], positions[t, rank] = masses[t, rank - 1], positions[t, rank - 1]
                    rank -= 1
                masses[t, rank], positions[t, rank] = mass, _interpolate_peak(row, peak)
            peak, mass = state + 1, 0.0


def find_candidates(grids: Sequence[PitchGrid], posteriors: np.ndarray) -> np.ndarray:
    """Return `Track.candidates`, shaped (frames, chains, *CANDIDATE_SHAPE).

    Args:
        grids: The states of each pitch variable.
        posteriors: Their marginals side by side, shaped (frames, states of all chains).
    """
    candidates = np.zeros((len(posteriors), len(grids), *CANDIDATE_SHAPE), np.float32)
    first_state = 0
    for chain, grid in enumerate(grids):
        marginals = posteriors[:, first_state : first_state + len(grid)]
        first_state += len(grid)
        positions, masses = np.zeros((2, len(posteriors), VOICED_CANDIDATE_COUNT))
        _find_modes(marginals, positions, masses)
        modes = np.stack([grid.convert_to_f0(positions), masses], axis=-1)
        modes[masses == 0] = np.nan
        candidates[:, chain, 0, 1], candidates[:, chain, 1:] = marginals[:, 0], modes
    return candidates
