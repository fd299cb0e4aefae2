"""The clean clips that the accuracy benchmarks score. They share no code with training."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import soxr

from gmpitch.formats.manifests import read_recordings
from gmpitch.pitch.track import Track

SAMPLE_RATE = 16000
HOP_LENGTH = 160
MAX_CLIP_SECONDS = 10
SPEECH_RANGE, SINGING_RANGE = (50, 500), (65, 1100)
INSTRUMENT_RANGE = (50, 1600)  # Every compared tracker covers it.
MELODY_COUNT, MELODY_SECONDS = 40, 8


class Clip(NamedTuple):
    """`samples` at SAMPLE_RATE, with their reference track."""

    samples: np.ndarray
    reference: Track
    speaker: str = ""


class Corpus(NamedTuple):
    """Clips of one `kind` of material. Each is degraded `repeat_count` times in each condition."""

    kind: str
    frequency_range: tuple[float, float]
    clips: list[Clip]
    repeat_count: int = 1


def read_signal(recording):
    return soxr.resample(*recording.read_samples(), SAMPLE_RATE)


def normalise_peak(samples):
    return (samples * (0.9 / abs(samples).max())).astype(np.float32)


def read_clips(manifest):
    """The manifest's recordings, each in equal parts of at most MAX_CLIP_SECONDS."""
    clips = []
    for recording in read_recordings(manifest):
        samples = read_signal(recording)
        seconds = len(samples) / SAMPLE_RATE
        reference = recording.read_reference(seconds)
        part_count = int(np.ceil(seconds / MAX_CLIP_SECONDS))
        bounds = np.linspace(0, len(samples), part_count + 1).astype(int)
        for start, end in pairwise(bounds):
            is_inside = (reference.times >= start / SAMPLE_RATE) & (reference.times < end / SAMPLE_RATE)
            part = Track(reference.times[is_inside] - start / SAMPLE_RATE, reference.f0[is_inside])
            clips.append(Clip(samples[start:end], part, recording.speaker))
    return [clip for clip in clips if clip.reference.voiced.any()]


def compute_median_f0(clip):
    return np.median(clip.reference.f0[clip.reference.voiced])


def compose_melody(notes, rng):
    """Join one instrument's `notes`, cut to 0.15 to 1 s and mostly a few semitones apart, with some rests."""
    frame_count = MELODY_SECONDS * SAMPLE_RATE // HOP_LENGTH
    samples, f0 = np.zeros(frame_count * HOP_LENGTH, np.float32), np.zeros(frame_count)
    semitones = 12 * np.log2([compute_median_f0(note) for note in notes])
    index, start = rng.integers(len(notes)), 20
    while start < frame_count - 15:
        note = notes[index]
        length = min(int(15 * (100 / 15) ** rng.random()), len(note.samples) // HOP_LENGTH, frame_count - start)
        segment = note.samples[: length * HOP_LENGTH]
        release = np.minimum(1, np.arange(len(segment))[::-1] / (2 * HOP_LENGTH))
        samples[start * HOP_LENGTH :][: len(segment)] = segment * release / note.samples.std() * rng.uniform(0.7, 1.4)
        f0[start : start + length] = note.reference.f0[:length]
        f0[start + length - 1 : start + length + 1] = np.nan  # the end of the release
        start += length + (rng.integers(5, 40) if rng.random() < 0.3 else 0)
        weights = np.exp(-abs(semitones - semitones[index]) / 5) * (np.arange(len(notes)) != index)
        index = rng.choice(len(notes), p=weights / weights.sum())
    return Clip(samples, Track(np.arange(frame_count) * HOP_LENGTH / SAMPLE_RATE, f0), notes[0].speaker)


def compose_melodies(manifest):
    """MELODY_COUNT melodies, from each of the manifest's instruments in turn."""
    notes_by_instrument = {}
    for note in read_clips(manifest):
        is_one_note = len(note.samples) < 3 * SAMPLE_RATE
        if is_one_note and INSTRUMENT_RANGE[0] * 1.03 < compute_median_f0(note) < INSTRUMENT_RANGE[1] / 1.03:
            notes_by_instrument.setdefault(note.speaker, []).append(note)
    instruments, rng = list(notes_by_instrument.values()), np.random.default_rng(0)
    return [compose_melody(instruments[index % len(instruments)], rng) for index in range(MELODY_COUNT)]


def load_corpora(corpus_directory, data_directory, split):
    """The corpora of the "dev" or the "test" `split`, by name."""
    if split == "test":
        corpora = {
            "fda": Corpus("speech", SPEECH_RANGE, read_clips(corpus_directory / "fda-test.csv")),
            "vocadito": Corpus("singing", SINGING_RANGE, read_clips(corpus_directory / "vocadito-test.csv"), 5),
        }
    else:
        corpora = {
            "mocha": Corpus("speech", SPEECH_RANGE, read_clips(corpus_directory / "mocha-dev.csv")),
            "speakers": Corpus("speech", SPEECH_RANGE, read_clips(data_directory / "speech-dev.csv")[::5]),
        }
    corpora["singers"] = Corpus("singing", SINGING_RANGE, read_clips(data_directory / f"singing-{split}.csv"))
    melodies = compose_melodies(data_directory / f"instruments-{split}.csv")
    corpora["melodies"] = Corpus("instruments", INSTRUMENT_RANGE, melodies)
    return corpora
