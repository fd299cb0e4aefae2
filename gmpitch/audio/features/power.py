"""Features of signal power: `power`, `level`, `loudness` and `power_change`."""

import math
from functools import partial

import numpy as np
from pydantic import Field

from gmpitch.audio.features.feature import (
    FEATURES,
    POWER_FLOOR,
    Feature,
    FeatureContext,
    FeatureOptions,
    LevelledOptions,
    RangeFeature,
)
from gmpitch.runtime.compilation import PADDING_LENGTH, inline_kernel, kernel
from gmpitch.runtime.executor import Executor
from gmpitch.runtime.pipeline import RangeFunction
from gmpitch.runtime.simd import load, maximum, minimum, reduce_sum, splat, store

_SUSTAIN_SECONDS = 0.06  # A level counts once it has lasted this long, and one more frame.
_MAX_STEADY_RATIO = 10  # A sound whose power varies by less than this factor is steady.
_QUIET_PASSAGE_RATIO = 10  # Speech whose level is lower by this factor is a quieter passage.
_MIN_LOUDNESS, _MAX_LOUDNESS = -3.5, 1.0
# The rows of the workspace of `Level`
_POWER, _SUSTAINED, _AUDIBLE_POWER, _TROUGHS, _NEAR_PEAKS, _NEAR_MINIMA, _FAR_PEAKS, _FAR_MINIMA, _RECENT_PEAKS = range(
    9
)


@inline_kernel
def sum_row_squares(rows: np.ndarray, index: int) -> np.float32:
    """Return the sum of the squares of row `index` of contiguous float32 `rows`."""
    length = rows.shape[1]
    sums, vector_end = splat(np.float32(0)), length & -16
    for n in range(index * length, index * length + vector_end, 16):
        sums = sums + load(rows, n) * load(rows, n)
    total = reduce_sum(sums)
    for n in range(vector_end, length):
        total += rows[index, n] * rows[index, n]
    return total


@kernel
def _compute_power(rows: np.ndarray, out: np.ndarray) -> None:
    """out[t + 1] = (p[t - 1] + 2 p[t] + p[t + 1]) / 4, where p is each row's mean square, and 0 beyond the ends."""
    frame_count, hop_length = rows.shape
    floor = np.float32(POWER_FLOOR)
    previous_quarter = partial_sum = np.float32(0)
    for t in range(frame_count):
        quarter = sum_row_squares(rows, t) / np.float32(4 * hop_length)
        out[t] = partial_sum + quarter + floor
        previous_quarter, partial_sum = quarter, previous_quarter + quarter + quarter
    out[frame_count] = partial_sum + floor


@FEATURES.register("power")
class Power(RangeFeature):
    """The mean square of a frame's hop, with half weight on each neighbouring hop."""

    context = (1, 1)

    def compute_range(self, executor: Executor, frames: slice, *inputs: np.ndarray) -> np.ndarray:
        out = np.empty(len(inputs[0]) + 1, np.float32)
        executor.call(_compute_power, executor.convert(inputs[0], np.float32), out)
        return out[1:, None][frames]


@inline_kernel
def _compute_running_extremum(
    workspace: np.ndarray, source: int, target: int, sign: int, before: int, after: int, start: int, stop: int
) -> None:
    """Set row `target` to the maximum (`sign` 1) or minimum (`sign` -1) of row `source` from t - before to t + after.

    That is done in the columns t from `start` to `stop`, and the source's last value continues beyond `stop`. Each
    pass doubles the span of every value, so a span of n costs log2(n) passes of whole vectors.
    """
    source_offset, offset, factor = source * workspace.shape[1], target * workspace.shape[1], np.float32(sign)
    for t in range(start, stop + before, 16):
        store(workspace, offset + t, load(workspace, source_offset + t - before) * factor)
    for t in range(stop + before, stop + before + after, 16):
        store(workspace, offset + t, splat(workspace[source, stop - 1] * factor))
    span, remaining = 1, before + after
    while remaining > 0:
        shift = span if span < remaining else remaining
        span, remaining = span + shift, remaining - shift
        for t in range(offset + start, offset + stop + remaining, 16):
            store(workspace, t, maximum(load(workspace, t), load(workspace, t + shift)))
    for t in range(offset + start, offset + stop, 16):
        store(workspace, t, load(workspace, t) * factor)


