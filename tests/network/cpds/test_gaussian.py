"""The Gaussian family: densities against scipy, and estimates on data of awkward scales."""

import numpy as np
import pytest
from hmm_recipes import (
    compute_conditional_log_likelihood,
    create_recipe,
    declare_chain,
    declare_emission,
    declare_sticky_chain,
    declare_uniform_prior,
)
from scipy.stats import multivariate_normal, norm

import gmpitch

EMISSIONS = [
    {"family": "gaussian"},
    {"family": "gaussian", "covariance": "full"},
    {"family": "mixture", "components": 1},
]


def get_variances(model):
    parameters = model.parameters["y"]
    variances = (
        parameters["variances"] if "variances" in parameters else np.diagonal(parameters["covariances"], 0, 1, 2)
    )
    return variances.reshape(len(variances), -1)


def test_a_full_gaussian_integrates_out_a_missing_dimension():
    covariance = np.array([[2, 1, 0.5], [1, 3, -1], [0.5, -1, 4]])
    emission = declare_emission("gaussian", size=3, means=[[0, 0, 0], [1, 2, 3]], covariances=[np.eye(3), covariance])
    model = gmpitch.load(create_recipe(s=declare_uniform_prior(2), y=emission))
    expected = multivariate_normal([1, 2, 3], covariance).logpdf([0.5, 1, 7])
    expected += multivariate_normal([1, 3], covariance[::2, ::2]).logpdf([0.5, 7])
    evidence = {"y": [[0.5, 1, 7], [0.5, np.nan, 7]]}
    assert compute_conditional_log_likelihood(model, {"s": [1, 1]}, evidence) == pytest.approx(expected)
    cdf = model.network.cpds["y"].compute_cdf(np.array(evidence["y"]))
    np.testing.assert_allclose(cdf[:, 1], norm([1, 2, 3], np.sqrt([2, 3, 4])).cdf(evidence["y"]))


@pytest.mark.parametrize("emission", EMISSIONS)
@pytest.mark.parametrize(("distance", "outlier"), [(1e4, 0), (1e12, 0), (5, 1e6), (1e4, 1e6), (5, 9.97e36)])
def test_the_floor_ignores_outliers_and_the_distance_between_states(emission, distance, outlier):
    states = np.repeat([0, 1, 2], [600, 200, 200])
    values = np.random.default_rng(0).normal(size=(1000, 2)) + distance * states[:, None]
    values[0] += outlier
    model = gmpitch.learn(
        create_recipe(s=declare_chain(3), y=declare_emission(size=2, **emission)), {"s": states, "y": values}
    )
    np.testing.assert_allclose(
        get_variances(model), [values[states == state].var(axis=0) for state in range(3)], rtol=1e-3
    )


@pytest.mark.parametrize(
    "emission", [*EMISSIONS, {"family": "gaussian", "means": [[0, 1], [5, 2]], "variances": [[1, 1], [1, 3]]}]
)
@pytest.mark.parametrize("constant", [0.1, 0.0, 1e9 + 0.1])
def test_a_constant_column_changes_no_posterior(emission, constant):
    truth = create_recipe(s=declare_sticky_chain(), y=declare_emission("gaussian", means=[0, 3], variances=[1, 1]))
    values = np.hstack([gmpitch.load(truth).sample(300, 0)["y"], np.full((300, 1), constant)])
    model = gmpitch.learn(create_recipe(s=declare_chain(), y=declare_emission(size=2, **emission)), {"y": values})
    expected = model.posteriors({"y": values * [1, np.nan]}).marginals["s"]
    values[100, 1] = 2 * constant + 0.1
    np.testing.assert_allclose(model.posteriors({"y": values}).marginals["s"], expected, atol=1e-9)


def test_the_floor_is_a_share_of_the_variance_within_a_state():
    states = np.repeat([0, 1], [2000, 10])
    values = np.where(states, 0, np.random.default_rng(0).normal(0, 10, 2010))
    recipe = create_recipe(s=declare_chain(), y=declare_emission("gaussian", floor=0.01))
    assert get_variances(gmpitch.learn(recipe, {"s": states, "y": values}))[1] == pytest.approx(1, rel=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_an_unseen_parent_state_gets_the_pooled_estimate(seed):
    values = np.array([1.0, 3, 10, 14])
    model = gmpitch.learn(
        create_recipe(s=declare_chain(3), y=declare_emission("gaussian")), {"s": [0, 0, 1, 1], "y": values}, seed=seed
    )
    np.testing.assert_allclose(model.parameters["y"]["means"][:, 0], [2, 12, values.mean()])
    np.testing.assert_allclose(get_variances(model)[:, 0], [1, 4, values.var()])
