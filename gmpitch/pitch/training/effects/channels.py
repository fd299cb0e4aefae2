"""Effects of the path from the source to the recording. They leave the labels as they are."""

import numpy as np
from pydantic import Field

from gmpitch.audio.features.filters import design_butterworth
from gmpitch.pitch.training.clips import Clip
from gmpitch.pitch.training.effects.effect import EFFECTS, Effect, Positive, PositiveRange, Range, draw_uniform
from gmpitch.pitch.training.rooms import generate_impulse_response
from gmpitch.pitch.training.sources import AugmentationSources, draw_item
from gmpitch.pitch.training.synthesis import apply_random_equaliser, draw_log_uniform, generate_random_curve

_MAX_RELATIVE_CUTOFF = 0.49  # of the sample rate
_LEVEL_RAMP_SECONDS = 0.3


@EFFECTS.register("room")
class Room(Effect):
    """Generated reverberation that lasts `decay` seconds, with the direct sound `direct` dB above it."""

    decay: PositiveRange = (0.2, 1.0)
    direct: Range = (-5, 10)

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        decay_seconds = max(0.01, draw_log_uniform(rng, *self.decay))
        response = generate_impulse_response(rng, clip.rate, decay_seconds, draw_uniform(rng, *self.direct))
        return clip.replace_samples(response.convolve(clip.samples))


@EFFECTS.register("equaliser")
class Equaliser(Effect):
    """A random frequency response: deviations of up to `roughness` dB, on a slope of up to `slope` dB an octave."""

    roughness: float = Field(5, ge=0)
    slope: float = Field(3, ge=0)

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        roughness, slope = rng.uniform(0, self.roughness), rng.uniform(-self.slope, self.slope)
        return clip.replace_samples(apply_random_equaliser(rng, clip.samples, clip.rate, roughness, slope))


@EFFECTS.register("fluctuation")
class Fluctuation(Effect):
    """Varies the levels below and above a frequency over time, as vocal effort and head movements do.

    Attributes:
        deviation: The standard deviation of each band's gain, in dB.
        seconds: The time between the turning points of those gains.
        crossover: The frequency between the bands, in Hz.
    """

    deviation: float = Field(3, ge=0, le=20)
    seconds: Positive = 2.0
    crossover: PositiveRange = (400, 2000)

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        from scipy.signal import lfilter

        pole = np.exp(-2 * np.pi * draw_log_uniform(rng, *self.crossover) / clip.rate)
        low = lfilter(np.array([1 - pole], np.float32), np.array([1, -pole], np.float32), clip.samples)
        samples, knot_count = np.zeros_like(low), len(low) / clip.rate / self.seconds
        for band in (low, clip.samples - low):
            gains = 10 ** (self.deviation * generate_random_curve(rng, len(clip.f0), knot_count) / 20)
            samples += band * gains.astype(np.float32).repeat(clip.hop_length)[: len(band)]
        return clip.replace_samples(samples)


@EFFECTS.register("band")
class Band(Effect):
    """Keeps only the band from `low` to `high` Hz, as a telephone does."""

    low: PositiveRange = (200, 400)
    high: PositiveRange = (3000, 3700)

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        from scipy.signal import sosfilt

        high = min(draw_log_uniform(rng, *self.high), _MAX_RELATIVE_CUTOFF * clip.rate)
        low = min(draw_log_uniform(rng, *self.low), high / 2)
        order = draw_item((2, 4, 6), rng)
        sections = np.vstack(
            [design_butterworth(low, clip.rate, order, highpass=True), design_butterworth(high, clip.rate, order)]
        )
        samples = sosfilt(sections, clip.samples)
        if rng.random() < 0.4:  # A second pass backwards makes the filter steeper and cancels its phase.
            samples = sosfilt(sections, samples[::-1])[::-1]
        return clip.replace_samples(samples)


@EFFECTS.register("microphone")
class Microphone(Effect):
    """A low-pass filter at `cutoff` Hz. A cutoff above half the model's sample rate changes nothing."""

    cutoff: PositiveRange = (3400, 7500)

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        from scipy.signal import sosfilt

        cutoff = draw_log_uniform(rng, *self.cutoff)
        if cutoff > _MAX_RELATIVE_CUTOFF * clip.rate:
            return clip
        sections = design_butterworth(cutoff, clip.rate, draw_item((4, 8), rng))
        return clip.replace_samples(sosfilt(sections, clip.samples))


@EFFECTS.register("clipping")
class Clipping(Effect):
    """Clips the waveform at the fraction `limit` of its peak."""

    limit: PositiveRange = (0.1, 0.8)

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        limit = abs(clip.samples).max() * draw_log_uniform(rng, *self.limit)
        return clip.replace_samples(np.clip(clip.samples, -limit, limit))


@EFFECTS.register("level")
class Level(Effect):
    """Attenuates the clip by `drop` dB, before or after a random time in it."""

    drop: Range = (0, 35)

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        offsets = np.arange(len(clip.samples), dtype=np.float32) - int(rng.integers(len(clip.samples)))
        ramp = np.clip(offsets / (_LEVEL_RAMP_SECONDS * clip.rate), 0, 1)
        if rng.random() < 0.5:
            ramp = ramp[::-1]
        return clip.replace_samples(clip.samples * 10 ** (-draw_uniform(rng, *self.drop) / 20 * ramp))
