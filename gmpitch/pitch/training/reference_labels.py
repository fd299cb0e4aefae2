"""Labels for recordings that have no reference: RAPT on the audio or on a laryngograph channel, and consensus."""

import threading
import warnings
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from gmpitch.pitch.track import Track, compute_frame_times
from gmpitch.runtime.optional_imports import import_optional

_HOP_SECONDS = Fraction(1, 100)
_RAPT_RATE, _RAPT_HOP_LENGTH = 16000, 160
_RAPT_LAG = 96  # RAPT's frames describe the signal this many samples after their nominal time.
_RAPT_PEAK = 30000  # It expects the scale of 16-bit samples.
_RAPT_PADDING_FRAMES = 12  # It fails on very short input, and leaves its last frames empty.
_RAPT_LOCK = threading.Lock()  # It keeps static state.

_LARYNGOGRAPH_RATE = 8000
_DRIFT_CUTOFF_HZ = 35
_MIN_RELATIVE_POWER = 3e-3  # of the 98th percentile
_HUM_BLOCK_SECONDS = 5  # The mains frequency is taken as constant for at most this long.
_HUM_TRANSFORM_LENGTH = 2**19
_HUM_HARMONIC_COUNT = 8
_MAINS_FREQUENCIES, _MAINS_TOLERANCE_HZ = (50, 60), 0.6


def track_with_rapt(
    samples: np.ndarray, sample_rate: int, fmin: float | None = None, fmax: float | None = None
) -> Track:
    """Run Talkin's RAPT, with its lag removed.

    Args:
        samples: One channel at any scale, shaped (samples,).
        sample_rate: In Hz.
        fmin: The lowest pitch, 50 Hz by default.
        fmax: The highest pitch, 500 Hz by default.

    Returns:
        A track of centred frames, 10 ms apart.
    """
    import soxr

    with warnings.catch_warnings(action="ignore"):  # pysptk imports pkg_resources, which warns.
        pysptk = import_optional("pysptk", "train")
    fmin, fmax = fmin or 50, fmax or 500
    times = compute_frame_times(Fraction(len(samples), sample_rate), _HOP_SECONDS)
    signal = samples if sample_rate == _RAPT_RATE else soxr.resample(samples, sample_rate, _RAPT_RATE)
    padded = np.zeros((len(times) + _RAPT_PADDING_FRAMES) * _RAPT_HOP_LENGTH, np.float32)
    if signal.any():
        signal = signal - signal.mean()
        padded[_RAPT_LAG : _RAPT_LAG + len(signal)] = signal * (_RAPT_PEAK / (abs(signal).max() or 1))
    with _RAPT_LOCK:
        f0 = pysptk.rapt(padded, _RAPT_RATE, _RAPT_HOP_LENGTH, min=fmin, max=fmax)[: len(times)].astype(float)
    return Track(times, np.where(f0 > 0, np.clip(f0, fmin, fmax), 0.0))


def track_laryngograph(
    samples: np.ndarray, sample_rate: int, fmin: float | None = None, fmax: float | None = None
) -> Track:
    """Run `track_with_rapt`, with the same parameters, on a laryngograph signal without its drift and mains hum."""
    import soxr
    from scipy.signal import butter, sosfiltfilt

    signal = soxr.resample(samples.astype(float), sample_rate, _LARYNGOGRAPH_RATE)
    if len(signal) < 0.1 * _LARYNGOGRAPH_RATE or not signal.any():
        return track_with_rapt(samples, sample_rate, fmin, fmax)
    signal = sosfiltfilt(butter(4, _DRIFT_CUTOFF_HZ, "highpass", fs=_LARYNGOGRAPH_RATE, output="sos"), signal)
    blocks = np.array_split(signal, len(signal) // (_HUM_BLOCK_SECONDS * _LARYNGOGRAPH_RATE) + 1)
    signal = np.concatenate([_subtract_hum(block) for block in blocks])
    track = track_with_rapt(signal, _LARYNGOGRAPH_RATE, fmin, fmax)
    # The residual hum is periodic too, so frames far below the voice's level are unvoiced.
    centres = np.minimum((track.times * _LARYNGOGRAPH_RATE).round().astype(int), len(signal) - 1)
    power = _compute_moving_power(signal, 0.015)[centres]
    f0 = np.where(power > _MIN_RELATIVE_POWER * np.quantile(power, 0.98), track.f0, 0.0)
    return Track(track.times, f0).resample(compute_frame_times(Fraction(len(samples), sample_rate), _HOP_SECONDS))


def _compute_moving_power(signal: np.ndarray, window_seconds: float) -> np.ndarray:
    window_length = round(window_seconds * _LARYNGOGRAPH_RATE)
    return np.convolve(signal**2, np.full(window_length, 1 / window_length), "same")


def _estimate_mains_frequency(signal: np.ndarray) -> float:
    """Return the frequency near 50 or 60 Hz whose first three harmonics have the most power."""
    frequencies = np.fft.rfftfreq(_HUM_TRANSFORM_LENGTH, 1 / _LARYNGOGRAPH_RATE)
    bins = np.flatnonzero(abs(frequencies[:, None] - _MAINS_FREQUENCIES).min(axis=1) < _MAINS_TOLERANCE_HZ)
    power = abs(np.fft.rfft(signal, _HUM_TRANSFORM_LENGTH)) ** 2
    return frequencies[bins[power[np.outer(bins, (1, 2, 3))].sum(axis=1).argmax()]]


def _subtract_hum(signal: np.ndarray) -> np.ndarray:
    """Subtract steady mains harmonics, by least squares reweighted towards the voice's pauses. A notch would ring."""
    times = np.arange(len(signal)) / _LARYNGOGRAPH_RATE
    residual, weights = signal, np.ones(len(signal))
    for _ in range(3):
        harmonics = _estimate_mains_frequency(signal * weights) * np.arange(1, _HUM_HARMONIC_COUNT + 1)
        phases = 2 * np.pi * np.outer(times, harmonics)
        basis = np.hstack([np.cos(phases), np.sin(phases)])
        weighted_basis = basis.T * weights
        residual = signal - basis @ np.linalg.lstsq(weighted_basis @ basis, weighted_basis @ signal, rcond=1e-9)[0]
        power = _compute_moving_power(residual, 0.05)
        weights = 1 / (power + 0.02 * power.mean() + 1e-30)
    return residual


def compute_consensus_track(tracks: Sequence[Track], tolerance: float = 0.1) -> Track:
    """Return the median of `tracks` at the first one's times, and NaN where they differ by a relative `tolerance`."""
    times = tracks[0].times
    f0 = np.stack([track.at(times) for track in tracks])
    is_agreed = f0.max(axis=0) <= (1 + tolerance) * f0.min(axis=0)
    return Track(times, np.where(is_agreed, np.median(f0, axis=0), np.nan))
