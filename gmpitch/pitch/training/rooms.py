"""Room impulse responses, measured or generated, and convolution that keeps labels aligned."""

from typing import NamedTuple

import numpy as np

# In a live room a reflection can be several times as strong as the direct sound, so the peak is not the direct path.
_DIRECT_PATH_THRESHOLD = 0.2
_DIRECT_PATH_SECONDS = 0.0005
_FIRST_REFLECTION_SECONDS = 0.0025
_ROOM_SCALES, _REFLECTION_GAINS_DB = (0.85, 1.2), (-5, 4)


class ImpulseResponse(NamedTuple):
    """float32 `samples`, in which the direct sound arrives at `direct_index`."""

    samples: np.ndarray
    direct_index: int

    def convolve(self, signal: np.ndarray) -> np.ndarray:
        """Return `signal` as recorded in the room: of the same length, and with the direct sound undelayed."""
        from scipy import fft

        length = fft.next_fast_len(len(signal) + len(self.samples), real=True)
        spectrum = fft.rfft(signal, length) * fft.rfft(self.samples, length)
        return fft.irfft(spectrum, length)[self.direct_index : self.direct_index + len(signal)]

    def vary(self, rng: np.random.Generator, sample_rate: int) -> "ImpulseResponse":
        """Return the response of a larger or smaller room of the same shape, at another distance from the source."""
        import soxr

        scale = float(np.exp(rng.uniform(*np.log(_ROOM_SCALES))))
        samples, direct_index = soxr.resample(self.samples, 1, scale, "LQ"), round(self.direct_index * scale)
        reflections = slice(direct_index + round(_FIRST_REFLECTION_SECONDS * sample_rate), None)
        samples[reflections] *= 10 ** (rng.uniform(*_REFLECTION_GAINS_DB) / 20)
        return ImpulseResponse(samples, direct_index)


def align_impulse_response(samples: np.ndarray, sample_rate: int) -> ImpulseResponse:
    """Locate the direct path of a measured response, as its first strong peak, and scale the response to unit energy.

    Args:
        samples: The response, shaped (samples,). It must not be all zeros.
        sample_rate: In Hz.
    """
    magnitudes = abs(samples)
    onset = int(np.argmax(magnitudes >= _DIRECT_PATH_THRESHOLD * magnitudes.max()))
    peak_offset = int(magnitudes[onset : onset + round(_DIRECT_PATH_SECONDS * sample_rate) + 1].argmax())
    return ImpulseResponse((samples / np.linalg.norm(samples)).astype(np.float32), onset + peak_offset)


def generate_impulse_response(
    rng: np.random.Generator, sample_rate: int, decay_seconds: float, direct_db: float
) -> ImpulseResponse:
    """Generate a unit impulse followed by exponentially decaying noise.

    Args:
        rng: The source of randomness.
        sample_rate: In Hz.
        decay_seconds: The time in which the reverberation falls by 60 dB.
        direct_db: The energy of the direct sound relative to that of the reverberation.
    """
    times = np.arange(int(decay_seconds * sample_rate)) / sample_rate
    tail = rng.standard_normal(len(times)) * (times > rng.uniform(0.001, 0.02))
    if rng.random() < 0.6:  # Early reflections are sparse and strong, and high frequencies decay first.
        density = np.minimum(1, 0.01 + (times / rng.uniform(0.02, 0.12)) ** 2)
        tail *= (rng.random(len(times)) < density) / np.sqrt(density)
        tail += np.convolve(tail, np.ones(4) / 2)[: len(times)] * times / decay_seconds * 4
    tail *= 10 ** (-3 * times / decay_seconds)
    tail *= 10 ** (-direct_db / 20) / (np.linalg.norm(tail) + 1e-12)
    tail[0] = 1
    return ImpulseResponse(tail.astype(np.float32), 0)
