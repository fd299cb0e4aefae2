"""Gaussian regression and autoregression, against least squares and statsmodels."""

import numpy as np
import pytest
from hmm_recipes import INPUT, compute_score_norm, create_recipe, declare_chain, declare_emission

import gmpitch


def create_switching_data(frame_count, size=1):
    rng = np.random.default_rng(0)
    states, inputs = np.cumsum(rng.random(frame_count) < 0.06) % 2, rng.normal(size=(frame_count, 1))
    noise = rng.normal(size=(frame_count, size)) @ np.triu(np.ones((size, size)))
    return (
        states,
        inputs,
        2 * states[:, None] + inputs * (1 - 1.5 * states[:, None]) + noise * (1 + states[:, None]) / 2,
    )


def test_autoregression_equals_least_squares_and_skips_frames_that_lack_a_lag():
    values = np.random.default_rng(0).normal(size=200).cumsum()
    recipe = create_recipe(y=declare_emission("gaussian", ["y(-3)", "y(-1)"]))
    model = gmpitch.learn(recipe, [{"y": values[:120]}, {"y": values[120:]}])
    frames = np.r_[3:120, 123:200]
    design = np.stack([np.ones(194), values[frames - 3], values[frames - 1]], axis=1)
    weights, (squares,), *_ = np.linalg.lstsq(design, values[frames])
    fitted = model.parameters["y"]
    np.testing.assert_allclose(
        [*fitted["means"], *fitted["coefficients"][0], *fitted["variances"]], [*weights, squares / 194]
    )
    assert model.history[-1] == pytest.approx(-97 * (np.log(2 * np.pi * squares / 194) + 1))


def test_a_steep_trend_in_a_timestamp_keeps_the_noise_variance():
    times, noise = 1.7e9 + np.arange(500.0), np.random.default_rng(0).normal(size=500)
    recipe = create_recipe(x=INPUT, y=declare_emission("gaussian", ["x"]))
    fitted = gmpitch.learn(recipe, {"x": times, "y": 1000 * np.arange(500) + noise}).parameters["y"]
    assert (fitted["coefficients"].item(), fitted["variances"].item()) == pytest.approx((1000, noise.var()), rel=0.01)


def test_constant_and_duplicated_covariates_change_no_likelihood():
    _, inputs, values = create_switching_data(100)
    recipe = create_recipe(x=INPUT, y=declare_emission("gaussian", ["x"]))
    expected = gmpitch.learn(recipe, {"x": inputs, "y": values}).history[-1]
    redundant = {"x": np.hstack([inputs, 2 * inputs, np.ones((100, 1))]), "y": values}
    assert gmpitch.learn(recipe, redundant, settings={"variables.x.size": 3}).history[-1] == pytest.approx(expected)


@pytest.mark.parametrize("tied", [[], ["coefficients"], ["means", "variances"]])
def test_switching_regression_equals_statsmodels(tied):
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    _, inputs, values = create_switching_data(150)
    chain, emission = declare_chain(initial="stationary"), declare_emission("gaussian", ["s", "x"], tied=tied)
    model = gmpitch.learn(create_recipe(x=INPUT, s=chain, y=emission), {"x": inputs, "y": values})
    switching = [name not in tied for name in ("means", "coefficients", "variances")]
    oracle = MarkovRegression(
        values,
        2,
        exog=inputs,
        switching_trend=switching[0],
        switching_exog=switching[1],
        switching_variance=switching[2],
    )
    fitted = model.parameters["y"]
    parts = [fitted[name].ravel()[: 1 if name in tied else 2] for name in ("means", "coefficients", "variances")]
    start = np.concatenate([model.parameters["s"]["probs"][:, 0], *parts])
    assert model.free_parameters == len(start)
    assert model.history[-1] == pytest.approx(oracle.loglike(start))
    assert model.history[-1] > oracle.fit(start, em_iter=0).llf - 1e-3


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
@pytest.mark.parametrize("tied", [[], ["coefficients"], ["means"]])
def test_em_with_missing_dimensions_rises_to_a_maximum(covariance, tied):
    _, inputs, values = create_switching_data(120, 2)
    values[np.random.default_rng(1).random(values.shape) < 0.15] = np.nan
    emission = declare_emission("gaussian", ["s", "x"], 2, covariance=covariance, tied=tied)
    data, settings = {"x": inputs + 3, "y": values}, {"train.restarts": 1, "train.tolerance": 1e-10}
    model = gmpitch.learn(create_recipe(x=INPUT, s=declare_chain(), y=emission), data, settings=settings)
    assert np.diff(model.history).min() > -1e-8
    assert compute_score_norm(model, data) < 0.01
