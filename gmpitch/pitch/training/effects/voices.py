"""Effects that change or replace the target, and its labels with it."""

import math
from dataclasses import replace

import numpy as np

from gmpitch.pitch.training.clips import Clip
from gmpitch.pitch.training.effects.effect import EFFECTS, Effect, Positive, PositiveRange, Probability, draw_uniform
from gmpitch.pitch.training.sources import AugmentationSources, draw_item
from gmpitch.pitch.training.synthesis import convert_to_whisper, draw_log_uniform, generate_singing

GENERATED_KIND = "generated"
_INTERVAL_DEVIATION_SEMITONES = 5
_NOTE_CANDIDATE_COUNT = 4  # A melody moves to the one of these that is nearest to a random interval.


@EFFECTS.register("speed")
class Speed(Effect):
    """Plays the clip `factor` times as fast, which scales its pitch and its formants alike.

    With `keep_length`, the clip is first shortened, or extended with other clips of its speaker, to compensate.
    """

    factor: PositiveRange
    keep_length: bool = False

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        import soxr

        factor = draw_log_uniform(rng, *self.factor)
        frame_count = len(clip.f0)
        if self.keep_length:
            clip = sources.fill_clip(clip, math.ceil(frame_count * factor) + 1, rng)
        samples = soxr.resample(clip.samples, factor, 1, "MQ")
        track = clip.track
        times = np.arange(len(samples) // clip.hop_length + 1) * (factor * clip.hop_length / clip.rate)
        f0 = track.resample(np.minimum(times, track.times[-1])).columns * factor
        clip = replace(clip, samples=samples, f0=f0)
        return clip.slice_frames(0, frame_count) if self.keep_length else clip


@EFFECTS.register("singing")
class Singing(Effect):
    """Replaces the clip with a generated voice within `pitch` Hz. With probability `steady`, it only holds notes."""

    pitch: PositiveRange
    steady: Probability = 0.0

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        fmin, fmax = sorted(self.pitch)
        samples, f0 = generate_singing(rng, len(clip.samples), clip.rate, fmin, fmax, steady=rng.random() < self.steady)
        return replace(clip, samples=samples, f0=np.append(f0, 0)[:: clip.hop_length, None], kind=GENERATED_KIND)


@EFFECTS.register("whisper")
class Whisper(Effect):
    """Replaces the voice's excitation with noise, and labels every frame unvoiced."""

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        return replace(clip, samples=convert_to_whisper(rng, clip.samples, clip.rate), f0=np.zeros_like(clip.f0))


@EFFECTS.register("pause")
class Pause(Effect):
    """Adds `seconds` of silence, before the clip or after it."""

    seconds: PositiveRange

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        frame_count = clip.count_frames(draw_uniform(rng, *self.seconds))
        return clip.pad_frames(draw_item((0, frame_count), rng), len(clip.f0) + frame_count)


@EFFECTS.register("melody")
class Melody(Effect):
    """Replaces a clip of one note with notes from the same instrument, for `seconds` or else for the clip's length.

    A melody's typical note lasts `note_seconds`, and a rest follows a note with probability `rests`.
    """

    seconds: Positive | None = None
    note_seconds: PositiveRange = (0.12, 1.2)
    rests: Probability = 0.35

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        frame_count = max(clip.count_frames(self.seconds), 1) if self.seconds else len(clip.f0)
        melody = clip.create_silence(frame_count)
        notes = sources.get_speaker_clips(clip)
        note = draw_item(notes, rng)
        typical_seconds = draw_log_uniform(rng, *self.note_seconds)
        start = clip.count_frames(rng.uniform(0, 0.3))
        while start < frame_count:
            length = min(max(clip.count_frames(typical_seconds * 2 ** rng.uniform(-1, 1)), 4), frame_count - start)
            segment = _cut_note(note, length, rng)
            melody.write_clip(segment, start)
            start += len(segment.f0)
            if rng.random() < self.rests:
                start += clip.count_frames(draw_log_uniform(rng, 0.03, 0.6))
            next_log_f0 = note.mean_log_f0 + rng.normal(0, _INTERVAL_DEVIATION_SEMITONES) * math.log(2) / 12
            candidates = [draw_item(notes, rng) for _ in range(_NOTE_CANDIDATE_COUNT)]
            note = candidates[int(np.argmin([abs(candidate.mean_log_f0 - next_log_f0) for candidate in candidates]))]
        return melody


def _cut_note(note: Clip, frame_count: int, rng: np.random.Generator) -> Clip:
    """Return at most `frame_count` frames of `note`, usually with its attack, faded in and out at about unit RMS."""
    onset = int(np.argmax(note.f0[:, 0] > 0))
    start = max(onset - 2, 0) if rng.random() < 0.7 else int(rng.integers(onset, max(len(note.f0) // 2, onset + 1)))
    segment = note.slice_frames(start, frame_count)
    samples = segment.samples * np.float32(10 ** (rng.normal(0, 3) / 20) / max(segment.rms, 0.3 * note.rms))
    for end, seconds in ((samples, 0.005), (samples[::-1], draw_log_uniform(rng, 0.005, 0.03))):
        fade_length = min(int(seconds * note.rate), len(samples))
        end[:fade_length] *= np.arange(fade_length, dtype=np.float32) / max(fade_length, 1)
    return segment.replace_samples(samples)
