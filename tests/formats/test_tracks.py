"""The table of track formats: round trips, names, and the files that hold a track."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gmpitch
from gmpitch.formats.tracks import TRACK_FORMATS, TRACK_SUFFIXES, check_format, resolve_track_format, serialise_track

TRACK = gmpitch.Track(np.arange(10) / 100, np.array([0, 100, 101.5, 103, 0, 0, 0, 200, 202, 0]))
PAIR = gmpitch.Track(TRACK.times, np.column_stack([TRACK.f0, TRACK.f0[::-1]]))
READABLE_FORMATS = ["mirex", *(name for name, track_format in TRACK_FORMATS.items() if track_format.is_reference)]


@pytest.mark.parametrize("name", READABLE_FORMATS)
def test_each_format_round_trips(name):
    path = f"a{TRACK_SUFFIXES[name]}"
    gmpitch.write_track(TRACK, path, name)
    track = gmpitch.read_track(path, hop=0.01)
    np.testing.assert_allclose([track.times, track.f0], [TRACK.times, TRACK.f0], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "path", "expected"),
    [(None, None, "csv"), (None, "a.PITCH", "pitch"), (None, "a.tsv", "mirex"), ("Praat", "a.csv", "pitchtier")],
)
def test_name_takes_precedence_over_extension(name, path, expected):
    assert resolve_track_format(name, path) == expected


def test_unknown_extension_is_refused():
    with pytest.raises(gmpitch.Error, match="unknown track format 'xlsx'"):
        gmpitch.write_track(TRACK, "a.xlsx")


def test_format_that_would_lose_data_is_refused():
    with pytest.raises(gmpitch.Error, match="npy cannot store confidence"):
        check_format("npy", confidence=True)
    with pytest.raises(gmpitch.Error, match="a file for each of the 2 talkers"):
        serialise_track(PAIR, "pitchtier")


@pytest.mark.parametrize("path", ["a.csv", "a.txt", "a.esps", "a.Pitch"])
def test_filled_track_keeps_voicing_in_the_same_file(path):
    gmpitch.write_track(TRACK.filled(), path)
    assert gmpitch.read_track(path, hop=0.01).f0.tolist() == TRACK.f0.tolist()


def test_filled_array_keeps_voicing_in_a_second_file():
    gmpitch.write_track(TRACK.filled(), "a.npy")
    gmpitch.write_track(TRACK.filled(), "a.lf0", "lf0-float64")
    assert np.load("a.voiced.npy").tolist() == np.fromfile("a.voiced.f0", "<f8").tolist() == (TRACK.f0 > 0).tolist()


@pytest.mark.parametrize(
    ("speakers", "labels"), [((), ["1", "2"]), (("ann", "../bob"), ["ann", "_bob"]), (("Al", "al"), ["1", "2"])]
)
def test_one_talker_format_writes_a_file_for_each_talker(speakers, labels):
    gmpitch.write_track(replace(PAIR, speakers=speakers), "out/a.PitchTier")
    assert len(list(Path("out").iterdir())) == 2
    for label, f0 in zip(labels, PAIR.f0.T, strict=True):
        assert gmpitch.read_track(f"out/a.{label}.PitchTier").f0.tolist() == f0.tolist()


def test_format_without_times_requires_hop():
    gmpitch.write_track(TRACK, "a.f0")
    assert gmpitch.read_track("a.f0", hop=0.005, offset=0.02).times[:2].tolist() == [0.02, 0.025]
    with pytest.raises(gmpitch.Error, match=r"a\.f0: this format has no times"):
        gmpitch.read_track("a.f0")


def test_talker_label_precedes_a_two_part_suffix():
    gmpitch.write_track(PAIR, "take.2.notes.csv")
    assert sorted(map(str, Path().glob("take*"))) == ["take.2.1.notes.csv", "take.2.2.notes.csv"]
