"""Clips as evidence for EM."""

from dataclasses import replace

import numpy as np

from gmpitch.pitch.training.examples import build_labelled_evidence


def test_unlabelled_frames_are_removed_and_start_new_sequences(nccf, clip):
    f0 = np.zeros_like(clip.f0)
    f0[10:20], f0[20:25], f0[25:30] = 100, np.nan, 2000  # The last are outside the grid.
    evidence = build_labelled_evidence(nccf.tracker, replace(clip, f0=f0), ["periodicity"])
    assert np.flatnonzero(evidence.first).tolist() == [0, 20]
    assert [nccf.states["pitch"][state] for state in evidence.values["pitch"][[9, 10, 20]]] == [
        "unvoiced",
        "100 Hz",
        "unvoiced",
    ]
    expected = np.delete(nccf.features(clip.samples, clip.rate)["periodicity"], slice(20, 30), axis=0)
    np.testing.assert_array_equal(evidence.values["periodicity"], expected)
