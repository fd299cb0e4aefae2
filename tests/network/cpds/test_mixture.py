"""Mixtures of Gaussians, against scipy."""

import numpy as np
import pytest
from hmm_recipes import INPUT, create_recipe, declare_emission
from scipy.stats import norm

import gmpitch


def test_density_distribution_and_mean_equal_scipy():
    emission = declare_emission("mixture", [], components=2, weights=[0.3, 0.7], means=[0, 4], variances=[1, 9])
    model, components = gmpitch.load(create_recipe(y=emission)), norm([0, 4], [1, 3])
    cpd = model.network.cpds["y"]
    assert model.log_likelihood({"y": [1.5]}) == pytest.approx(np.log(components.pdf(1.5) @ [0.3, 0.7]))
    assert cpd.compute_cdf(np.array([[1.5]])).item() == pytest.approx(components.cdf(1.5) @ [0.3, 0.7])
    assert cpd.compute_means(np.zeros((1, 0))).item() == pytest.approx(2.8)


def test_a_declared_zero_weight_stays_zero_and_is_not_counted():
    emission = declare_emission("mixture", [], components=3, weights=[0.5, 0, 0.5])
    model = gmpitch.learn(create_recipe(y=emission), {"y": np.random.default_rng(0).normal(size=50)})
    assert model.parameters["y"]["weights"][1] == 0
    assert model.network.cpds["y"].count_free_values("weights") == 1


def test_a_continuous_parent_is_refused():
    with pytest.raises(gmpitch.Error, match="'x' is continuous; a mixture CPD"):
        gmpitch.load(create_recipe(x=INPUT, y=declare_emission("mixture", ["x"], components=2)))
