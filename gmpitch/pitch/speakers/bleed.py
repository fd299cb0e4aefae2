"""Two microphones, each of which also picks up the other talker: every voice goes to the channel that is its own.

A talker's harmonics are louder in one channel than in the other by a steady ratio, which differs between the talkers
by twice the attenuation of the bleed, whatever the microphones' gains.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gmpitch.audio.features.feature import POWER_FLOOR
from gmpitch.audio.framing import Framer
from gmpitch.audio.options import AudioOptions
from gmpitch.audio.source import AudioSource
from gmpitch.pitch.track import MAX_GLIDE_RATIO, Track
from gmpitch.runtime.pipeline import Stage, StreamPipeline

_WINDOW_SECONDS, _HARMONIC_COUNT = 0.064, 10
_SMOOTHING_SECONDS = 0.07  # on each side of a frame, within its contour
_SAME_PITCH_TOLERANCE = 0.02
_MIN_SHARED_FRACTION = 0.3  # of a contour or a channel whose pitch is in the other channel too, for it to hold bleed
_MIN_SEPARATION_DB = 5.0  # between two talkers' level ratios
_MIN_SEPARATION_DEVIATIONS = 3.3  # Halving one normal distribution gives 2.65.


def remove_bleed(tracks: Sequence[Track], source: AudioSource, audio: AudioOptions) -> list[Track]:
    """Return a one-column track for each of two channels, without the voices that belong to the other channel.

    Args:
        tracks: Each channel's track at the model's hop, with one or two columns.
        source: The recording.
        audio: The model's sample rate and hop.
    """
    f0 = np.stack([track.columns for track in tracks], axis=1)  # (frames, channels, voices)
    ratios = _measure_level_ratios(f0, source, audio)
    is_shared = (abs(f0[..., None] - f0[:, ::-1, None]) < _SAME_PITCH_TOLERANCE * f0[..., None]).any(axis=-1)
    shared_fractions, radius = np.zeros(f0.shape), audio.count_frames(_SMOOTHING_SECONDS)
    for channel, voice in np.ndindex(f0.shape[1:]):
        column = np.s_[:, channel, voice]
        ratios[column] = _average_within_contours(ratios[column], f0[column], radius)
        shared_fractions[column] = _average_within_contours(is_shared[column], f0[column], len(f0))
    may_be_bleed = shared_fractions > _MIN_SHARED_FRACTION
    threshold, tolerance = _find_threshold(ratios[may_be_bleed & is_shared])
    results = []
    for channel, track in enumerate(tracks):
        is_voiced, margins = f0[:, channel] > 0, (ratios[:, channel] - threshold) * (1, -1)[channel]
        is_bleed_common = is_shared[:, channel].sum() > _MIN_SHARED_FRACTION * is_voiced.sum()
        is_own = is_voiced & ~((margins < -tolerance) & (may_be_bleed[:, channel] | is_bleed_common))
        results.append(_select_voices(track, np.where(is_own, margins, -np.inf).argmax(axis=1), is_own.any(axis=1)))
    return results


def _select_voices(track: Track, voices: np.ndarray, is_voiced: np.ndarray) -> Track:
    """Return column `voices[t]` of each frame t, unvoiced except where `is_voiced`."""
    if track.f0.ndim > 1:
        track = track.map_frames(lambda values: values[np.arange(len(voices)), voices])
    return replace(track, f0=np.where(is_voiced, track.f0, 0.0))


def _measure_level_ratios(f0: np.ndarray, source: AudioSource, audio: AudioOptions) -> np.ndarray:
    """Return, shaped like `f0`, the level in dB of each voice's harmonics in channel 1 relative to channel 2."""
    from scipy.fft import rfft

    length = round(_WINDOW_SECONDS * audio.rate)
    window = np.hanning(length).astype(np.float32)

    def compute_ratios(*streams: np.ndarray) -> np.ndarray:
        *channels, pitches = streams
        bins = (pitches[..., None] * np.arange(1, _HARMONIC_COUNT + 1) * length / audio.rate).round().astype(int)
        powers = []
        for rows in channels:
            windows = np.lib.stride_tricks.sliding_window_view(np.pad(rows.ravel(), length // 2), length)
            spectra = abs(rfft(windows[audio.hop_length // 2 :: audio.hop_length][: len(rows)] * window))
            harmonics = np.take_along_axis(spectra, np.minimum(bins, length // 2).reshape(len(rows), -1), axis=1)
            powers.append(harmonics.reshape(bins.shape).astype(float) ** 2 + POWER_FLOOR)
        weights = (powers[0] * powers[1]) ** 0.125
        return np.average(10 * np.log10(powers[0] / powers[1]), axis=-1, weights=weights)

    context = audio.count_frames(_WINDOW_SECONDS / 2)
    pipeline = StreamPipeline([Stage("ratios", ("1", "2", "f0"), compute_ratios, (context, context))], ["ratios"])
    framers = {name: Framer(source.rate, audio) for name in "12"}
    pieces = [pipeline.push({"f0": f0})]
    for block in source.blocks():
        pieces.append(pipeline.push({name: framers[name].push(block[:, int(name) - 1]) for name in framers}))
    last_rows = {name: framer.push(np.zeros(0, np.float32), final=True) for name, framer in framers.items()}
    pieces.append(pipeline.push(last_rows, final=True))
    return np.concatenate([piece["ratios"] for piece in pieces if piece])


def _average_within_contours(values: np.ndarray, f0: np.ndarray, radius: int) -> np.ndarray:
    """Average `values` over `radius` frames to each side, without crossing an unvoiced frame or a jump of `f0`."""
    is_linked = (f0[1:] < f0[:-1] * MAX_GLIDE_RATIO) & (f0[:-1] < f0[1:] * MAX_GLIDE_RATIO)
    contours, frames = np.append(0, np.cumsum(~is_linked)), np.arange(len(f0))
    starts = np.maximum(frames - radius, np.searchsorted(contours, contours, "left"))
    stops = np.minimum(frames + radius + 1, np.searchsorted(contours, contours, "right"))
    sums = np.append(0, np.cumsum(values, dtype=float))
    return (sums[stops] - sums[starts]) / (stops - starts)


def _find_threshold(ratios: np.ndarray) -> tuple[float, float]:
    """Return the ratio that divides two talkers' `ratios`, by Otsu's method, and how far a voice may pass it.

    Unless they form two distinct groups, a voice belongs to a channel where it is clearly louder, or else to both.
    """
    if len(ratios) > 1:
        ratios = np.sort(ratios)
        lower_counts, sums = np.arange(1, len(ratios)), np.cumsum(ratios)
        lower_means, upper_means = sums[:-1] / lower_counts, (sums[-1] - sums[:-1]) / lower_counts[::-1]
        separations = upper_means - lower_means
        between_variances = lower_counts * lower_counts[::-1] * (separations / len(ratios)) ** 2
        best = between_variances.argmax()
        deviation = np.sqrt(max(ratios.var() - between_variances[best], 0))
        if separations[best] > max(_MIN_SEPARATION_DB, _MIN_SEPARATION_DEVIATIONS * deviation):
            return float(lower_means[best] + upper_means[best]) / 2, 0.0
    return 0.0, _MIN_SEPARATION_DB / 2
