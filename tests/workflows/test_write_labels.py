"""The `label` workflow."""

import os
from pathlib import Path

import numpy as np
import soundfile
from signals import compute_frame_error_rate, generate_speech

import gmpitch


def test_labels_come_from_a_laryngograph_channel(run_command):
    (voice, _), (larynx, expected) = generate_speech(1), generate_speech(2, 180)
    soundfile.write("a.wav", np.column_stack([voice, larynx]), 16000)
    Path("m.csv").write_text("audio,egg\na.wav,2\n")
    assert run_command("label", "m.csv", "-o", "labels").status == 0
    assert compute_frame_error_rate(gmpitch.read_track("labels/a.csv").f0, expected) < 0.02
    assert Path("labels/manifest.csv").read_text().splitlines()[1] == "../a.wav,a.csv,,1"


def test_a_track_beside_the_recording_needs_overwrite_and_a_listed_one_is_never_replaced(run_command, wav):
    Path("m.csv").write_text("audio\nspeech.wav\n")
    Path("speech.csv").write_text("mine")
    assert "--overwrite" in run_command("label", "m.csv", "-o", ".").err
    assert Path("speech.csv").read_text() == "mine"
    assert run_command("label", "m.csv", "-o", ".", "--overwrite").status == 0
    assert "also an input" in run_command("label", "manifest.csv", "-o", ".", "--overwrite").err


def test_a_bad_recording_does_not_stop_the_rest(run_command, wav):
    Path("bad.wav").write_text("not audio")
    status, _, err = run_command("label", ".", "-o", "labels")
    assert (status, "failed: bad.wav" in err) == (1, True)
    assert sorted(os.listdir("labels")) == ["manifest.csv", "speech.csv"]
