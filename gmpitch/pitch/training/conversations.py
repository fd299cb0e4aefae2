"""Simulated conversations of two talkers: turns, overlaps and backchannels, at two positions in one room."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gmpitch.pitch.training.augmentation import apply_effects
from gmpitch.pitch.training.clips import Clip
from gmpitch.pitch.training.effects.effect import Effect, draw_uniform
from gmpitch.pitch.training.effects.voices import GENERATED_KIND, Speed
from gmpitch.pitch.training.options import ConversationOptions, MixingOptions
from gmpitch.pitch.training.rooms import ImpulseResponse, generate_impulse_response
from gmpitch.pitch.training.sources import AugmentationSources, draw_item
from gmpitch.pitch.training.synthesis import draw_log_uniform

ClipSource = Callable[[np.random.Generator], Clip]
Span = tuple[float, float]

_CANDIDATE_COUNT = 8
_SPEED_JITTER = 1.015
_UTTERANCE_MARGIN_SECONDS = 0.12  # kept around an utterance's voiced frames
_MAX_SNAP_SECONDS = 0.25  # A turn's edge moves this far at most, to avoid cutting a voiced sound.
_DIRECT_SOUND_SECONDS = 0.0025
_BACKCHANNEL_SECONDS = (0.25, 0.8)


class _Talker(NamedTuple):
    """One of a speaker's clips, and the index of the speed at which that speaker is played."""

    clip: Clip
    speed_index: int


def draw_turns(options: ConversationOptions, seconds: float, rng: np.random.Generator) -> list[list[Span]]:
    """Draw two talkers' (start, end) times with `options` and `rng`, over `seconds`. They may pass its ends."""
    turns: list[list[Span]] = [[], []]
    talker, start = int(rng.integers(2)), rng.uniform(-1, 0.5)
    while start < seconds:
        duration = draw_log_uniform(rng, *options.turn_seconds)
        turns[talker].append((start, start + duration))
        if rng.random() < options.backchannels:
            onset = start + duration * rng.uniform(0.3, 1)
            turns[1 - talker].append((onset, onset + rng.uniform(*_BACKCHANNEL_SECONDS)))
        start += duration + max(draw_uniform(rng, *options.gap_seconds), -duration / 2)
        talker = 1 - talker
    return turns


