"""`gmpitch decode` on one recording and on raw samples."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from csv_text import parse_column
from matplotlib.image import imread
from signals import compute_frame_error_rate, generate_speech

import gmpitch


def test_decode_prints_csv(run_command, wav):
    status, out, err = run_command("decode", wav)
    assert (status, err, out.splitlines()[:3]) == (0, "", ["time,f0", "0,0", "0.01,0"])
    assert compute_frame_error_rate(parse_column(out, "f0"), generate_speech()[1]) == 0
    assert run_command("decode", wav, "-m", "two-voices").out.startswith("time,f0_1,f0_2\n")


def test_frames_for_a_synthesis_corpus(run_command, wav):
    options = "--format npy --hop 256/16000 --frames tiled --interpolate"
    assert run_command("decode", wav, "-o", "out/", *options.split()).status == 0
    f0, voiced = np.load("out/speech.npy"), np.load("out/speech.voiced.npy")
    assert len(f0) == len(voiced) == 32000 // 256
    assert f0.min() > 100
    assert voiced.mean() == pytest.approx(np.mean(generate_speech()[1] > 0), abs=0.05)


def test_a_named_output_is_replaced_and_its_derived_companion_is_not(run_command, wav):
    command = ("decode", wav, "-m", "nccf", "-o", "a.npy", "--interpolate")
    Path("a.npy").write_text("named")
    Path("a.voiced.npy").write_text("derived")
    assert "--overwrite" in run_command(*command).err
    assert (Path("a.npy").read_text(), Path("a.voiced.npy").read_text()) == ("named", "derived")
    assert run_command(*command, "--overwrite").status == run_command(*command).status == 0
    assert len(np.load("a.npy")) == len(np.load("a.voiced.npy")) == 201


def test_two_microphones_give_a_message_that_names_the_flag(run_command):
    first, second = generate_speech(1, 120)[0], generate_speech(2, 210)[0]
    soundfile.write("pair.wav", np.column_stack([first + second / 2, second + first / 2]) / 2, 16000)
    assert "--channel N, or track them all with --channel each" in run_command("decode", "pair.wav", "-m", "nccf").err
    assert "--channel N" in run_command("decode", ".", "-o", "out", "-m", "nccf").err
    assert os.listdir() == ["pair.wav"]


def test_a_plot_of_a_recording_whose_name_looks_like_mathematics(run_command, corpus):
    shutil.copy(corpus.parent / "al/0.wav", "$a_.wav")
    assert run_command("decode", "$a_.wav", "--plot", "a.png", "--reference", corpus.parent / "al/0.csv").status == 0
    assert imread("a.png")[..., :3].std() > 0.05


@pytest.mark.parametrize("suffix", [".csv", ".Pitch", ".PitchTier"])
def test_plot_does_not_score_against_own_output(run_command, wav, monkeypatch, suffix):
    references = []
    monkeypatch.setattr(gmpitch, "plot_track", lambda *_, reference, **__: references.append(reference))
    track_path = wav.with_suffix(suffix)
    run_command("decode", wav, "-m", "nccf", "-o", track_path)
    run_command("decode", wav, "-m", "nccf", "--plot", "own.png")
    stored = gmpitch.read_track(track_path)
    gmpitch.write_track(gmpitch.Track(stored.times, stored.f0 * 1.01), track_path)
    run_command("decode", wav, "-m", "nccf", "--plot", "corrected.png")
    assert references == [None, track_path]


def test_raw_samples_are_decoded_as_they_arrive():
    samples, expected = generate_speech()
    data = (samples * 32767).astype("<i2").tobytes()
    command = [sys.executable, "-m", "gmpitch", "decode", "-", "--rate", "16000", "-m", "nccf"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(data[:32001])
        process.stdin.flush()
        first_lines = b"".join(process.stdout.readline() for _ in range(90))
        process.stdin.write(data[32001:])
        process.stdin.close()
        assert (
            compute_frame_error_rate(parse_column((first_lines + process.stdout.read()).decode(), "f0"), expected)
            < 0.01
        )
