"""`cochleagram` against scipy's gammatone filters."""

import numpy as np
from scipy import signal


def test_channel_powers_equal_scipys(compute_feature):
    """scipy samples the analogue impulse response, which is 2 samples later than that of four one-pole filters."""
    samples = np.random.default_rng(0).standard_normal(8000)
    powers = compute_feature(samples, 16000, type="cochleagram", channels=64, fmin=50, fmax=8000) ** 3
    erb_rates = np.linspace(*21.4 * np.log10(1 + 0.00437 * np.array([50, 8000])), 64)
    for channel in range(58):  # Above these, the two discretisations alias differently.
        taps = signal.gammatone((10 ** (erb_rates[channel] / 21.4) - 1) / 0.00437, "fir", numtaps=2048, fs=16000)[0]
        squares = signal.fftconvolve(samples, taps)[2:] ** 2
        expected = np.array([squares[160 * t - 160 : 160 * t + 160].mean() for t in range(5, 45)])
        assert np.linalg.norm(powers[5:45, channel] - expected) < 0.04 * np.linalg.norm(expected), channel
