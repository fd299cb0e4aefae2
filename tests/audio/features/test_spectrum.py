"""`spectrogram` and `phase_spectrogram` against scipy's transform, and `spectral_change` on tones."""

import numpy as np
import pytest
from scipy.signal import ShortTimeFFT, get_window

import gmpitch


def compute_log_spectra(samples, window, transform_length):
    power = ShortTimeFFT(window, 80, 8000, mfft=transform_length).spectrogram(samples, p0=0, p1=201).T
    return np.log(power / power.mean(axis=1, keepdims=True) + 1e-4)


def test_spectrogram_equals_scipys(compute_feature, samples):
    expected = compute_log_spectra(samples, get_window("hann", 256), 320)
    options = {"type": "spectrogram", "padding": 1.25, "floor": 1e-4}
    np.testing.assert_allclose(compute_feature(samples, **options), expected, atol=2e-3)
    np.testing.assert_allclose(
        compute_feature(samples, **options, every=2), expected[np.arange(201) // 2 * 2], atol=2e-3
    )


@pytest.mark.parametrize(("lookahead", "rise_length"), [(0.032, 256), (0.008, 448)])
def test_phases_equal_scipys_at_the_frames_centre(compute_feature, samples, lookahead, rise_length):
    fall_length = 512 - rise_length
    rise, fall = get_window("hann", 2 * rise_length)[:rise_length], get_window("hann", 2 * fall_length)[fall_length:]
    window = np.concatenate([rise, fall, np.zeros(rise_length - fall_length)])
    expected = ShortTimeFFT(window, 80, 8000, mfft=1024).stft(samples, p0=0, p1=201).T[np.arange(201) // 2 * 2, :257]
    options = {"window": 0.064, "lookahead": lookahead, "padding": 2, "fmax": 2000, "every": 2}
    phases = compute_feature(samples, type="phase_spectrogram", **options)
    np.testing.assert_allclose(abs(expected) * np.exp(1j * phases), expected, atol=2e-5 * abs(expected).max())
    assert np.isfinite(compute_feature(0 * samples, type="phase_spectrogram", **options)).all()


def test_lookahead_makes_the_window_asymmetric(compute_feature, samples):
    """448 samples rise to the frame's centre, and 64 fall. Zeros after those put the peak in the middle for scipy."""
    window = np.concatenate([get_window("hann", 896)[:448], get_window("hann", 128)[64:], np.zeros(384)])
    spectra = compute_feature(samples, type="spectrogram", window=0.064, lookahead=0.008, padding=2, floor=1e-4)
    np.testing.assert_allclose(spectra, compute_log_spectra(samples, window, 1024), atol=2e-3)
    with pytest.raises(gmpitch.Error, match="expected less than the window"):
        compute_feature(samples, type="spectrogram", window=0.032, lookahead=0.032)


def test_spectral_change_is_one_between_bands_and_ignores_level(compute_feature):
    times = np.arange(4000) / 8000
    low, high = np.sin(2 * np.pi * 250 * times), np.sin(2 * np.pi * 2750 * times)
    streams = {"spectra": {"type": "spectrogram", "window": 0.008}}
    samples = np.concatenate([low, 0.1 * low, high])[40:]  # The changes fall between two frames' windows.
    changes = compute_feature(samples, streams=streams, type="spectral_change", input="spectra")[:, 0]
    assert changes[100] == pytest.approx(1, abs=0.02)
    assert changes[2:99].max() < 0.02
