"""The recordings that effects draw from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from gmpitch.pitch.training.clips import SPEECH_KIND, Clip
from gmpitch.pitch.training.rooms import ImpulseResponse

T = TypeVar("T")

_MAX_PAUSE_SECONDS = 0.3


@dataclass(frozen=True)
class AugmentationSources:
    """Recordings at the model's sample rate. Any sequence but `clips` may be empty.

    Attributes:
        clips: The labelled clips of the split that is being augmented.
        noises: Sounds without a pitch to report, which may also be heard alone.
        ambience: Environmental sounds, possibly tonal, which are only heard behind a target.
        music: Accompaniment.
        rooms: For each room, the responses that were measured in it.
    """

    clips: Sequence[Clip]
    noises: Sequence[np.ndarray] = ()
    ambience: Sequence[np.ndarray] = ()
    music: Sequence[np.ndarray] = ()
    rooms: Sequence[Sequence[ImpulseResponse]] = ()

    @cached_property
    def clips_by_speaker(self) -> dict[tuple[str, str], list[Clip]]:
        """`clips`, grouped by (kind, speaker)."""
        groups: dict[tuple[str, str], list[Clip]] = {}
        for clip in self.clips:
            groups.setdefault((clip.kind, clip.speaker), []).append(clip)
        return groups

    @cached_property
    def _speech_clips(self) -> Sequence[Clip]:
        return [clip for clip in self.clips if clip.kind == SPEECH_KIND] or self.clips

    def get_speaker_clips(self, clip: Clip) -> list[Clip]:
        """Return the clips that have the kind and the speaker of `clip`."""
        return self.clips_by_speaker.get((clip.kind, clip.speaker), [clip])

    def fill_clip(self, clip: Clip, frame_count: int, rng: np.random.Generator) -> Clip:
        """Return exactly `frame_count` frames: `clip`, then clips of its speaker that `rng` draws, after pauses."""
        clip = clip.slice_frames(0, frame_count)
        filled, end = clip.create_silence(frame_count), len(clip.f0)
        filled.write_clip(clip, 0)
        while (start := end + clip.count_frames(rng.uniform(0, _MAX_PAUSE_SECONDS))) < frame_count:
            other = draw_item(self.get_speaker_clips(clip), rng).slice_frames(0, frame_count - start)
            filled.write_clip(other, start)
            end = start + len(other.f0)
        return filled

    def draw_other_talker(self, clip: Clip, rng: np.random.Generator) -> np.ndarray:
        """Draw with `rng` as many samples of speech as `clip` has, preferring another speaker and a long recording."""
        candidates = [draw_item(self._speech_clips, rng) for _ in range(3)]
        other = max(candidates, key=lambda other: (other.speaker != clip.speaker, len(other.samples)))
        return draw_looped_segment(other.samples, len(clip.samples), rng)


def draw_item(items: Sequence[T], rng: np.random.Generator) -> T:
    """Draw one of `items` with `rng`, with equal probabilities."""
    return items[int(rng.integers(len(items)))]


def draw_looped_segment(samples: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    """Return `length` of the `samples` from an offset that `rng` draws, wrapping around at their end."""
    start = int(rng.integers(len(samples)))
    head = samples[start : start + length]
    return np.concatenate([head, np.resize(samples[:length], length - len(head))])
