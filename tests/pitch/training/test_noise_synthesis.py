"""Generated noises."""

import numpy as np
import pytest
from scipy.signal import welch
from scipy.stats import kurtosis

from gmpitch.pitch.training.noise_synthesis import generate_noise


@pytest.mark.parametrize("length", [800, 16001])
def test_noises_are_finite_float32_of_the_requested_length(length):
    for seed in range(40):
        noise = generate_noise(np.random.default_rng(seed), length, 8000)
        assert (noise.shape, noise.dtype) == ((length,), np.float32)
        assert 0 < noise.std() < np.inf


def test_noises_include_white_coloured_and_impulsive_ones():
    noises = np.array([generate_noise(np.random.default_rng(seed), 16000, 8000) for seed in range(40)])
    spectral_deviations_db = (10 * np.log10(welch(noises, nperseg=64)[1][:, 1:-1])).std(axis=1)
    assert spectral_deviations_db.min() < 0.5
    assert spectral_deviations_db.max() > 6
    assert kurtosis(noises, axis=1).max() > 10
