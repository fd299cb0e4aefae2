"""Effects that add noise at a level relative to the whole clip."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from gmpitch.pitch.training.clips import Clip, compute_rms
from gmpitch.pitch.training.effects.effect import EFFECTS, Effect, PositiveRange, Range, draw_uniform
from gmpitch.pitch.training.effects.voices import Pause
from gmpitch.pitch.training.noise_synthesis import generate_hum, generate_noise
from gmpitch.pitch.training.sources import AugmentationSources, draw_item, draw_looped_segment
from gmpitch.pitch.training.synthesis import apply_random_equaliser, draw_log_uniform


def draw_varied_segment(
    samples: np.ndarray, length: int, rng: np.random.Generator, speeds: tuple[float, float]
) -> np.ndarray:
    """Draw with `rng` a segment of `length` from `samples`, played at a speed in the range `speeds`."""
    import soxr

    speed = draw_log_uniform(rng, *speeds)
    return soxr.resample(draw_looped_segment(samples, int(length * speed) + 64, rng), speed, 1, "LQ")[:length]


def draw_noise(clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> np.ndarray:
    """Draw with `rng` a noise as long as `clip`: generated, or a varied recording from `sources.noises`."""
    if not sources.noises or rng.random() < 0.55:
        return generate_noise(rng, len(clip.samples), clip.rate)
    recorded = draw_varied_segment(draw_item(sources.noises, rng), len(clip.samples), rng, (0.6, 1.6))
    return apply_random_equaliser(rng, recorded, clip.rate, rng.uniform(0, 5), rng.normal())


@EFFECTS.register("no_voice")
class NoVoice(Effect):
    """Replaces the clip with noise alone, or occasionally with digital silence."""

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        samples = draw_noise(clip, rng, sources) if rng.random() < 0.95 else np.zeros_like(clip.samples)
        return replace(clip.replace_samples(samples), f0=np.zeros_like(clip.f0))


class _AdditiveEffect(Effect):
    """Adds a background, with the clip `snr` dB above it in mean power."""

    snr: Range

    def draw_background(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> np.ndarray:
        """Return as many samples as `clip` has, at any level."""
        raise NotImplementedError

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        background = self.draw_background(clip, rng, sources)
        gain = clip.rms / compute_rms(background) * 10 ** (-draw_uniform(rng, *self.snr) / 20)
        return clip.replace_samples(clip.samples + background * gain)


@EFFECTS.register("noise")
class Noise(_AdditiveEffect):
    """Generated noises, and recorded ones if `learn` was given any."""

    def draw_background(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> np.ndarray:
        return draw_noise(clip, rng, sources)


@EFFECTS.register("hum")
class Hum(_AdditiveEffect):
    """Mains hum.

    Attributes:
        pause: The seconds of silence to add first, in which the hum is alone.
        rectified: The probability that the hum is at twice the mains frequency.
    """

    rectified: float = Field(1 / 3, ge=0, le=1)
    pause: PositiveRange | None = None

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        if self.pause:
            clip = Pause(type="pause", seconds=self.pause).apply(clip, rng, sources)
        return super().apply(clip, rng, sources)

    def draw_background(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> np.ndarray:
        return generate_hum(rng, len(clip.samples), clip.rate, self.rectified)


@EFFECTS.register("babble")
class Babble(_AdditiveEffect):
    """The sum of `talkers` other recordings of the data, at similar levels."""

    talkers: PositiveRange = (4, 10)

    def draw_background(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> np.ndarray:
        babble = np.zeros(len(clip.samples), np.float32)
        for _ in range(round(draw_log_uniform(rng, *self.talkers))):
            talker = sources.draw_other_talker(clip, rng)
            babble += talker * np.float32(rng.uniform(0.8, 1.2) / compute_rms(talker))
        return babble
