"""`bandpass` against scipy's filters, and `centre_clip` against its definition."""

import numpy as np
import pytest
from scipy import signal

from gmpitch.audio.features.filters import design_butterworth


@pytest.mark.parametrize("order", [2, 4, 8])
@pytest.mark.parametrize("kind", ["lowpass", "highpass"])
def test_butterworth_design_equals_scipys(order, kind):
    sections = design_butterworth(700, 8000, order, highpass=kind == "highpass")
    expected = signal.butter(order, 700, kind, fs=8000, output="sos")
    np.testing.assert_allclose(signal.sosfreqz(sections)[1], signal.sosfreqz(expected)[1], atol=1e-9)


def test_bandpass_equals_scipys(compute_feature, samples):
    sections = [signal.butter(2, cutoff, kind, fs=8000, output="sos") for cutoff, kind in ((70, "high"), (450, "low"))]
    filtered = compute_feature(samples, type="bandpass", low=70, high=450).ravel()[40 : 40 + len(samples)]
    np.testing.assert_allclose(filtered, signal.sosfilt(np.vstack(sections), samples), atol=1e-6)


def test_centre_clip_follows_the_local_peak(compute_feature):
    """A step in level lies on a row's boundary, so each side is clipped at 0.3 of its own peak."""
    amplitudes = np.where(np.arange(1600) < 760, 1, 0.1)
    tone = amplitudes * np.sin(2 * np.pi * np.arange(1600) / 40)
    clipped = compute_feature(tone, type="centre_clip", share=0.3).ravel()[40:1640]
    np.testing.assert_allclose(clipped, np.sign(tone) * np.maximum(abs(tone) - 0.3 * amplitudes, 0), atol=1e-6)
