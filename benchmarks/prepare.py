"""Split the corpus, model-label what has no reference, and write the manifests for training and benchmarks.

    python benchmarks/prepare.py CORPUS runs/data

Each of these is written as NAME-train.csv, NAME-dev.csv and NAME-test.csv, which share no speaker, singer, family of
instruments, piece, kind of sound or room: speech, singing, instruments, music, ambience, rooms. `voices-train.csv` and
`voices-dev.csv` join the first three with the laryngograph speakers; their `kind` column tells them apart.
"""

import argparse
import csv
import re
from pathlib import Path
from typing import NamedTuple

from model_labels import FMAX, FMIN, label_note, label_voice
from peers import track_with_praat, track_with_swiftf0

from gmpitch.formats.manifests import read_recordings
from gmpitch.formats.tracks import read_track, write_track
from gmpitch.pitch.training.reference_labels import compute_consensus_track, track_with_rapt
from gmpitch.runtime.parallel import map_parallel

SPLITS = ("train", "dev", "test")
UNSEEN_NOISES = ("chainsaw", "fire", "train", "sea")
HELD_OUT_GROUPS = {
    "singing": {
        "dev": {"vocalset_f1", "vocalset_m1", "vocalset_m5", "sms_soprano"},
        "test": {"vocalset_f3", "vocalset_m3", "vocalset_f7", "vocalset_m8", "sms_female", "sms_vignesh"},
    },
    "instruments": {
        "dev": {"erhu", "tuba", "harp"},
        "test": {"saxophone", "cello", "cello-section", "horn", "bass-electric"},
    },
    "ambience": {
        "dev": {"washing_machine", "crickets", "hen", "keyboard_typing", "pouring_water", "clock_alarm"},
        "test": {"chainsaw", "crackling_fire", "train", "sea_waves", "church_bells", "frog", "footsteps", "crow"},
    },
    "rooms": {
        "dev": {"office", "kitchen", "arroyo-house", "gold-coffee-shop", "phoenix-convention-center"},
        "test": {"meeting", "corridor", "ranch-house", "ballrooms", "tall-coffee-shop", "drumheller-s-little-church"},
    },
}


class Row(NamedTuple):
    """A manifest's row. `speaker` is the group that a split keeps whole."""

    audio: Path
    reference: Path | str = ""
    speaker: str = ""
    kind: str = ""


def read_rows(corpus, name, kind="", group_column="speaker"):
    with open(corpus / f"{name}.csv", newline="") as file:
        return [
            Row(
                corpus / row["audio"],
                corpus / row["reference"] if "reference" in row else "",
                row.get(group_column, ""),
                kind,
            )
            for row in csv.DictReader(file)
        ]