@kernel
def _compute_level(
    history: np.ndarray,
    frame_count: int,
    extrema: np.ndarray,
    later_offset: int,
    floor: float,
    steady_gain: float,
    opening_level: float,
    workspace: np.ndarray,
    out: np.ndarray,
) -> None:
    """Apply the rules of `Level` to the first len(out) frames.

    Row `_POWER` of `workspace` holds `history` and then `frame_count` powers. A negative history is that of a stream's
    start. A row of `extrema` is the arguments of `_compute_running_extremum`, from `source` to `start`.
    """
    first, stop = len(history), len(history) + frame_count
    if history[0] < 0:
        for t in range(first):
            workspace[_POWER, t] = workspace[_POWER, first]
    for index in range(len(extrema)):
        row = extrema[index]
        if row[0] == _AUDIBLE_POWER:  # Digital silence beside a sound does not make it unsteady.
            for t in range(row[5] - row[3], stop):
                is_audible = workspace[_SUSTAINED, t] > np.float32(2 * POWER_FLOOR)
                workspace[_AUDIBLE_POWER, t] = workspace[_POWER, t] if is_audible else np.float32(np.inf)
        _compute_running_extremum(workspace, row[0], row[1], row[2], row[3], row[4], row[5], stop)
    for t in range(first, first + len(out)):
        level = near_peak = np.float64(workspace[_NEAR_PEAKS, t])
        if len(extrema) > 2:
            later = t + later_offset  # The near span of this frame starts where that of frame t ends.
            later_peak = workspace[_NEAR_PEAKS, later] if later < stop else np.inf
            is_quieter = later_peak < near_peak / _QUIET_PASSAGE_RATIO
            if is_quieter and later_peak > _MAX_STEADY_RATIO * workspace[_NEAR_MINIMA, later]:
                level = maximum(later_peak, workspace[_RECENT_PEAKS, t])
            if near_peak < _MAX_STEADY_RATIO * workspace[_NEAR_MINIMA, t]:
                level = maximum(level, floor * workspace[_FAR_PEAKS, t])
            if workspace[_FAR_PEAKS, t] < _MAX_STEADY_RATIO * workspace[_FAR_MINIMA, t]:
                level = maximum(level * steady_gain, opening_level)
        out[t - first] = level


class LevelOptions(FeatureOptions):
    """The options of `level`, which `Level` explains. Spans are in seconds, and `opening` is in dB of full scale."""

    before: float = Field(1.0, ge=0, le=60)
    after: float = Field(0.0, ge=0, le=60)
    floor: float = Field(0.0, ge=0, le=1)
    floor_before: float = Field(20.0, ge=0, le=60)
    floor_after: float = Field(3.0, ge=0, le=60)
    recovery: float = Field(0.0, ge=0, le=60)
    steady: float = Field(1.0, ge=1)
    opening: float = Field(-26.0, le=0)