class ConversationSampler:
    """Makes the examples of a recipe with `train.mix.conversation`.

    Args:
        mixing: The `train.mix` section.
        clip_sources: For each of the two talkers, a function that draws a clip.
        effects: The effects on each talker before mixing.
        sources: The clips of all the speakers, and what the effects draw from.
    """

    def __init__(
        self,
        mixing: MixingOptions,
        clip_sources: tuple[ClipSource, ClipSource],
        effects: Sequence[Effect],
        sources: AugmentationSources,
    ) -> None:
        assert mixing.conversation is not None
        self._mixing, self.options = mixing, mixing.conversation
        self._clip_sources, self._effects, self._sources = clip_sources, effects, sources
        self._speaker_indices = {key: index for index, key in enumerate(sources.clips_by_speaker)}

    def draw_conversation(self, seconds: float, rng: np.random.Generator) -> Clip:
        """Draw a mixture of `seconds` with `rng`, with each talker's labels, samples and speaker class."""
        talkers = self._draw_talkers(rng)
        responses = self._draw_responses(talkers[0].clip.rate, rng)
        gains = 1.0, 10 ** (-draw_uniform(rng, *self._mixing.ratio) / 20)
        clips, classes = [], []
        for talker, turns, response, gain in zip(
            talkers, self._draw_spans(seconds, rng), responses, gains, strict=True
        ):
            speech = apply_effects(self._effects, self._draw_speech(talker, seconds, rng), rng, self._sources)
            clip = _keep_turns(speech, turns, speech.count_frames(seconds))
            samples = response.convolve(clip.samples) if response else clip.samples
            clips.append(clip.replace_samples(samples * np.float32(gain / speech.rms)))
            classes.append(-1 if speech.kind == GENERATED_KIND else self._get_speaker_class(talker))
        first, second = clips
        return replace(
            first,
            samples=first.samples + second.samples,
            f0=np.hstack([first.f0, second.f0]),
            talkers=(first.samples, second.samples),
            speaker_classes=(classes[0], classes[1]),
        )

    def _get_speaker_class(self, talker: _Talker) -> int:
        """A speaker at another speed has another vocal tract, and so counts as another speaker."""
        index = self._speaker_indices[talker.clip.kind, talker.clip.speaker]
        return index * len(self.options.speeds) + talker.speed_index if talker.clip.speaker else -1

    def _draw_talkers(self, rng: np.random.Generator) -> tuple[_Talker, _Talker]:
        """Two speakers share their speed, or the bandwidth, which a slower speed reduces, would identify them."""
        speeds = self.options.speeds

        def compute_log_pitch(talker: _Talker) -> float:
            return talker.clip.mean_log_f0 + math.log(speeds[talker.speed_index])

        first = _Talker(self._clip_sources[0](rng), int(rng.integers(len(speeds))))
        if len(speeds) > 1 and rng.random() < self._mixing.impostor:
            clips, indices = self._sources.get_speaker_clips(first.clip), rng.permutation(len(speeds)).tolist()
            candidates = [_Talker(draw_item(clips, rng), index) for index in indices if index != first.speed_index]
        else:
            candidates = [_Talker(self._clip_sources[1](rng), first.speed_index) for _ in range(_CANDIDATE_COUNT)]
        if rng.random() < self._mixing.alike:
            candidates.sort(key=lambda other: abs(compute_log_pitch(other) - compute_log_pitch(first)))
        return first, next(
            (candidate for candidate in candidates if candidate.clip.speaker != first.clip.speaker), candidates[0]
        )

    def _draw_spans(self, seconds: float, rng: np.random.Generator) -> list[list[Span]]:
        if rng.random() < self._mixing.alone:
            return draw_item([[[(0.0, seconds)], []], [[], [(0.0, seconds)]]], rng)
        if rng.random() < self.options.simultaneous:
            delay = rng.uniform(-self._mixing.stagger, self._mixing.stagger)
            return [[(-delay, seconds)], [(delay, seconds)]]
        return draw_turns(self.options, seconds, rng)

    def _draw_speech(self, talker: _Talker, seconds: float, rng: np.random.Generator) -> Clip:
        """Return at least `seconds` of the speaker's utterances, without the silence around them, at its speed."""
        speed = self.options.speeds[talker.speed_index]
        frame_count = talker.clip.count_frames(seconds * speed * _SPEED_JITTER) + 2
        speech, clip, end = talker.clip.create_silence(frame_count), talker.clip, 0
        while end < frame_count:
            utterance = _trim_silence(clip)
            spare_count = max(len(utterance.f0) - (frame_count - end) // 2, 1)
            start = _snap_to_unvoiced(utterance, int(rng.integers(spare_count)))
            utterance = utterance.slice_frames(min(start, len(utterance.f0) - 1), frame_count - end)
            speech.write_clip(utterance, end)
            clip, end = draw_item(self._sources.get_speaker_clips(clip), rng), end + len(utterance.f0)
        effect = Speed(type="speed", factor=(speed / _SPEED_JITTER, speed * _SPEED_JITTER))
        return effect.apply(speech, rng, self._sources)

    def _draw_responses(self, sample_rate: int, rng: np.random.Generator) -> list[ImpulseResponse | None]:
        """Return each talker's impulse response, or None for both if there is no room."""
        options = self.options
        if rng.random() >= options.room:
            return [None, None]
        if self._sources.rooms and rng.random() >= options.generated_room:
            room = draw_item(self._sources.rooms, rng)
            responses = [draw_item(room, rng).vary(rng, sample_rate) for _ in range(2)]
        else:
            decay, direct = draw_log_uniform(rng, *options.decay), draw_uniform(rng, *options.direct)
            responses = [generate_impulse_response(rng, sample_rate, decay, direct) for _ in range(2)]
        return [
            _scale_direct_sound(response, sample_rate, draw_uniform(rng, *options.distance)) for response in responses
        ]


def _scale_direct_sound(response: ImpulseResponse, sample_rate: int, gain_db: float) -> ImpulseResponse:
    """Return the response, at unit energy, of a talker whose distance changes the direct sound by `gain_db`."""
    samples = response.samples.copy()
    samples[: response.direct_index + round(_DIRECT_SOUND_SECONDS * sample_rate)] *= 10 ** (gain_db / 20)
    return response._replace(samples=samples / np.linalg.norm(samples))


def _trim_silence(clip: Clip) -> Clip:
    voiced_frames, margin = np.flatnonzero(clip.f0[:, 0] > 0), clip.count_frames(_UTTERANCE_MARGIN_SECONDS)
    if not len(voiced_frames):
        return clip
    start = max(int(voiced_frames[0]) - margin, 0)
    return clip.slice_frames(start, int(voiced_frames[-1]) + margin + 1 - start)


def _snap_to_unvoiced(clip: Clip, frame: int) -> int:
    """Return the unvoiced frame that is nearest to `frame`, or `frame` itself if none is near."""
    radius = clip.count_frames(_MAX_SNAP_SECONDS)
    start = max(frame - radius, 0)
    candidates = start + np.flatnonzero(clip.f0[start : frame + radius, 0] == 0)
    return int(candidates[abs(candidates - frame).argmin()]) if len(candidates) else frame


def _keep_turns(speech: Clip, turns: Sequence[Span], frame_count: int) -> Clip:
    """Return `frame_count` frames of `speech`, silenced outside `turns`."""
    clip, limit = speech.create_silence(frame_count), min(frame_count, len(speech.f0))
    for turn in turns:
        frames = (min(max(speech.count_frames(time), 0), limit) for time in turn)
        start, stop = (
            frame if frame in (0, limit) else min(_snap_to_unvoiced(speech, frame), limit) for frame in frames
        )
        if stop > start:
            clip.write_clip(speech.slice_frames(start, stop - start), start)
    return clip
