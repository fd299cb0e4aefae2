"""Pitch states, and the classes of change between them. State 0 is always unvoiced."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from gmpitch.errors import Error
from gmpitch.network.cpds.deterministic import FUNCTIONS
from gmpitch.network.variable import GRIDS, States, Variable
from gmpitch.options import Options
from gmpitch.runtime.compilation import kernel
from gmpitch.runtime.executor import DIRECT_EXECUTOR, Executor
from gmpitch.runtime.simd import maximum, minimum

MAX_BIN_COUNT = 2048
_UNVOICED_STATE_NAME = "unvoiced"
_RANGE_TOLERANCE_RATIO = 1.1  # A pitch this close outside the grid still maps to the state at its end.
_ONSET_CLASS, _OFFSET_CLASS, _UNVOICED_CLASS = range(3)


@kernel
def _interpolate_frequencies(positions: np.ndarray, frequencies: np.ndarray, f0: np.ndarray) -> None:
    """f0[t] = the geometric interpolation of `frequencies` at the fractional state positions[t], or 0 if unvoiced.

    `positions` and `f0` are shaped (frames,). frequencies[k] belongs to state k + 1.
    """
    for t in range(len(positions)):
        f0[t] = 0.0
        if positions[t] > 0:
            state = np.int64(minimum(maximum(positions[t], 1.0), len(frequencies) - 1.0))
            log_ratio = math.log(frequencies[state] / frequencies[state - 1])
            f0[t] = frequencies[state - 1] * math.exp(log_ratio * (positions[t] - state))


@dataclass(frozen=True)
class PitchGrid(States):
    """The unvoiced state, then one state for each frequency.

    Attributes:
        hertz: The voiced states' frequencies, in increasing or decreasing order.
        fmin: The lowest pitch that the recipe declares, in Hz.
        fmax: The highest.
    """

    hertz: tuple[float, ...]
    fmin: float
    fmax: float

    @cached_property
    def frequencies(self) -> np.ndarray:
        """`hertz` as an array."""
        return np.array(self.hertz)

    def convert_to_positions(self, f0: np.ndarray) -> np.ndarray:
        """Return the fractional state indices of `f0`, in Hz: 0 for unvoiced, and -1 for NaN or outside the grid."""
        order = np.argsort(self.frequencies)
        is_inside = (f0 > self.fmin / _RANGE_TOLERANCE_RATIO) & (f0 < self.fmax * _RANGE_TOLERANCE_RATIO)
        positions = np.interp(np.log(np.where(is_inside, f0, 1)), np.log(self.frequencies[order]), order + 1)
        return np.where(is_inside, positions, np.where(f0 <= 0, 0, -1))

    def convert_to_f0(self, positions: np.ndarray, executor: Executor = DIRECT_EXECUTOR) -> np.ndarray:
        """Return F0 in Hz at fractional states `positions`, of any shape, computed by `executor`; 0 if unvoiced."""
        f0 = np.empty(positions.shape)
        executor.call(
            _interpolate_frequencies, executor.convert(positions, float).ravel(), self.frequencies, f0.ravel()
        )
        return f0


class _GridOptions(Options):
    grid: str
    fmin: float = Field(ge=10)
    fmax: float = Field(gt=10, le=20_000)

    def create_grid(self, bin_count: float, compute_frequencies: Callable[[np.ndarray], np.ndarray]) -> PitchGrid:
        """Return a grid of floor(`bin_count`) voiced states. `compute_frequencies` maps their indices to Hz."""
        if not 3 <= bin_count <= MAX_BIN_COUNT:
            raise Error(
                f"found {max(bin_count, 0):.0f} pitch states; expected fmin < fmax, and 3 to {MAX_BIN_COUNT} states"
            )
        frequencies = tuple(compute_frequencies(np.arange(int(bin_count))).tolist())
        names = (_UNVOICED_STATE_NAME, *(f"{frequency:.6g} Hz" for frequency in frequencies))
        return PitchGrid(names, frequencies, self.fmin, self.fmax)


class _PeriodGridOptions(_GridOptions):
    rate: float = Field(8000, gt=0)
    step: float = Field(1, gt=0)


class _OctaveGridOptions(_GridOptions):
    per_octave: float = Field(24, gt=0)


@GRIDS.register("periods")
def create_period_grid(section: Mapping[str, Any]) -> PitchGrid:
    """Return the grid of a recipe's `section`: periods `step` samples apart at `rate`, from below `fmax` to `fmin`."""
    options = _PeriodGridOptions.parse(section)
    min_period, max_period = options.rate / options.fmax, options.rate / options.fmin
    bin_count = (max_period - min_period) / options.step + 1e-9
    return options.create_grid(bin_count, lambda bins: options.rate / (min_period + options.step * (bins + 1)))


@GRIDS.register("octaves")
def create_octave_grid(section: Mapping[str, Any]) -> PitchGrid:
    """Return the grid of a recipe's `section`: `per_octave` bins an octave, from `fmin` to the one nearest `fmax`."""
    options = _OctaveGridOptions.parse(section)
    bin_count = round(np.log2(options.fmax / options.fmin) * options.per_octave) + 1
    return options.create_grid(bin_count, lambda bins: options.fmin * 2 ** (bins / options.per_octave))


@FUNCTIONS.register("pitch_change")
def classify_pitch_changes(variable: Variable) -> np.ndarray:
    """Return the state of `variable` for each pair of its parents' states, which are one pitch in two frames.

    Class 0 is an onset of voicing and class 1 an offset. The others bin the change of state index evenly. Staying
    unvoiced shares the class of no change.
    """
    return _classify_transitions(variable, reserved_class_count=2)


@FUNCTIONS.register("pitch_step")
def classify_pitch_steps(variable: Variable) -> np.ndarray:
    """Like `classify_pitch_changes` for `variable`, but staying unvoiced has class 2 to itself."""
    classes = _classify_transitions(variable, reserved_class_count=3)
    classes[0, 0] = _UNVOICED_CLASS
    return classes


def _classify_transitions(variable: Variable, reserved_class_count: int) -> np.ndarray:
    grids, bin_count = variable.parent_states, len(variable.states or ()) - reserved_class_count
    if len(grids) != 2 or not isinstance(grids[0], PitchGrid) or grids[0] != grids[1] or bin_count < 1:
        raise Error(
            f"expected more than {reserved_class_count} states, and as parents one pitch variable in two frames"
        )
    states = np.arange(len(grids[0]))
    max_change = len(states) - 2  # between voiced states
    changes = states[None, :] - states[:, None]
    classes = reserved_class_count + ((changes + max_change + 0.5) * bin_count / (2 * max_change + 1)).astype(int)
    classes[0, 1:], classes[1:, 0] = _ONSET_CLASS, _OFFSET_CLASS
    return classes.T if variable.parents[1].lag else classes
