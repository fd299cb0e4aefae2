"""Tracks as text, as programs and spreadsheets save them."""

from pathlib import Path

import mir_eval
import numpy as np
import pytest

import gmpitch


def read_text_track(text, path="a.csv"):
    Path(path).write_bytes(text.encode())
    return gmpitch.read_track(path, hop=0.01)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffTime,F0\r\n0.00,0\r\n0.01,100.5\r\n\r\n0.02,nan\r\n",
        "Speaker 3, take 2\n\ntime;f0\n0,00;0\n0,01;100,5\n;\n0,02;NA\n",
        "0.00\t-90\n0.01\t100.5\n0.02\tnan\n",
        'f0 (Hz),note,time (s)\n0,"a, b",0\n100.5,,0.01\n,,0.02\n',
        "Time_s   F0_Hz\n0.000000   --undefined--\n0.010000   100.500000\n0.020000   nan\n",
        "time f0\n0 0\n0.01 100.5\n0.02 nan\n",
        "Time (s)  Pitch (Hz)\n0 0\n0.01 100.5\n0.02 nan\n",
        "0,0,0.1\n0.01,100.5,0.9\n0.02,nan,0.5\n",
        '"0"\t"0"\n# a comment\n"0.01"\t"100.5"\n"0.02"\t"nan"\n',
        "0,90,0\n0.01,100.5,1\n0.02,nan,0\n",
        "90 0 5.1 0.2\n100.5 1 800.3 0.9\nnan 1 0 0\n",
    ],
)
def test_layouts_give_the_same_track(text):
    track = read_text_track(text)
    np.testing.assert_array_equal([track.times, track.f0], [[0, 0.01, 0.02], [0, 100.5, np.nan]])


@pytest.mark.parametrize("header", ["", "time,f0,confidence\n"])
def test_third_column_of_probabilities_is_confidence(header):
    assert read_text_track(header + "0,100,0.25\n0.01,0,1\n").confidence.tolist() == [0.25, 1]


def test_third_column_of_pitches_is_a_second_talker():
    assert read_text_track("0,100,0\n0.01,0,210\n").f0.tolist() == [[100, 0], [0, 210]]


def test_esps_text_with_sptk_extension_is_read_as_text():
    assert read_text_track("0 0 5.1 0.2\n100.5 1 800.3 0.9\n", "a.f0").f0.tolist() == [0, 100.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,f0\n0,00,100,5\n", "line 2: found 4 cells"),
        ("time,f0\n0,1\n0.01,high\n", "line 3, column 'f0': found 'high'"),
        ("time,f0\n0.01,1\n0,1\n", "expected increasing times"),
        ("0 0\n#DIV/0! 100\n", "line 2.*#DIV/0!"),
        ("time,f0\n", "found no rows"),
        ("0 0\n0.01\n0.02 100\n", "line 2: found 1 values"),
        ("0,100,1,0.9\n0.01,110,1,0.8\n", "found 3 columns of pitch"),
    ],
)
def test_ambiguous_or_damaged_text_is_refused(text, message):
    with pytest.raises(gmpitch.Error, match=f"a.csv.*{message}"):
        read_text_track(text)


def test_mir_eval_scores_two_talkers_as_ragged_rows():
    gmpitch.write_track(
        gmpitch.Track(np.arange(4) / 100, np.array([[0, 0], [100, 0], [100, 200], [0, 200.0]])), "a.txt"
    )
    times, pitches = mir_eval.io.load_ragged_time_series("a.txt")
    assert [row.tolist() for row in pitches] == [[], [100], [100, 200], [200]]
    assert mir_eval.multipitch.evaluate(times, pitches, times, pitches)["Accuracy"] == 1
    assert gmpitch.read_track("a.txt").f0.tolist() == [[0, 0], [100, 0], [100, 200], [200, 0]]
