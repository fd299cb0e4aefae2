"""Resampling of one channel to a model's sample rate, and its division into rows of one hop.

The resampler is a plain polyphase filter. soxr's streams work in blocks that delay the output by 40 to 160 ms, which
is more than the whole budget of live decoding; this one delays it by 3 ms at 8 kHz.
"""

from fractions import Fraction
from functools import lru_cache
from math import ceil

import numpy as np

from gmpitch.audio.options import AudioOptions
from gmpitch.runtime.compilation import copy_aligned, kernel
from gmpitch.runtime.simd import load, reduce_sum, splat

_MAX_PHASE_COUNT = 512  # For a ratio with a larger denominator, positions are rounded down to one of this many phases.
_TAP_MULTIPLE = 32  # two vectors
_MEDIAN_SAMPLE_COUNT = 200


@lru_cache(maxsize=16)
def _design_polyphase_filters(source_rate: int, target_rate: int, reach: int) -> np.ndarray:
    """Return Kaiser-windowed sincs over `reach` samples of the lower rate on each side, shaped (phases, taps)."""
    decimation = max(1, source_rate / target_rate)
    phase_count = min(Fraction(source_rate, target_rate).denominator, _MAX_PHASE_COUNT)
    tap_count = ceil(int(2 * reach * decimation) / _TAP_MULTIPLE) * _TAP_MULTIPLE
    offsets = (np.arange(tap_count) - (tap_count // 2 - 1) - np.arange(phase_count)[:, None] / phase_count) / decimation
    window = np.i0(8 * np.sqrt(np.maximum(1 - (offsets / reach) ** 2, 0))) * (abs(offsets) < reach)
    filters = np.sinc(0.95 * offsets) * window
    return copy_aligned((filters / filters.sum(axis=1, keepdims=True)).astype(np.float32))


@kernel
def _apply_polyphase_filters(
    signal: np.ndarray, filters: np.ndarray, position: int, step: int, denominator: int, out: np.ndarray
) -> None:
    """out[n] = the dot product of its phase's filter with `signal` from sample (position + n step) / denominator on."""
    phase_count, tap_count = filters.shape
    index, remainder = position // denominator, position % denominator
    whole_step, step_remainder = step // denominator, step % denominator
    for n in range(len(out)):
        phase = remainder if phase_count == denominator else remainder * phase_count // denominator
        filter_offset = phase * tap_count
        first_sums = second_sums = splat(np.float32(0))
        for k in range(0, tap_count, _TAP_MULTIPLE):
            first_sums = first_sums + load(signal, index + k) * load(filters, filter_offset + k)
            second_sums = second_sums + load(signal, index + k + 16) * load(filters, filter_offset + k + 16)
        out[n] = reduce_sum(first_sums + second_sums)
        carry = remainder + step_remainder >= denominator
        index, remainder = index + whole_step + carry, remainder + step_remainder - carry * denominator


class Framer:
    """Converts blocks of samples at `sample_rate` Hz to rows of one hop, as `audio` declares them.

    Row k is centred at exactly k hops, however the samples are divided into blocks.
    """

    def __init__(self, sample_rate: int, audio: AudioOptions) -> None:
        self.sample_rate, self.audio = sample_rate, audio
        self.sample_count = self.row_count = 0
        self.hop_length = audio.hop_length
        # Each output sample advances the input by `_step / _denominator` samples.
        self._step, self._denominator = Fraction(sample_rate, audio.rate).as_integer_ratio()
        self._filters = None
        if sample_rate != audio.rate:
            self._filters = _design_polyphase_filters(sample_rate, audio.rate, audio.reach)
        self._tap_count = 1 if self._filters is None else self._filters.shape[1]
        # `_position / _denominator` is the next output's offset in `_pending`. Silence precedes the recording.
        first_index, self._position = divmod(-(audio.hop_length // 2) * self._step, self._denominator)
        self._pending = np.zeros((self._tap_count - 1) // 2 - first_index, np.float32)
        self._dc_offset = np.zeros((), np.float32)  # A ufunc converts a scalar to such an array in every call.

    @staticmethod
    def compute_delay(audio: AudioOptions) -> float:
        """Return the longest time by which resampling for `audio` delays a row, in seconds."""
        return (audio.reach + _TAP_MULTIPLE // 2) / min(audio.rate, 8000)

    @property
    def duration(self) -> Fraction:
        """The seconds of audio pushed so far."""
        return Fraction(self.sample_count, self.sample_rate)

    def push(self, samples: np.ndarray, *, final: bool = False) -> np.ndarray:
        """Take the next block of samples.

        Args:
            samples: float32, shaped (samples,).
            final: Whether the recording ends here. The rows then reach one frame past its last sample.

        Returns:
            The rows that are now complete: float32, shaped (rows, hop_length).
        """
        hop_length, pending_count = self.hop_length, len(self._pending)
        if len(samples) and not self.sample_count:
            self._dc_offset[...] = self._estimate_dc_offset(samples)
        self.sample_count += len(samples)
        padding = self._tap_count + 3 * hop_length * self._step // self._denominator if final else 0
        signal = np.empty(pending_count + len(samples) + padding, np.float32)
        signal[:pending_count] = self._pending
        np.subtract(samples, self._dc_offset, signal[pending_count : len(signal) - padding])

        if final:
            signal[-padding:] = 0
            row_count = self.sample_count * self.audio.rate // (self.sample_rate * hop_length) + 2 - self.row_count
        else:
            last_position = (len(signal) - self._tap_count + 1) * self._denominator - 1
            row_count = max(0, (last_position - self._position) // self._step + 1) // hop_length
        if self._filters is None:
            rows = signal[: row_count * hop_length]
        else:
            rows = np.empty(row_count * hop_length, np.float32)
            _apply_polyphase_filters(signal, self._filters, self._position, self._step, self._denominator, rows)
        consumed_count, self._position = divmod(self._position + len(rows) * self._step, self._denominator)
        self._pending = signal[consumed_count:]
        self.row_count += row_count
        return rows.reshape(row_count, hop_length)

    def _estimate_dc_offset(self, samples: np.ndarray) -> np.float32:
        """Left in the signal, an offset would be a step at each end, beyond which silence is assumed."""
        if self.audio.dc_offset == "first_sample":
            return samples[0]
        odd_stride = len(samples) // _MEDIAN_SAMPLE_COUNT | 1
        subsample = np.sort(samples[::odd_stride])
        return subsample[len(subsample) // 2]


def frame_signal(samples: np.ndarray, sample_rate: int, audio: AudioOptions) -> np.ndarray:
    """Convert `samples` at `sample_rate` Hz to the rows of `audio`, shaped (1 + floor(duration / hop), hop_length)."""
    return Framer(sample_rate, audio).push(samples, final=True)[:-1]


def resample_signal(samples: np.ndarray, sample_rate: int, target_rate: int) -> np.ndarray:
    """Convert mono `samples` from `sample_rate` to `target_rate` Hz, through the filter that `Framer` uses."""
    audio = AudioOptions(rate=target_rate)
    signal = Framer(sample_rate, audio).push(samples, final=True).ravel()
    return signal[audio.hop_length // 2 :][: len(samples) * target_rate // sample_rate]
