"""The matched Gaussian, against scipy."""

import numpy as np
import pytest
from hmm_recipes import compute_conditional_log_likelihood, create_recipe, declare_emission, declare_uniform_prior
from scipy.stats import norm

import gmpitch


@pytest.mark.parametrize("size", [3, 19])
def test_each_state_reads_its_own_component(size):
    emission = declare_emission("matched", size=size, mean=1, variance=0.04, rest_mean=0.1, rest_variance=0.25)
    model = gmpitch.load(create_recipe(s=declare_uniform_prior(size + 1), y=emission))
    values = np.pad([[0.75, 0.5]], ((0, 0), (0, size - 2)))
    for state, expected in ((2, norm.logpdf(0.5, 1, 0.2)), (0, norm.logpdf(0.75, 0.1, 0.5))):
        assert compute_conditional_log_likelihood(model, {"s": [state]}, {"y": values}) == pytest.approx(expected)
    values[0, 1] = np.nan
    assert compute_conditional_log_likelihood(model, {"s": [1]}, {"y": values}) == 0
