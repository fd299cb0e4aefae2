"""Note segmentation: train the `notes` model, and compare its note F1 with SwiftF0's.

    python benchmarks/notes.py train DATA -o models/notes.safetensors
    python benchmarks/notes.py score DATA [--split dev] [--model FILE]

DATA is the directory that prepare.py writes. Its splits share no instrument family and no piece of music.
"""

import argparse
import re
from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import note_scenes
import numpy as np
import soxr
from note_scenes import RATE
from report import print_table

import gmpitch
from gmpitch.formats.manifests import read_recordings
from gmpitch.pitch.scales import convert_hz_to_midi, convert_midi_to_hz

SPLITS = ("train", "dev", "test")
CASES = list(product(("songs", "instruments"), ("clean", "accompanied")))
SNR_RANGE_DB = (0, 20)
SWIFT_HOLDS_MS = (50, 80, 120)  # SwiftF0's only option; 80 is its default.


def read_samples(recording):
    samples, rate = recording.read_samples()
    return soxr.resample(samples, rate, RATE)


@cache
def load_sources(directory, split):
    """Return each instrument's recordings by MIDI number, and the pieces of accompaniment."""
    instruments = defaultdict(dict)
    for recording in read_recordings(directory / f"instruments-{split}.csv"):
        if match := re.search(r"_m(\d+)", recording.audio.name):
            instruments[recording.speaker][int(match[1])] = read_samples(recording)
    return list(instruments.values()), list(map(read_samples, read_recordings(directory / f"music-{split}.csv")))


@cache
def load_sung_tones(directory):
    """Return the training singers' steady tones of at least 1.5 s, in sets by MIDI number like an instrument's."""
    singers = defaultdict(dict)
    for recording in read_recordings(directory / "singing-train.csv"):
        track, samples = gmpitch.read_track(recording.references[0]), read_samples(recording)
        edges = np.flatnonzero(np.diff(track.f0 != 0, prepend=False, append=False))
        for first, stop in edges.reshape(-1, 2):
            tone = track[first:stop]
            midi = convert_hz_to_midi(tone.f0[tone.voiced])
            if len(midi) * tone.hop >= 1.5 and np.ptp(np.quantile(midi, [0.02, 0.98])) < 2:
                start, end = (tone.times[[0, -1]] * RATE).astype(int)
                singers[recording.speaker][float(np.median(midi))] = samples[start:end]
    return [tones for tones in singers.values() if max(tones) - min(tones) > 6]


def generate_example(directory, split, index, use_sung_tones=False):
    """Return a melody of the case `CASES[index % 4]`. Only training examples have rooms and audible noise."""
    rng = np.random.default_rng([SPLITS.index(split), index])
    (material, condition), (instruments, pieces) = CASES[index % len(CASES)], load_sources(directory, split)
    if use_sung_tones:
        material, instruments = "instruments", load_sung_tones(directory)
    if material == "songs":
        melody = note_scenes.generate_song(rng)
    else:
        melody = note_scenes.generate_instrument_melody(rng, instruments[rng.integers(len(instruments))])
    if split == "train" and rng.random() < 0.2:
        melody = note_scenes.add_reverberation(rng, melody)
    if condition == "accompanied":
        melody = note_scenes.add_background(rng, melody, pieces[rng.integers(len(pieces))], rng.uniform(*SNR_RANGE_DB))
    noise_snr = rng.uniform(15, 120) if split == "train" else 60
    melody = note_scenes.add_background(rng, melody, rng.standard_normal(len(melody.samples)), noise_snr)
    return melody._replace(samples=(0.5 * melody.samples / abs(melody.samples).max()).astype(np.float32))


def label_examples(directory, split, count, tracker, sung_tone_count=0):
    """Return training sequences. Some have no level, like a track from a file, and some are a song's exact F0."""
    sequences = []
    for index in range(count + sung_tone_count):
        melody = generate_example(directory, split, index, use_sung_tones=index >= count)
        notes, track = [gmpitch.Note(*row) for row in melody.notes], tracker.track(melody.samples, RATE)
        sequences.append(gmpitch.label_notes(track, notes))
        if index % 9 == 0:
            sequences.append(gmpitch.label_notes(replace(track, level=None), notes))
        if index % 20 == 0 and melody.f0 is not None:
            exact_track = gmpitch.Track(np.arange(len(melody.f0)) / note_scenes.CONTROL_RATE, melody.f0)
            sequences.append(gmpitch.label_notes(exact_track, notes))
    return sequences


def train_model(arguments):
    tracker = gmpitch.load(arguments.tracker)
    train = label_examples(arguments.data, "train", arguments.count, tracker, arguments.count // 8)
    dev = label_examples(arguments.data, "dev", 40, tracker)
    gmpitch.learn("notes", train, dev=dev).save(arguments.output)


def count_matches(truth, estimates):
    """Return the numbers of matched, true and estimated notes. A match is within 50 ms and 50 cents."""
    from mir_eval.transcription import match_notes

    estimates = np.reshape(estimates, (-1, 3))
    arguments = (truth[:, :2], convert_midi_to_hz(truth[:, 2]), estimates[:, :2], estimates[:, 2])
    return np.array([len(match_notes(*arguments, offset_ratio=None)), len(truth), len(estimates)])


def score_models(arguments):
    import swift_f0

    tracker, model, swift = gmpitch.load(arguments.tracker), gmpitch.load(arguments.model), swift_f0.SwiftF0(threads=1)
    counts = defaultdict(lambda: np.zeros((len(CASES), 3)))
    for index in range(arguments.count):
        melody = generate_example(arguments.data, arguments.split, index)
        notes = tracker.track(melody.samples, RATE).segment_notes(model=model)
        estimates = {"gmpitch": [(note.start, note.end, note.f0) for note in notes]}
        result = swift.detect(melody.samples, RATE)
        for hold in SWIFT_HOLDS_MS:
            notes = swift_f0.segment_notes(result, pitch_hold_ms=hold)
            estimates[f"SwiftF0, hold {hold} ms"] = [(note.start, note.end, note.pitch_hz) for note in notes]
        for name, rows in estimates.items():
            counts[name][index % len(CASES)] += count_matches(melody.notes, rows)
    scores = {name: 200 * totals[:, 0] / totals[:, 1:].sum(axis=1) for name, totals in counts.items()}
    scores = {name: np.append(f1, f1.mean()) for name, f1 in scores.items()}
    best_peer = np.max([f1 for name, f1 in scores.items() if name != "gmpitch"], axis=0)
    scores["Errors, as a ratio to SwiftF0's best"] = (100 - scores["gmpitch"]) / (100 - best_peer)
    print_table(
        ["Note F1", *map(", ".join, CASES), "mean"], [[name, *values.tolist()] for name, values in scores.items()]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    train, score = commands.add_parser("train"), commands.add_parser("score")
    for command, run, count in ((train, train_model, 1600), (score, score_models, 200)):
        command.add_argument("data", type=Path)
        command.add_argument("--tracker", default="voice")
        command.add_argument("--count", type=int, default=count, help="the number of 10 s melodies")
        command.set_defaults(run=run)
    train.add_argument("-o", "--output", required=True)
    score.add_argument("--split", choices=SPLITS[1:], default="test")
    score.add_argument("--model", default="notes")
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
