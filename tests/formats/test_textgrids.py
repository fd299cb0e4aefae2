"""TextGrids, against what Praat reads and writes."""

from pathlib import Path

import parselmouth
import pytest
from praat_oracle import create_textgrid, list_tiers, read_with_praat, save_with_praat

import gmpitch
from gmpitch.formats.textgrids import Interval, TextGrid, Tier, read_textgrid, serialise_textgrid

FORMS = ["text", "short text", "chronological text", "binary"]
HEADER = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0 3 <exists> 1\n'
INTERVAL_TIER = HEADER + '"IntervalTier" "phones" 0 3\n'


def create_example_grid(label):
    tiers = {"my words": [(-0.2, 6.25e-05, label), (0.5, 1.25, "x = 3 ! y\n<z>")], "tones": [(0.3, "H*"), (1.9, label)]}
    return create_textgrid(2, tiers, start=-0.2)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("label", ['say "a"', "é", "ʃ😀"])
def test_each_form_is_read_as_praat_reads_it(form, label):
    path = save_with_praat(create_example_grid(label), "a.TextGrid", form)
    grid = read_textgrid(path)
    assert grid == (-0.2, 2, list_tiers(read_with_praat(path)))
    assert grid.tiers[0].intervals[0] == (-0.2, 6.25e-05, label)


@pytest.mark.parametrize(
    "text",
    [
        INTERVAL_TIER + '2\n0\n1\n"a"\n1\n3\n"no final newline"',
        INTERVAL_TIER + '2 0 1.0000001 "overlaps" 1 3 "b"\n',
        INTERVAL_TIER + '2 0 3 "a" 3 3 "zero length"\n',
        INTERVAL_TIER + '2 1 3 "unsorted" 0 1 "a"\n',
        INTERVAL_TIER + '1 ! 7 "comment"\n1/4 50% " a " 5 6 "beyond the count"\n',
        HEADER + '"TextTier" "tones" 0 3\npoints: size = 1\npoints [1]:\ntime = 1.5\nmark = "L%"\n',
        (INTERVAL_TIER + '1 0 3 "two\nlines"\n').replace("\n", "\r\n"),
        "\ufeff" + INTERVAL_TIER + '1 +0 3. "é"\n',
        'File type = "ooTextFile short"\n"TextGrid"\n0 3 <exists> 1 "IntervalTier" "" 0 3 1 0 3 ""\n',
    ],
)
def test_files_from_other_programs_are_read_as_praat_reads_them(text):
    Path("a.TextGrid").write_bytes(text.encode())
    assert read_textgrid("a.TextGrid").tiers == list_tiers(read_with_praat("a.TextGrid"))


def test_zero_length_interval_does_not_hide_the_next_one():
    Path("a.TextGrid").write_text(INTERVAL_TIER + '3 0 1 "a" 1 1 "" 1 3 "b"')
    assert read_textgrid("a.TextGrid").tiers[0].intervals == [(0, 1, "a"), (1, 1, ""), (1, 3, "b")]


@pytest.mark.parametrize("form", ["text", "short text", "binary"])
@pytest.mark.parametrize("kept_fraction", [0.5, 0.8, 0.97])
def test_truncated_file_is_refused_as_praat_refuses_it(form, kept_fraction):
    path = save_with_praat(create_example_grid("label"), "a.TextGrid", form)
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(parselmouth.PraatError):
        read_with_praat(path)
    with pytest.raises(gmpitch.Error, match=r"^a\.TextGrid: .*(truncated|expected a quoted string)"):
        read_textgrid(path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (INTERVAL_TIER + '1 2 1 "a"', "start of 2 s and an end of 1 s"),
        (INTERVAL_TIER + '1 0 1 "a"b"', "line 6: .*each inner quote doubled"),
        (INTERVAL_TIER + '1 0,5 1,5 "a"', "line 6: found '0,5'; expected a number"),
        (INTERVAL_TIER + '1 0 1 "é"', "line 6: this is not UTF-8 text"),
        (HEADER.replace("TextGrid", "Sound 2"), "class 'Sound'; expected a TextGrid"),
        ("start,end,label\n", "not a Praat file"),
    ],
)
def test_invalid_file_is_refused_with_its_cause(data, message):
    Path("a.TextGrid").write_text(data, "latin-1")
    with pytest.raises(gmpitch.Error, match=rf"^a\.TextGrid: .*{message}"):
        read_textgrid("a.TextGrid")


def test_praat_reads_written_grid_with_gaps_filled():
    tiers = [Tier('a "b"', [Interval(6.25e-05, 1, 'ʃ"')]), Tier("tones", [Interval(1, 1, "H*")], True), Tier("c", [])]
    Path("a.TextGrid").write_bytes(serialise_textgrid(TextGrid(0, 2, tiers)))
    assert list_tiers(read_with_praat("a.TextGrid")) == [
        ('a "b"', [(0, 6.25e-05, ""), (6.25e-05, 1, 'ʃ"'), (1, 2, "")], False),
        ("tones", [(1, 1, "H*")], True),
        ("c", [(0, 2, "")], False),
    ]
