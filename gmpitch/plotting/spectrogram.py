"""The narrow-band spectrogram behind a track."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gmpitch.audio.source import AudioSource
from gmpitch.plotting.figures import MAX_COLUMN_COUNT
from gmpitch.plotting.pitch_axis import PitchAxis

_WINDOW_SECONDS = 0.05
_MIN_HOP_SECONDS = 0.004
_MAX_BATCH_SAMPLES = 2**20
_ROW_COUNT = 400
_GREY_RANGE_DB = (-50, 60)  # White and black, relative to the peak. The peak stays grey, so that tracks show on it.


def draw_spectrogram(
    axes: Any, source: AudioSource, channel: int | str | None, time_range: tuple[float, float], axis: PitchAxis
) -> None:
    """Draw `source` on the matplotlib `axes`, over `time_range` in seconds and the range of `axis`.

    `channel` counts from 1. With "each", every point shows the strongest channel.
    """
    start, end = time_range
    column_count = min(int((end - start) / _MIN_HOP_SECONDS) + 1, MAX_COLUMN_COUNT)
    times = start + (end - start) * (np.arange(column_count) + 0.5) / column_count
    bottom, top = axis.limits
    frequencies = axis.convert_to_hz(bottom + (top - bottom) * (np.arange(_ROW_COUNT) + 0.5) / _ROW_COUNT)
    window = np.hanning(int(_WINDOW_SECONDS * source.rate)).astype(np.float32)
    # A transform at just the displayed frequencies serves a linear and a logarithmic axis alike.
    phases = 2 * np.pi * np.outer(np.arange(len(window)) / source.rate, frequencies)
    basis = (window[:, None] * np.exp(-1j * phases) * (frequencies < source.rate / 2)).astype(np.complex64)
    magnitudes = np.zeros((column_count, _ROW_COUNT))
    for channel_number in source.list_channels(channel):
        for indices, frames in _iterate_frames(source, channel_number, times, len(window)):
            spectra = ((frames - frames.mean(axis=1, keepdims=True)) @ basis.view(np.float32)).view("c8")
            magnitudes[indices] = np.maximum(magnitudes[indices], abs(spectra))
    decibels = 20 * np.log10(np.maximum(magnitudes / max(magnitudes.max(), 1e-20), 1e-6))
    style = {"cmap": "Greys", "origin": "lower", "aspect": "auto", "clim": _GREY_RANGE_DB}
    axes.imshow(decibels.T, extent=(start, end, bottom, top), **style)


def _iterate_frames(
    source: AudioSource, channel: int | None, times: np.ndarray, length: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield indices into `times`, and the `length` samples around each. Frames beyond the audio's ends are left out."""
    first_samples = np.round(times * source.rate).astype(int) - length // 2
    samples, offset = np.zeros(0, np.float32), 0
    for block in source.iterate_mono_blocks(channel):
        overlap = samples[-length:]
        offset += len(samples) - len(overlap)
        if offset > first_samples[-1]:
            return
        samples = np.concatenate([overlap, block])
        indices = np.flatnonzero((first_samples >= offset) & (first_samples + length <= offset + len(samples)))
        batch_size = _MAX_BATCH_SAMPLES // length
        for batch_start in range(0, len(indices), batch_size):
            batch = indices[batch_start : batch_start + batch_size]
            yield batch, sliding_window_view(samples, length)[first_samples[batch] - offset]
