"""The `intonation` effect: another pitch contour for the same vocal tract."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from gmpitch.pitch.training.clips import Clip
from gmpitch.pitch.training.effects.effect import EFFECTS, Effect, Positive
from gmpitch.pitch.training.sources import AugmentationSources
from gmpitch.pitch.training.synthesis import generate_random_curve

_WINDOW_SECONDS = 0.032
_MAX_QUEFRENCY_SECONDS = 0.002  # The envelope keeps the cepstrum below the period of a 500 Hz voice.
_MAX_LOG_GAIN = 2.0
_OVERSAMPLING = 4  # Linear interpolation is then accurate enough.


@EFFECTS.register("intonation")
class Intonation(Effect):
    """Shifts the pitch by a random curve, and leaves the formants where they were. The clip's length changes a little.

    Attributes:
        semitones: The standard deviation of the shift.
        seconds: The time between the curve's turning points.
    """

    semitones: float = Field(2.0, ge=0, le=6)
    seconds: Positive = 2.0

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        import soxr

        track = clip.track
        curve = generate_random_curve(rng, len(track), track.times[-1] / self.seconds)
        speeds = 2 ** (self.semitones * curve / 12)
        positions = np.append(0, np.cumsum((speeds[1:] + speeds[:-1]) / 2))  # of each new frame, in old frames
        frame_count = int(np.searchsorted(positions, len(track) - 1, "right"))
        speeds, positions = speeds[:frame_count], positions[:frame_count]
        sample_frames = np.arange(frame_count * clip.hop_length - 1) / clip.hop_length
        indices = np.interp(sample_frames, np.arange(frame_count), positions * (clip.hop_length * _OVERSAMPLING))
        oversampled = np.pad(soxr.resample(clip.samples, 1, _OVERSAMPLING, "LQ"), (0, 2))
        left = indices.astype(int)
        samples = oversampled[left] + (indices - left).astype(np.float32) * (oversampled[left + 1] - oversampled[left])
        f0 = track.resample(positions * clip.hop_length / clip.rate).columns * speeds[:, None]
        return replace(clip, samples=_restore_formants(samples, speeds, clip.rate), f0=f0)


def _restore_formants(samples: np.ndarray, speeds: np.ndarray, sample_rate: int) -> np.ndarray:
    """Move the spectral envelope of `samples` back by the factors `speeds`, which are evenly spaced over them."""
    from scipy import fft

    hop = round(_WINDOW_SECONDS * sample_rate / 2)
    window = np.sin(np.pi * (np.arange(2 * hop, dtype=np.float32) + 0.5) / (2 * hop))
    halves = np.pad(samples, (hop, hop + -len(samples) % hop)).reshape(-1, hop)
    spectra = fft.rfft(np.hstack([halves[:-1], halves[1:]]) * window)
    magnitudes = abs(spectra)
    cepstra = fft.dct(np.log(magnitudes + 0.03 * magnitudes.mean(axis=1, keepdims=True) + 1e-12), type=1)
    cepstra[:, round(_MAX_QUEFRENCY_SECONDS * sample_rate) :] = 0
    envelopes = fft.idct(cepstra, type=1)
    factors = np.interp(np.linspace(0, 1, len(spectra)), np.linspace(0, 1, len(speeds)), speeds)
    source_bins = np.minimum(np.outer(factors, np.arange(hop + 1)).round().astype(int), hop)
    log_gains = (np.take_along_axis(envelopes, source_bins, axis=1) - envelopes).clip(-_MAX_LOG_GAIN, _MAX_LOG_GAIN)
    frames = fft.irfft(spectra * np.exp(log_gains)) * window
    return (frames[:-1, hop:] + frames[1:, :hop]).ravel()[: len(samples)]
