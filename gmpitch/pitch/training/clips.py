"""Labelled audio clips, and two-talker mixtures of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmpitch.pitch.track import Track

SPEECH_KIND = "speech"  # The kind of a recording whose manifest names none.


@dataclass(frozen=True)
class Clip:
    """Mono audio at a model's sample rate, with a pitch label for each frame.

    Attributes:
        samples: float32, shaped (samples,).
        rate: The sample rate in Hz.
        hop_length: Frame k is centred on sample k * hop_length.
        f0: Hz, shaped (len(samples) // hop_length + 1, talkers). 0 is unvoiced, and NaN is unlabelled.
        speaker: The speaker, singer or instrument.
        talkers: For a mixture, each talker's samples at the gain with which they were added.
        kind: The kind of material, by which a recipe weights clips and selects effects.
        speaker_classes: For a mixture, the index by which training identifies each talker, or -1.
    """

    samples: np.ndarray
    rate: int
    hop_length: int
    f0: np.ndarray
    speaker: str = ""
    talkers: tuple[np.ndarray, ...] = ()
    kind: str = SPEECH_KIND
    speaker_classes: tuple[int, int] = (-1, -1)

    @property
    def track(self) -> Track:
        """The labels with their times."""
        times = np.arange(len(self.f0)) * self.hop_length / self.rate
        return Track(times, self.f0[:, 0] if self.f0.shape[1] == 1 else self.f0)

    @property
    def rms(self) -> float:
        """The root mean square of all the samples."""
        return compute_rms(self.samples)

    @cached_property
    def mean_log_f0(self) -> float:
        """The mean natural logarithm of f0 over the voiced frames, or 0 if there are none."""
        voiced_f0 = self.f0[self.f0 > 0]
        return float(np.log(voiced_f0).mean()) if len(voiced_f0) else 0.0

    def count_frames(self, seconds: float) -> int:
        """Return the number of whole hops in `seconds`."""
        return int(round(seconds * self.rate / self.hop_length, 6))

    def replace_samples(self, samples: np.ndarray) -> "Clip":
        """Return a clip with the same labels and these `samples`, as float32."""
        return replace(self, samples=samples.astype(np.float32, copy=False))

    def slice_frames(self, start: int, frame_count: int) -> "Clip":
        """Return at most `frame_count` frames, from frame `start` on."""
        span = slice(start * self.hop_length, (start + frame_count) * self.hop_length - 1)
        talkers = tuple(talker[span] for talker in self.talkers)
        return replace(self, samples=self.samples[span], f0=self.f0[start : start + frame_count], talkers=talkers)

    def draw_segment(self, frame_count: int, rng: np.random.Generator) -> "Clip":
        """Return `frame_count` frames from an offset that `rng` draws, or the whole clip if it has no more."""
        spare_count = len(self.f0) - frame_count
        return self.slice_frames(int(rng.integers(spare_count)), frame_count) if spare_count > 0 else self

    def pad_frames(self, start: int, frame_count: int) -> "Clip":
        """Return `frame_count` frames of unvoiced silence in which this clip begins at frame `start`."""
        padded, offset = self.create_silence(frame_count), start * self.hop_length
        padded.samples[offset : offset + len(self.samples)] = self.samples
        padded.f0[start : start + len(self.f0)] = self.f0
        return padded

    def create_silence(self, frame_count: int) -> "Clip":
        """Return `frame_count` frames of unvoiced silence, with this clip's rate, hop, speaker and kind."""
        samples = np.zeros(frame_count * self.hop_length - 1, np.float32)
        return replace(self, samples=samples, f0=np.zeros((frame_count, self.f0.shape[1])))

    def write_clip(self, clip: "Clip", start: int) -> None:
        """Overwrite this clip's samples and labels in place with those of `clip`, from frame `start` on."""
        offset, end = start * self.hop_length, start + len(clip.f0)
        self.samples[offset : offset + len(clip.samples)] = clip.samples
        self.f0[start:end] = clip.f0
        for index, f0 in ((start, clip.f0[0]), (end, clip.f0[-1])):
            if index < len(self.f0) and f0.any():
                self.f0[index] = np.nan  # The frame is centred on a cut through a voiced sound.


def compute_rms(samples: np.ndarray) -> float:
    """Return the root mean square of `samples`. It is at least 1e-10, so that silence can be divided by."""
    return float(np.sqrt(np.square(samples).sum() / max(len(samples), 1) + 1e-20))


def mix_clips(first: Clip, second: Clip, ratio_db: float, starts: tuple[int, int] = (0, 0)) -> Clip:
    """Mix two one-talker clips.

    Args:
        first: The talker of the first column of f0.
        second: The talker of the second column, at the same rate and hop.
        ratio_db: The mean power of `first` relative to that of `second`.
        starts: The frame at which each talker begins.
    """
    frame_count = max(starts[0] + len(first.f0), starts[1] + len(second.f0))
    gain = np.float32(first.rms / second.rms * 10 ** (-ratio_db / 20))
    first, second = first.pad_frames(starts[0], frame_count), second.pad_frames(starts[1], frame_count)
    talkers = first.samples, second.samples * gain
    return replace(first, samples=talkers[0] + talkers[1], f0=np.hstack([first.f0, second.f0]), talkers=talkers)