@FEATURES.register("level")
class Level(RangeFeature):
    """The highest power sustained for 70 ms, which a click is not, from `before` to `after` seconds around a frame.

    Where that near span holds only a steady sound, such as hum in a pause, the level is at least `floor` times the
    same measure over the far span, `floor_before` to `floor_after`. Speech is never steady, so a quiet passage keeps
    its own level. Where the far span is steady too, it is noise or a held note, and the level is `steady` times higher.
    Where much quieter speech follows, only the last `recovery` seconds count, if that is given.

    Live input does not wait for later frames. Until it has held more than a steady sound, the level is at least
    `opening`, which stands in for the voice that has not started yet.
    """

    Options = LevelOptions
    reads_audio = False
    live_lookahead = 0

    def __init__(self, options: LevelOptions, setting: FeatureContext) -> None:
        super().__init__(options, setting)
        near_span = options.before, options.after
        far_span = (options.floor_before, options.floor_after) if options.floor else near_span
        spans = list(map(setting.audio.count_frames, (_SUSTAIN_SECONDS, *near_span, *far_span, options.recovery)))
        sustain, before, after, far_before, far_after, recovery = spans
        recent = recovery or before
        self._later_offset, self._history_length = before + after, 2 * sustain + max(before, far_before, recent)
        self.context = 0, max(after, far_after, before + 2 * after if recovery else 0)
        first = self._history_length
        self._extrema = np.array(
            [
                (_POWER, _SUSTAINED, -1, sustain, 0, sustain),
                (_SUSTAINED, _NEAR_PEAKS, 1, before, after, first),
                (_AUDIBLE_POWER, _TROUGHS, 1, sustain, 0, 2 * sustain),
                (_TROUGHS, _NEAR_MINIMA, -1, before, after, first),
                (_SUSTAINED, _FAR_PEAKS, 1, far_before, far_after, first),
                (_TROUGHS, _FAR_MINIMA, -1, far_before, far_after, first),
                (_SUSTAINED, _RECENT_PEAKS, 1, recent, after, first),
            ]
        )

    def create_range_function(self, is_live: bool) -> RangeFunction:
        opening_level = 10 ** (self.options.opening / 10) if is_live else 0.0
        return partial(self._measure_level, np.full(self._history_length, -1, np.float32), opening_level)

    def _measure_level(
        self, history: np.ndarray, opening_level: float, executor: Executor, frames: slice, power: np.ndarray
    ) -> np.ndarray:
        """`history` holds the powers before `power`, and is updated to those before the end of `frames`."""
        options, first, frame_count = self.options, len(history), len(power)
        extrema = self._extrema if options.floor or options.recovery or opening_level else self._extrema[:2]
        width = 2 * first + frame_count + self.context[1] + PADDING_LENGTH
        workspace, out = np.empty((_RECENT_PEAKS + 1, width), np.float32), np.empty(frames.stop, np.float32)
        powers = workspace[_POWER]
        executor.copy(powers[:first], history)
        executor.copy(powers[first : first + frame_count], power[:, 0])
        rules = extrema, self._later_offset, options.floor, options.steady, opening_level
        executor.call(_compute_level, history, frame_count, *rules, workspace, out)
        executor.copy(history, powers[frames.stop : frames.stop + first])
        return out[:, None]


@kernel
def _compute_loudness(power: np.ndarray, level: np.ndarray, out: np.ndarray) -> None:
    """out[t, 0] = log10(power[t, 0] / level[t, 0]) / 2, without the floor of the power, and clipped."""
    for t in range(len(out)):
        ratio = maximum(np.float64(power[t, 0] - np.float32(POWER_FLOOR)), 1e-37) / level[t, 0]
        out[t, 0] = minimum(maximum(0.5 * math.log10(ratio), _MIN_LOUDNESS), _MAX_LOUDNESS)


class LoudnessOptions(LevelledOptions):
    """`level` is required."""

    level: str


@FEATURES.register("loudness")
class Loudness(RangeFeature):
    """Power relative to a level, in units of 20 dB, clipped to the range -3.5 to 1."""

    Options = LoudnessOptions
    reads_audio = False

    def compute_range(self, executor: Executor, frames: slice, *inputs: np.ndarray) -> np.ndarray:
        power, level = (executor.convert(values[frames], np.float32) for values in inputs)
        out = np.empty_like(level)
        executor.call(_compute_loudness, power, level, out)
        return out


class PowerChangeOptions(LevelledOptions):
    """`ballast` is the fraction of the level that is added to the denominator."""

    ballast: float = Field(0.01, ge=0)


@FEATURES.register("power_change")
class PowerChange(Feature):
    """(p - q) / (p + q + ballast level), for the power p of a frame and q of the one before.

    It lies between -1 and 1, so a Gaussian can describe it; the tails of a log ratio are too heavy for one.
    """

    Options = PowerChangeOptions
    reads_audio = False
    context = (1, 0)

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        power = inputs[0][:, :1]
        previous_power = np.concatenate([power[:1], power[:-1]])
        ballast = self.options.ballast * inputs[1] if len(inputs) > 1 else POWER_FLOOR
        return (power - previous_power) / (power + previous_power + ballast)
