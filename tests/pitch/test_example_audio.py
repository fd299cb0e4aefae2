"""The generated example, against Praat's analysis of it."""

import numpy as np
import parselmouth

import gmpitch


def test_true_track_agrees_with_praat():
    samples, rate, truth = gmpitch.example_voice()
    pitch = parselmouth.Sound(samples.astype(float), rate).to_pitch()
    praat_f0, true_f0 = pitch.selected_array["frequency"], truth.at(pitch.xs())
    assert np.mean(abs(praat_f0 - true_f0) <= 0.01 * true_f0) > 0.95
