"""Random training examples: segments of clips, varied, mixed and degraded as a recipe declares."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gmpitch.pitch.training.augmentation import apply_effects
from gmpitch.pitch.training.clips import Clip, mix_clips
from gmpitch.pitch.training.conversations import ConversationSampler
from gmpitch.pitch.training.effects.voices import Speed
from gmpitch.pitch.training.options import MixingOptions, PitchTrainingOptions
from gmpitch.pitch.training.sources import AugmentationSources, draw_item

_PARTNER_CANDIDATE_COUNT = 8  # Of this many, one is almost surely another speaker.
_SIMILAR_PARTNER_CANDIDATE_COUNT = 4


def compute_clip_probabilities(clips: Sequence[Clip], kind_weights: Mapping[str, float]) -> np.ndarray:
    """Return the probability of drawing each of `clips`: equal, unless there are `kind_weights`.

    Each kind then gets its weight (1 if it is not listed), which its speakers share in proportion to the square roots
    of their durations, so that no speaker with much material dominates. A speaker's frames are equally likely.
    """
    weights = np.ones(len(clips))
    if kind_weights:
        speaker_frame_counts: Counter[tuple[str, str]] = Counter()
        for clip in clips:
            speaker_frame_counts[clip.kind, clip.speaker] += len(clip.f0)
        weights = np.array([len(clip.f0) / speaker_frame_counts[clip.kind, clip.speaker] ** 0.5 for clip in clips])
        kinds = np.array([clip.kind for clip in clips])
        for kind in np.unique(kinds):
            weights[kinds == kind] *= kind_weights.get(kind, 1.0) / weights[kinds == kind].sum()
    return weights / weights.sum()


class _ClipDistribution:
    """Draws clips with the probabilities of `compute_clip_probabilities`."""

    def __init__(self, clips: Sequence[Clip], kind_weights: Mapping[str, float]) -> None:
        self._clips = clips
        self._upper_bounds = np.cumsum(compute_clip_probabilities(clips, kind_weights))[:-1]

    def draw_clip(self, rng: np.random.Generator) -> Clip:
        return self._clips[int(np.searchsorted(self._upper_bounds, rng.random()))]


class ExampleSampler:
    """Makes examples from the clips of one split.

    Args:
        options: The recipe's `train` section.
        clips: The clips of the first talker.
        partners: The clips of the second talker, if the recipe mixes two.
        sources: What effects draw from.
    """

    def __init__(
        self,
        options: PitchTrainingOptions,
        clips: Sequence[Clip],
        partners: Sequence[Clip],
        sources: AugmentationSources,
    ) -> None:
        self.options, self.clips, self.partners, self.sources = options, clips, partners, sources
        self._talker_effects, self._mixture_effects = options.parse_effects("vary"), options.parse_effects("augment")
        self._clip_distribution = _ClipDistribution(clips, options.kinds)
        self._partner_distribution = _ClipDistribution(partners, options.kinds)
        self._conversations = None
        if options.mix and options.mix.conversation and partners:
            clip_sources = self._clip_distribution.draw_clip, self._partner_distribution.draw_clip
            self._conversations = ConversationSampler(options.mix, clip_sources, self._talker_effects, sources)

    def draw_example(self, rng: np.random.Generator) -> Clip:
        """Draw an example with `rng`: from a segment of a random clip, or a conversation."""
        if self._conversations:
            return self.augment_clip(self._conversations.draw_conversation(self.options.seconds, rng), rng)
        return self.augment_clip(self._draw_segment(self._clip_distribution.draw_clip(rng), rng), rng)

    def augment_clip(self, clip: Clip, rng: np.random.Generator) -> Clip:
        """Draw an example with `rng` from the whole of `clip`. A mixture gets only `augment`."""
        example = clip
        if clip.f0.shape[1] == 1:
            example = self._vary_talker(clip, rng)
            if self.options.mix:
                example = self._mix_partner(example, self._draw_partner(clip, self.options.mix, rng), rng)
        example = apply_effects(self._mixture_effects, example, rng, self.sources)
        return self._draw_segment(example, rng) if self.options.fill else example

    def iterate_examples(self, rng: np.random.Generator, count: int) -> Iterator[Clip]:
        """Draw `count` examples with `rng`; or one from each clip, if `count` is 0 or examples are not random."""
        if conversations := self._conversations:
            seconds = conversations.options.evaluation_seconds
            mixtures = (conversations.draw_conversation(seconds, rng) for _ in range(count or len(self.clips)))
            return (self.augment_clip(mixture, rng) for mixture in mixtures)
        if not count or not (self.options.mix or self._talker_effects or self._mixture_effects):
            return (self.augment_clip(clip, rng) for clip in self.clips)
        if self.options.kinds:
            return (self.draw_example(rng) for _ in range(count))
        indices = np.resize(rng.permutation(len(self.clips)), count)
        return (self.augment_clip(self._draw_segment(self.clips[index], rng), rng) for index in indices.tolist())

    def _draw_segment(self, clip: Clip, rng: np.random.Generator) -> Clip:
        return clip.draw_segment(clip.count_frames(self.options.seconds), rng)

    def _vary_talker(self, clip: Clip, rng: np.random.Generator) -> Clip:
        if not self.options.fill:
            return apply_effects(self._talker_effects, clip, rng, self.sources)
        frame_count = clip.count_frames(self.options.seconds)
        clip = apply_effects(self._talker_effects, self.sources.fill_clip(clip, frame_count, rng), rng, self.sources)
        return clip.draw_segment(frame_count, rng).pad_frames(0, frame_count)

    def _draw_partner(self, clip: Clip, mixing: MixingOptions, rng: np.random.Generator) -> Clip:
        """Return a varied segment to mix with `clip`, from another speaker if there is one."""
        if mixing.impostor and rng.random() < mixing.impostor:
            slowest, fastest = np.power(mixing.impostor_speed, draw_item((1, -1), rng))
            segment = self._draw_segment(self._clip_distribution.draw_clip(rng), rng)
            return self._vary_talker(
                Speed(type="speed", factor=(slowest, fastest)).apply(segment, rng, self.sources), rng
            )
        candidates = [self._partner_distribution.draw_clip(rng) for _ in range(_PARTNER_CANDIDATE_COUNT)]
        if rng.random() < mixing.alike:
            candidates[:_SIMILAR_PARTNER_CANDIDATE_COUNT] = sorted(
                candidates[:_SIMILAR_PARTNER_CANDIDATE_COUNT],
                key=lambda other: abs(other.mean_log_f0 - clip.mean_log_f0),
            )
        partner = next((other for other in candidates if other.speaker != clip.speaker), candidates[0])
        return self._vary_talker(self._draw_segment(partner, rng), rng)

    def _mix_partner(self, clip: Clip, partner: Clip, rng: np.random.Generator) -> Clip:
        mixing = self.options.mix
        assert mixing is not None
        delay = clip.count_frames(rng.uniform(-mixing.stagger, mixing.stagger))
        mixture = mix_clips(
            clip, partner, rng.uniform(min(mixing.ratio), max(mixing.ratio)), (max(-delay, 0), max(delay, 0))
        )
        if rng.random() >= mixing.alone:
            return mixture
        silent_index = int(rng.integers(2))
        talkers, f0 = list(mixture.talkers), mixture.f0.copy()
        talkers[silent_index], f0[:, silent_index] = np.zeros_like(mixture.samples), 0
        return replace(mixture, samples=talkers[1 - silent_index], f0=f0, talkers=tuple(talkers))
