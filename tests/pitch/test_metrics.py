"""Error measures against mir_eval and against cases counted by hand, and labels against generated signals."""

import mir_eval
import numpy as np
import pytest
from signals import generate_speech

import gmpitch
from gmpitch.pitch.metrics import score_one_talker, score_two_talkers


def test_one_talker_by_hand():
    reference, estimate = np.array([100, 100, 100, 100, 0, 0, np.nan]), np.array([101, 110, 200, 0, 0, 90, 100.0])
    expected = {"GPE": 100 / 3, "VDE": 200 / 6, "FFE": 50, "F1": 25}
    assert score_one_talker([estimate], [reference]) == pytest.approx(expected)


def test_mir_eval_loads_our_text_and_agrees(nccf):
    samples, truth = generate_speech(seconds=5)
    track = nccf.track(samples + 0.1 * np.random.default_rng(0).standard_normal(len(samples)), 16000)
    gmpitch.write_track(track, "a.txt")
    expected = mir_eval.melody.evaluate(track.times, truth, *mir_eval.io.load_time_series("a.txt"))
    actual, true_voiced, estimated_voiced = (
        score_one_talker([track.f0], [truth]),
        np.mean(truth > 0),
        track.voiced.mean(),
    )
    misses = (1 - expected["Voicing Recall"]) * true_voiced + expected["Voicing False Alarm"] * (1 - true_voiced)
    assert actual["VDE"] == pytest.approx(100 * misses)
    assert actual["F1"] == pytest.approx(
        200 * expected["Raw Pitch Accuracy"] * true_voiced / (true_voiced + estimated_voiced)
    )


def test_e_total_by_hand():
    frames = {
        "E01": ([0, 0], [100, 0]),
        "E12": ([100, 0], [100, 200]),
        "E20": ([100, 200], [0, 0]),
        "E_Perm": ([100, 0], [0, 100]),
        "E_Gross": ([100, 200], [100, 300]),
    }
    rows = [*frames.values(), *[([100, 200], [100, 210])] * 5, ([np.nan, 200], [0, 0])]
    reference, estimate = np.array(rows, float).transpose(1, 0, 2)
    expected = dict.fromkeys(("E02", "E10", "E21"), 0) | dict.fromkeys(frames, 10) | {"E_Fine": 5, "E_total": 55}
    assert score_two_talkers([estimate[:, ::-1]], [reference]) == pytest.approx(expected)
