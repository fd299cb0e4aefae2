"""Two talkers with no enrolment, in dry mixtures: one pair with laryngograph references, and same-sex pairs.

python benchmarks/strangers.py CORPUS/fda-test.csv runs/data/strangers-test.csv --long CORPUS/talkers-train.csv
"""

import argparse
from pathlib import Path

import numpy as np
from conversation_sets import (
    FRAME_RATE,
    HOP_LENGTH,
    RATE,
    alternate_turns,
    concatenate_speech,
    draw_same_sex_pairs,
    load_utterances,
    read_rows,
    read_samples,
)
from peers import track_with_swiftf0
from report import print_table

import gmpitch
from gmpitch.pitch.metrics import COUNT_ERRORS, score_two_talkers


def overlay_utterances(*utterances):
    """Return the samples (2, samples) and pitches (frames, 2) of one or two utterances that start together."""
    frame_count = max(len(utterance.f0) for utterance in utterances)
    samples, f0 = np.zeros((2, frame_count * HOP_LENGTH)), np.zeros((frame_count, 2))
    for index, utterance in enumerate(utterances):
        samples[index, : len(utterance.samples)], f0[: len(utterance.f0), index] = utterance
    return samples, f0


def create_sets(pair_manifest, stranger_manifest):
    """Return lists of (unmixed samples, pitches), by name."""
    rng, (first, second) = np.random.default_rng(0), load_utterances(pair_manifest).values()
    strangers = load_utterances(stranger_manifest)
    same_sex = [[strangers[name] for name in names] for names in draw_same_sex_pairs(strangers, 80, rng)]
    shuffled = [second[index] for index in rng.permutation(len(second))]
    return {
        "pair": list(map(overlay_utterances, first, shuffled)),
        "same sex": [
            overlay_utterances(*(utterances[rng.integers(len(utterances))] for utterances in pair)) for pair in same_sex
        ],
        "pair, in conversation": [alternate_turns(first, second, rng, (-1, 1))[:2]],
        "same sex, in conversation": [alternate_turns(*pair, rng, (-1, 1))[:2] for pair in same_sex[:25]],
        "one talker, a sentence": list(map(overlay_utterances, first[::2] + second[::2])),
        "one talker, at length": [
            overlay_utterances(concatenate_speech(utterances)) for utterances in (first, second, *strangers.values())
        ],
    }


def track_mixtures(model, mixtures, ratio_db=0.0, snr_db=np.inf):
    rng, estimates = np.random.default_rng(0), []
    for (first, second), _ in mixtures:
        samples = first + second * 10 ** (-ratio_db / 20)
        samples = samples + rng.standard_normal(len(samples)) * samples.std() * 10 ** (-snr_db / 20)
        estimates.append(model.track(samples, RATE).f0[:-1])
    return estimates


def track_unmixed(mixtures):
    def track_talker(samples):
        track = track_with_swiftf0((0.9 * samples / abs(samples).max()).astype(np.float32), RATE)
        return track.at(np.arange(len(samples) // HOP_LENGTH) / FRAME_RATE)

    return [np.column_stack(list(map(track_talker, talkers))) for talkers, _ in mixtures]


def score_estimates(estimates, mixtures):
    parts = score_two_talkers(estimates, [f0 for _, f0 in mixtures])
    count_error = sum(parts[name] for name in COUNT_ERRORS)
    return [parts["E_total"], count_error, parts["E_Perm"], parts["E_Gross"], parts["E_Fine"]]


def print_long_monologues(model, manifest):
    """For up to ten minutes of each speaker, the percentage of the voiced frames in the fuller column."""
    rows, shares = read_rows(manifest), {}
    for speaker in dict.fromkeys(row["speaker"] for row in rows):
        pieces = [read_samples(manifest.parent / row["audio"]) for row in rows if row["speaker"] == speaker]
        is_voiced = model.track(np.concatenate(pieces)[: 600 * RATE], RATE).voiced
        shares[speaker] = 100 * is_voiced.sum(axis=0).max() / is_voiced.sum()
    print_table(["One talker for ten minutes", *shares], [["percent in one column", *shares.values()]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pair", type=Path, help="a manifest of two speakers")
    parser.add_argument("strangers", type=Path, help="a manifest of many")
    parser.add_argument("--long", type=Path, help="a manifest with ten minutes of each speaker")
    parser.add_argument("--model", default="two-voices")
    arguments = parser.parse_args()
    model, rows = gmpitch.load(arguments.model), []
    for name, mixtures in create_sets(arguments.pair, arguments.strangers).items():
        estimates = {name: track_mixtures(model, mixtures)}
        if name == "pair":
            estimates[f"{name}, SwiftF0 unmixed"] = track_unmixed(mixtures)
        if name in ("pair", "same sex"):
            estimates[f"{name}, 6 dB apart"] = track_mixtures(model, mixtures, ratio_db=-6)
            estimates[f"{name}, white noise at 15 dB"] = track_mixtures(model, mixtures, snr_db=15)
        rows += [[label, *score_estimates(system_estimates, mixtures)] for label, system_estimates in estimates.items()]
    print_table(["Talkers", "E_total", "wrong number", "E_Perm", "E_Gross", "E_Fine"], rows)
    if arguments.long:
        print_long_monologues(model, arguments.long)


if __name__ == "__main__":
    main()
