"""Two talkers in real and simulated conversations: speaker confusion, overlaps and E_total, beside Resemblyzer.

    python benchmarks/conversations.py CORPUS/conversations-dev.csv runs/data/{strangers,speech,rooms}-test.csv

The baseline needs `pip install resemblyzer scikit-learn`.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from conversation_sets import (
    ENROLMENT_SECONDS,
    FRAME_RATE,
    HOP_LENGTH,
    RATE,
    load_real_conversations,
    simulate_conversations,
)
from report import print_table
from resemblyzer_baseline import track_with_resemblyzer

import gmpitch
from gmpitch.pitch.metrics import get_correct_frame_mask, score_two_talkers
from gmpitch.pitch.speakers.turns import find_turns, flag_turn_frames
from gmpitch.pitch.track import Track

CONFIDENCE_BINS = (0, 0.6, 0.85, 0.95, 1.001)


def count_confused_frames(f0, is_speaking):
    """Of the voiced frames in which one person speaks, count those without a pitch in that person's column, and all."""
    is_scored = (is_speaking.sum(axis=1) == 1) & f0.any(axis=1)
    return np.sum(f0[is_scored][is_speaking[is_scored]] == 0), is_scored.sum()


def order_columns(f0, is_speaking):
    """Return the column indices under which `f0` confuses the fewest frames."""
    return min([0, 1], [1, 0], key=lambda order: count_confused_frames(f0[:, order], is_speaking)[0])


def flag_overlaps(f0):
    times = np.arange(len(f0)) / FRAME_RATE
    return flag_turn_frames(find_turns(Track(times, f0), "12"), "12", times).all(axis=1)


def score_conversations(estimates, conversations, *, is_ordered=False):
    """Return confusion, overlap recall and precision, and E_total, in percent. Counts are pooled over recordings."""
    estimates = [f0[: len(conversation.is_speaking)] for f0, conversation in zip(estimates, conversations, strict=True)]
    counts = [
        count_confused_frames(
            f0 if is_ordered else f0[:, order_columns(f0, conversation.is_speaking)], conversation.is_speaking
        )
        for f0, conversation in zip(estimates, conversations, strict=True)
    ]
    confused_count, scored_count = np.sum(counts, axis=0)
    detected = np.concatenate([flag_overlaps(f0) for f0 in estimates])
    expected = np.concatenate([conversation.is_speaking.all(axis=1) for conversation in conversations])
    references = [conversation.f0 for conversation in conversations]
    return [
        100 * confused_count / scored_count,
        100 * detected[expected].mean() if expected.any() else None,
        100 * expected[detected].mean() if detected.any() else None,
        None if references[0] is None else score_two_talkers(estimates, references)["E_total"],
    ]


def drop_first_frames(conversation, count):
    samples, is_speaking = conversation.samples[count * HOP_LENGTH :], conversation.is_speaking[count:]
    return conversation._replace(samples=samples, is_speaking=is_speaking)


def load_sets(real_manifest, stranger_manifest, speech_manifest, room_manifest, count):
    real = load_real_conversations(real_manifest)
    meetings = [conversation for conversation in real if not conversation.name.startswith("call")]
    return {
        "meetings": meetings,
        "meetings, 8 starts": [drop_first_frames(meeting, start) for meeting in meetings for start in range(8)],
        "calls": [conversation for conversation in real if conversation.name.startswith("call")],
        "same sex, in a room": simulate_conversations(stranger_manifest, room_manifest, count),
        "same sex, moving": simulate_conversations(stranger_manifest, room_manifest, count, is_moving=True),
        "same sex, with enrolments": simulate_conversations(speech_manifest, room_manifest, count, ENROLMENT_SECONDS),
    }


def track_live(model, samples, enrolments):
    live = model.live(RATE, enrol=enrolments)
    pieces = [live.push(samples[start : start + RATE]) for start in range(0, len(samples), RATE)]
    return np.concatenate([piece.f0 for piece in [*pieces, live.finish()]])


def print_calibration(tracks, conversations):
    """For the voiced estimates in each range of confidence: how many have the right talker and pitch."""
    confidences, outcomes = [], []
    for track, conversation in zip(tracks, conversations, strict=True):
        track = track[: len(conversation.f0)]
        reference = conversation.f0[:, order_columns(track.f0, conversation.is_speaking)]
        is_scored = track.voiced & ~np.isnan(reference)
        confidences.append(track.confidence[is_scored])
        outcomes.append(get_correct_frame_mask(track.f0, reference)[is_scored])
    confidence, is_correct = np.concatenate(confidences), np.concatenate(outcomes)
    bins = np.digitize(confidence, CONFIDENCE_BINS)
    rows = [
        [100 * values.mean() for values in (confidence[bins == index], is_correct[bins == index], bins == index)]
        for index in np.unique(bins)
    ]
    print_table(["Mean confidence", "right talker and pitch", "share of voiced frames"], rows)


def print_bleed(model, conversations):
    """Each talker's microphone gets the other talker later and quieter. The second is 12 dB less sensitive."""
    rows = []
    for bleed in (-6, -15):
        estimates = []
        for talkers in (conversation.talkers for conversation in conversations):
            channels = talkers + np.roll(talkers[::-1], HOP_LENGTH // 4, axis=1) * 10 ** (bleed / 20)
            estimates.append(model.track(channels.T * [1, 0.25], RATE, channel="each").f0)
        rows.append([f"{bleed} dB", *score_conversations(estimates, conversations, is_ordered=True)])
    print_table(["Bleed", "confusion", "overlap recall", "overlap precision", "E_total"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("conversations", type=Path, help="a manifest with the columns audio and turns")
    parser.add_argument("strangers", type=Path, help="a manifest of held-out speakers, with references")
    parser.add_argument("speech", type=Path, help="the same, with enough speech of each to enrol from")
    parser.add_argument("rooms", type=Path, help="a manifest of held-out impulse responses")
    parser.add_argument("--model", default="two-voices")
    parser.add_argument("--count", type=int, default=24, help="simulated conversations")
    parser.add_argument("--no-baseline", action="store_true")
    arguments = parser.parse_args()
    model, rows = gmpitch.load(arguments.model), []
    sets = load_sets(arguments.conversations, arguments.strangers, arguments.speech, arguments.rooms, arguments.count)
    for name, conversations in sets.items():
        tracks = [model.track(conversation.samples, RATE, confidence=True) for conversation in conversations]
        rows.append([name, model.name, *score_conversations([track.f0 for track in tracks], conversations)])
        if not arguments.no_baseline:
            estimates = [track_with_resemblyzer(conversation.samples) for conversation in conversations]
            rows.append([name, "Resemblyzer, 2-means", *score_conversations(estimates, conversations)])
    enrolled_systems = {
        f"{model.name}, enrolled": lambda samples, enrolments: model.track(samples, RATE, enrol=enrolments).f0,
        f"{model.name}, enrolled, live": partial(track_live, model),
    }
    if not arguments.no_baseline:
        enrolled_systems["Resemblyzer, enrolled"] = track_with_resemblyzer
    for system, track_enrolled in enrolled_systems.items():
        estimates = [track_enrolled(conversation.samples, conversation.enrolments) for conversation in conversations]
        rows.append([name, system, *score_conversations(estimates, conversations, is_ordered=True)])
    print_table(["Recordings", "System", "confusion", "overlap recall", "overlap precision", "E_total"], rows)
    print_calibration(tracks, conversations)
    print_bleed(model, conversations[:8])


if __name__ == "__main__":
    main()
