"""The direct path of measured responses."""

import numpy as np
import pytest

from gmpitch.pitch.training.rooms import align_impulse_response


def test_direct_path_is_the_first_arrival_even_if_a_reflection_is_stronger():
    samples = 0.01 * np.random.default_rng(0).standard_normal(2000)
    samples[[120, 122, 700]] = 0.25, -0.4, 1
    response = align_impulse_response(samples, 8000)
    assert response.direct_index == 122
    assert np.linalg.norm(response.samples) == pytest.approx(1)


def test_convolution_equals_numpys_from_the_direct_path_on(clip):
    samples = np.random.default_rng(0).standard_normal(3000) * np.exp(-np.arange(3000) / 500)
    response = align_impulse_response(np.pad(samples, (50, 0)), 8000)
    expected = np.convolve(clip.samples, response.samples)[response.direct_index :][: len(clip.samples)]
    np.testing.assert_allclose(response.convolve(clip.samples), expected, atol=1e-5)
