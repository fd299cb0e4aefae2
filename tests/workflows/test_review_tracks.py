"""`review`, on a corpus with one vowel far above its speaker's range."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
import soundfile
from praat_oracle import list_tiers, read_with_praat
from signals import generate_vowel

import gmpitch


@pytest.fixture(autouse=True)
def _write_corpus():
    for stem, f0, seconds in [("ann/usual", 110, 2), ("ann/high", 260, 0.3), ("bea/usual", 260, 0.3)]:
        Path("c", stem).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(
            f"c/{stem}.wav", np.pad(0.1 * generate_vowel(np.full(int(seconds * 16000), f0), 16000), 3200), 16000
        )


def test_outlier_is_listed_in_the_table_and_in_a_tier(run_command):
    result = run_command("review", "c", "-m", "nccf", "--count", 1, "--textgrid-output", "c", "--jobs", 1)
    (row,) = csv.DictReader(io.StringIO(result.out))
    assert (row["file"], row["speaker"], row["reason"]) == ("ann/high.wav", "ann", "out of range")
    assert [float(row["start"]), float(row["end"])] == pytest.approx([0.2, 0.5], abs=0.03)
    ((name, intervals, _),) = list_tiers(read_with_praat("c/ann/high.review.TextGrid"))
    assert (name, intervals[1]) == ("review", (float(row["start"]), float(row["end"]), "out of range"))
    assert len(list_tiers(read_with_praat("c/bea/usual.review.TextGrid"))[0][1]) == 1


def test_corrected_span_is_no_longer_listed(nccf):
    track = nccf.track("c/ann/high.wav")
    gmpitch.write_track(gmpitch.Track(track.times, track.f0 / 2), "c/ann/high.Pitch")
    assert gmpitch.review(nccf, "c").rows == []
    assert len(gmpitch.review(nccf, "c", retrack=True).rows) == 1


def test_edited_textgrid_is_not_replaced(nccf):
    Path("c/ann/high.review.TextGrid").write_text("notes")
    with pytest.raises(gmpitch.Error, match="overwrite"):
        gmpitch.review(nccf, "c", textgrid_output="c")
    assert Path("c/ann/high.review.TextGrid").read_text() == "notes"
