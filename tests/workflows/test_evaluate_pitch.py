"""Scores against references."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from signals import generate_speech

import gmpitch


@pytest.mark.parametrize("options", [{}, {"format": "pitchtier"}, {"hop": 0.0125}, {"fmax": 140}])
def test_a_models_own_tracks_are_not_taken_as_references(nccf, wav, options):
    gmpitch.decode_files(nccf, ".", ".", jobs=1, **options)
    with pytest.raises(gmpitch.Error, match="the model's own output"):
        gmpitch.evaluate(nccf, ".")


def test_a_redirected_track_is_recognised_and_a_corrected_one_is_scored(run_command, nccf, wav):
    Path("speech.csv").write_text(run_command("decode", wav, "-m", "nccf").out)
    assert "the model's own output" in run_command("evaluate", ".", "-m", "nccf").err
    track = gmpitch.read_track("speech.csv")
    track.f0[np.flatnonzero(track.f0)[:10]] *= 2
    gmpitch.write_track(track, "speech.csv")
    assert gmpitch.evaluate(nccf, ".")[0]["FFE"] == pytest.approx(100 * 10 / 201)


def test_a_reference_without_times_needs_its_hop(run_command, nccf, wav):
    np.save("speech.npy", generate_speech()[1])
    assert "--reference-hop" in run_command("evaluate", ".", "-m", "nccf").err
    assert gmpitch.evaluate(nccf, ".", reference_hop=0.01)[0]["FFE"] < 6


def test_a_reference_is_not_replaced_by_the_scores(run_command, corpus):
    shutil.copytree(corpus.parent / "al", "al")
    assert "also an input" in run_command("evaluate", "al", "-m", "nccf", "-o", "al/3.csv", "--jobs", 2).err
    assert Path("al/3.csv").read_bytes() == (corpus.parent / "al/3.csv").read_bytes()
