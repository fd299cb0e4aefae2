"""The `scene` effect: the target and competing sources in one measured room."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gmpitch.pitch.training.clips import Clip, compute_rms
from gmpitch.pitch.training.effects.backgrounds import draw_noise, draw_varied_segment
from gmpitch.pitch.training.effects.effect import EFFECTS, Effect, Probability, Range, draw_uniform
from gmpitch.pitch.training.rooms import ImpulseResponse, generate_impulse_response
from gmpitch.pitch.training.sources import AugmentationSources, draw_item
from gmpitch.pitch.training.synthesis import draw_log_uniform

SourceName = Literal["noise", "ambience", "talker", "music"]

_POINT_SOURCES = ("talker", "music")  # Noise and ambience are diffuse, so the room leaves them as they are.
_PLAYBACK_SPEEDS = (0.75, 1.33)  # A few recordings then cover every key and tuning.


@EFFECTS.register("scene")
class Scene(Effect):
    """Puts the target in a room, adds competing sources, or both. The labels stay those of the target's direct sound.

    Attributes:
        room: The probability of a room: a measured one if `learn` was given any, and otherwise a generated one.
            A competing talker or music is heard through another response of the same room.
        background: The probability of competing sources, independent of `room`.
        sources: The relative frequency of each type of source. Types that `learn` has no recordings of are skipped.
        second_source: The probability that a background has two sources, of different types.
        snr: Ranges in dB, of which one is drawn from: the power of the target's voiced frames over the background's.
        min_talker_snr: A lower limit on that ratio for a competing talker, in dB, so that the target stays dominant.
    """

    room: Probability = 0.5
    background: Probability = 0.5
    sources: dict[SourceName, Annotated[float, Field(ge=0)]] = Field(
        default={"noise": 1, "ambience": 1, "talker": 1, "music": 1}
    )
    second_source: Probability = 0.3
    snr: Annotated[list[Range], Field(min_length=1)] = Field(default=[(-6, 2), (2, 8), (8, 20)])
    min_talker_snr: float | None = None

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        responses = _draw_room(clip.rate, rng, sources) if rng.random() < self.room else []
        if responses:
            clip = clip.replace_samples(draw_item(responses, rng).vary(rng, clip.rate).convolve(clip.samples))
        names = self._draw_source_names(rng, sources) if rng.random() < self.background else []
        if not names:
            return clip
        background = np.zeros(len(clip.samples), np.float32)
        for name in names:
            samples = _draw_source(name, clip, rng, sources)
            if responses and name in _POINT_SOURCES:
                samples = draw_item(responses, rng).vary(rng, clip.rate).convolve(samples)
            background += samples * np.float32(10 ** (rng.uniform(-3, 3) / 20) / compute_rms(samples))
        snr = draw_uniform(rng, *draw_item(self.snr, rng))
        if "talker" in names and self.min_talker_snr is not None:
            snr = max(snr, self.min_talker_snr)
        gain = _compute_voiced_rms(clip) / compute_rms(background) * 10 ** (-snr / 20)
        return clip.replace_samples(clip.samples + background * gain)

    def _draw_source_names(self, rng: np.random.Generator, sources: AugmentationSources) -> list[SourceName]:
        is_missing = {"ambience": not sources.ambience, "music": not sources.music}
        weights = {name: weight for name, weight in self.sources.items() if weight and not is_missing.get(name)}
        # Sorting by exponential variates over the weights samples without replacement in proportion to the weights.
        names = sorted(weights, key=lambda name: rng.exponential() / weights[name])
        return names[: 2 if rng.random() < self.second_source else 1]


def _draw_room(sample_rate: int, rng: np.random.Generator, sources: AugmentationSources) -> list[ImpulseResponse]:
    """Return the responses of one room, between several positions."""
    if sources.rooms:
        return list(draw_item(sources.rooms, rng))
    decay_seconds = draw_log_uniform(rng, 0.2, 1.0)
    return [generate_impulse_response(rng, sample_rate, decay_seconds, rng.uniform(-8, 10)) for _ in range(2)]


def _draw_source(name: SourceName, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> np.ndarray:
    if name == "noise":
        return draw_noise(clip, rng, sources)
    if name == "talker":  # Targets are resampled too, so a talker who was not could be told from them by that alone.
        return draw_varied_segment(sources.draw_other_talker(clip, rng), len(clip.samples), rng, _PLAYBACK_SPEEDS)
    recordings = sources.music if name == "music" else sources.ambience
    return draw_varied_segment(draw_item(recordings, rng), len(clip.samples), rng, _PLAYBACK_SPEEDS)


def _compute_voiced_rms(clip: Clip) -> float:
    """Return the RMS of the hops around the voiced frames, or of the whole clip if it has none."""
    is_voiced = np.repeat((clip.f0 > 0).any(axis=1), clip.hop_length)[clip.hop_length // 2 :][: len(clip.samples)]
    return compute_rms(clip.samples[: len(is_voiced)][is_voiced]) if is_voiced.any() else clip.rms
