"""RTTM against its published field order, and TextGrids against Praat."""

from pathlib import Path

import numpy as np
import parselmouth
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parselmouth.praat import call

import gmpitch
from gmpitch.formats.turns import parse_rttm, read_turns
from gmpitch.pitch.speakers.turns import Turn, find_overlaps, flag_turn_frames, list_speakers
from gmpitch.pitch.track import Track

RECORD = "SPEAKER meeting 1 0.50 1.25 <NA> <NA> ann <NA> <NA>"


def create_track():
    """Ann speaks from 0.1 to 2 s with a short gap, Bob from 1.5 to 3 s; Ann has a stray frame at 3.5 s."""
    f0 = np.zeros((400, 2))
    f0[10:100, 0] = f0[130:200, 0] = f0[350, 0] = 200
    f0[150:300, 1] = 100
    return Track(np.arange(400) / 100, f0, speakers=("ann lee", "bob"))


def save_textgrid(tiers):
    grid = call("Create TextGrid", 0, 10, " ".join(f"tier{index}" for index in range(len(tiers))), "")
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        call(grid, "Set tier name", number, name)
        for start, end, label in intervals:
            call(grid, "Insert boundary", number, start)
            call(grid, "Insert boundary", number, end)
            call(grid, "Set interval text", number, call(grid, "Get interval at time", number, start), label)
    grid.save("turns.TextGrid")
    return "turns.TextGrid"


def test_rttm_has_a_record_for_each_turn():
    gmpitch.write_track(create_track(), "my meeting.rttm")
    assert Path("my meeting.rttm").read_text().splitlines() == [
        "SPEAKER my_meeting 1 0.095 1.900 <NA> <NA> ann_lee <NA> <NA>",
        "SPEAKER my_meeting 1 1.495 1.500 <NA> <NA> bob <NA> <NA>",
    ]


def test_praat_reads_the_tiers_of_turns_and_overlaps():
    gmpitch.write_track(create_track(), "out.TextGrid")
    grid = parselmouth.read("out.TextGrid")
    assert [call(grid, "Get tier name", number) for number in (1, 2, 3)] == ["ann lee", "bob", "overlap"]
    assert call(grid, "Get label of interval", 3, 2) == "overlap"
    assert [call(grid, f"Get {edge} time of interval", 3, 2) for edge in ("start", "end")] == pytest.approx(
        [1.495, 1.995]
    )
    assert list_speakers(read_turns("out.TextGrid")) == ["ann lee", "bob"]


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff;; comment\r\n\r\n{RECORD}\r\n",
        RECORD.replace(" ", "\t"),
        f"SPKR-INFO meeting 1 <NA> <NA> <NA> unknown ann <NA>\n{RECORD.removesuffix(' <NA>')}",
        f"{RECORD.replace('meeting', 'other').replace('ann', 'cy')}\n{RECORD}",
    ],
)
def test_rttm_variants_give_the_same_turns(text):
    Path("a.rttm").write_bytes(text.encode())
    assert read_turns("a.rttm", "meeting") == [Turn(0.5, 1.75, "ann")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no speaker turns"),
        (RECORD.replace("0.50", "0,50"), "line 1: found the start '0,50'"),
        ("\n" + RECORD.replace("1.25", "-1"), "line 2: found the duration"),
        (RECORD.replace("1.25", "nan"), "duration"),
        (RECORD.replace("ann", "ann lee"), "no spaces"),
        (RECORD.replace("meeting", "my meeting").removesuffix(" <NA>"), "<NA> in field 8"),
        (RECORD[:30], "RTTM record"),
        (RECORD.replace("meeting", "a") + "\n" + RECORD.replace("meeting", "b"), "recordings a, b; .*'meeting'"),
    ],
)
def test_invalid_rttm_is_refused_with_its_cause(text, message):
    Path("a.rttm").write_text(text)
    with pytest.raises(gmpitch.Error, match=f"^a.rttm: .*{message}"):
        read_turns("a.rttm", "meeting")


@given(st.lists(st.tuples(st.integers(0, 9), st.text(max_size=6) | st.floats().map(repr)), max_size=3))
def test_mutated_rttm_gives_valid_turns_or_a_refusal(mutations):
    fields = RECORD.split()
    for index, text in mutations:
        fields[index] = text
    try:
        recordings = parse_rttm(" ".join(fields))
    except gmpitch.Error as error:
        assert str(error).startswith("line ")
    else:
        assert all(0 <= turn.start <= turn.end < np.inf for turns in recordings.values() for turn in turns)


@pytest.mark.parametrize(
    "tiers",
    [
        {"bob": [(3, 4, "hello")], "ann": [(1, 2, "hi there")]},
        {"speaker": [(1, 2, "ann"), (3, 4, "bob ")]},
        {"ann - words": [(1, 2, "a")], "ann - phones": [(1, 2, "AH")], "bob - words": [(3, 4, "oh")]},
    ],
)
def test_textgrid_layouts_give_the_same_turns(tiers):
    assert set(read_turns(save_textgrid(tiers))) == {Turn(1, 2, "ann"), Turn(3, 4, "bob")}


def test_words_and_phones_are_not_taken_for_two_speakers():
    with pytest.raises(gmpitch.Error, match="'words' and 'phones' are labelled at the same times"):
        read_turns(save_textgrid({"words": [(1, 2, "a")], "phones": [(1, 2, "AH")]}))


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 8)), max_size=6))
def test_overlaps_are_the_times_with_several_turns(spans):
    turns = [Turn(start, start + length, str(index)) for index, (start, length) in enumerate(spans)]
    times = np.arange(30) + 0.5
    expected = flag_turn_frames(turns, list_speakers(turns), times).sum(axis=1) > 1
    assert [any(start < time < end for start, end in find_overlaps(turns)) for time in times] == expected.tolist()