def write_manifest(path, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([Row._fields, *rows])


def split_by_group(rows, held_out):
    """The rows of each split. `held_out` maps "dev" and "test" to their groups."""
    split_of = {group: split for split, groups in held_out.items() for group in groups}
    return {split: [row for row in rows if split_of.get(row.speaker, "train") == split] for split in SPLITS}


def split_periodically(rows, period, key=None):
    """Hold out one group for dev and one for testing, of every `period` in sorted order."""
    groups = sorted({row.speaker for row in rows}, key=key)
    return split_by_group(rows, {"dev": groups[3::period], "test": groups[9::period]})


def parse_midi(path):
    """The nominal MIDI note in a file's name, or None."""
    match = re.search(r"_m(\d{3})", path.stem)
    return int(match[1]) if match else None


def is_in_range(row):
    midi = parse_midi(row.audio)
    return midi is None or FMIN <= 440 * 2 ** ((midi - 69) / 12) <= FMAX


def write_label(row):
    """Write `row.reference`, unless an earlier run did."""
    if row.reference.exists():
        return
    samples, sample_rate = read_recordings(row.audio)[0].read_samples()
    if row.kind == "stranger":  # The two-talker measures' reference: three trackers within 10%.
        track = compute_consensus_track(
            [track_with(samples, sample_rate) for track_with in (track_with_rapt, track_with_praat, track_with_swiftf0)]
        )
    else:
        samples = samples * (0.9 / abs(samples).max())  # SwiftF0 takes a low level for silence.
        if row.kind == "instrument" and (midi := parse_midi(row.audio)):
            track = label_note(samples, sample_rate, midi)
        elif row.kind == "speech":
            track = label_voice(samples, sample_rate, fmax=900, sustained=False)
        else:
            track = label_voice(samples, sample_rate, fmax=FMAX, sustained=True)
    write_track(track, row.reference)


def label_rows(rows, corpus, output_directory):
    """The rows, each with a model-labelled reference below `output_directory`."""
    rows = [
        row._replace(reference=output_directory / row.audio.relative_to(corpus).with_suffix(".csv")) for row in rows
    ]
    list(map_parallel(write_label, rows))
    return rows


def drop_unlabelled(rows):
    """Leave out the recordings in which the trackers agreed on fewer than 10 voiced frames."""
    return [row for row in rows if (read_track(row.reference).f0 > 0).sum() >= 10]


def get_piece_name(path):
    """The name that a piece shares with its variants, such as the themes of one game."""
    return re.sub(r"_theme.*|_\d+$|^[A-Z][a-z]+_", "", path.stem)


def split_speech(corpus, label):
    """The splits of LibriSpeech alone, and those of all the speech without a laryngograph."""
    librispeech = split_periodically(label(read_rows(corpus, "others-train", "speech")), 12, key=int)
    speakers = label(read_rows(corpus, "speakers-train", "speech"))
    parts = [
        split_periodically([row for row in speakers if row.audio.parent == directory], 16)
        for directory in sorted({row.audio.parent for row in speakers})
    ]
    talkers = read_rows(corpus, "talkers-train", "speech")
    enrolled = label(
        [
            row
            for name in ("s1", "1088")
            for row in [talker_row for talker_row in talkers if talker_row.speaker == name][:40]
        ]
    )
    speech = {split: [row for part in (librispeech, *parts) for row in part[split]] for split in SPLITS}
    speech["train"] += enrolled
    return librispeech, speech


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    corpus, output_directory = arguments.corpus.resolve(), arguments.output_directory.resolve()

    def label(rows):
        return drop_unlabelled(label_rows(rows, corpus, output_directory / "labels"))

    notes = list(filter(is_in_range, read_rows(corpus, "instruments-train", "instrument")))
    pieces = [row._replace(speaker=get_piece_name(row.audio)) for row in read_rows(corpus, "music-train")]
    grouped = {
        "instruments": label(notes),
        "singing": label(read_rows(corpus, "singing-train", "singing")),
        "ambience": read_rows(corpus, "ambience-train", group_column="kind"),
        "rooms": read_rows(corpus, "rooms-train", group_column="room"),
    }
    sets = {name: split_by_group(rows, HELD_OUT_GROUPS[name]) for name, rows in grouped.items()}
    sets["music"] = split_periodically(pieces, 10)
    librispeech, sets["speech"] = split_speech(corpus, label)
    manifests = {f"{name}-{split}": rows for name, splits in sets.items() for split, rows in splits.items()}

    laryngograph = {
        name: read_rows(corpus, name, "laryngograph")
        for name in ("arctic-train", "arctic-extra", "arctic-dev", "mocha-dev")
    }
    for split, names in (("train", ("arctic-train", "arctic-extra")), ("dev", ("arctic-dev", "mocha-dev"))):
        rows = manifests[f"laryngograph-{split}"] = [row for name in names for row in laryngograph[name]]
        manifests[f"voices-{split}"] = rows + [
            row for name in ("speech", "singing", "instruments") for row in sets[name][split]
        ]
    manifests["nccf-dev"] = laryngograph["arctic-extra"] + laryngograph["mocha-dev"]
    # Consensus leaves out the edges of voicing, and a mixture loses those of both talkers. So `voice` labels these.
    unlabelled = {split: [row._replace(reference="") for row in rows] for split, rows in sets["speech"].items()}
    manifests["strangers-train"] = (
        laryngograph["arctic-train"][::5] + laryngograph["arctic-extra"] + unlabelled["train"]
    )
    manifests["strangers-dev"] = unlabelled["dev"]
    strangers = [row._replace(kind="stranger") for row in librispeech["test"]]
    manifests["strangers-test"] = label_rows(strangers, corpus, output_directory / "agreed")
    noises = read_rows(corpus, "noise-train")
    manifests["noise-seen"] = [row for row in noises if not row.audio.name.startswith(UNSEEN_NOISES)]
    manifests["noise-unseen"] = [row for row in noises if row.audio.name.startswith(UNSEEN_NOISES)]
    for name, rows in manifests.items():
        write_manifest(output_directory / f"{name}.csv", rows)


if __name__ == "__main__":
    main()
