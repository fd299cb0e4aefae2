"""Standard errors against statsmodels and textbook formulas."""

import numpy as np
import pytest
from statsmodels.regression.linear_model import OLS
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import gmpitch


def declare_regression(chain_values=None, emission_values=None):
    chain = {"type": "table", "initial": "stationary", **(chain_values or {})}
    variables = {
        "x": {"size": 1, "cpd": {"type": "input"}},
        "regime": {"states": 2, "parents": ["regime(-1)"], "cpd": chain},
        "y": {"size": 1, "parents": ["regime", "x"], "cpd": {"type": "gaussian", **(emission_values or {})}},
    }
    return {"variables": variables}


@pytest.mark.parametrize(("seed", "frame_count"), [(0, 200), (1, 600)])
def test_switching_regression_agrees_with_statsmodels(seed, frame_count):
    emission = {"means": [0, 2], "coefficients": [1, -0.5], "variances": [0.5, 1.5]}
    recipe = declare_regression({"probs": [[0.95, 0.05], [0.1, 0.9]]}, emission)
    x = np.random.default_rng(seed).normal(size=frame_count)
    data = {"x": x, "y": gmpitch.load(recipe).sample(frame_count, seed, inputs={"x": x})["y"]}
    model = gmpitch.learn(recipe, data)

    def flatten(arrays):
        emission_arrays = (arrays["y"][name].ravel() for name in ("means", "coefficients", "variances"))
        return np.concatenate([arrays["regime"]["probs"][:, 0], *emission_arrays])

    oracle = MarkovRegression(data["y"][:, 0], 2, exog=x, switching_variance=True)
    expected = oracle.fit(start_params=flatten(model.parameters), em_iter=0).bse
    np.testing.assert_allclose(flatten(model.estimate_standard_errors(data)), expected, rtol=0.02)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (2000, 1), (0, 1e-9), (1e9, 1e6)])
def test_regression_has_the_least_squares_errors_at_any_scale(offset, scale):
    rng = np.random.default_rng(0)
    x = offset + scale * rng.normal(size=300)
    y = scale * rng.normal(size=300) + 2 * x
    variables = {
        "x": {"size": 1, "cpd": {"type": "input"}},
        "y": {"size": 1, "parents": ["x"], "cpd": {"type": "gaussian"}},
    }
    model = gmpitch.learn({"variables": variables}, {"x": x, "y": y})
    errors, variance = model.estimate_standard_errors({"x": x, "y": y})["y"], model.parameters["y"]["variances"].item()
    assert errors["coefficients"].item() == pytest.approx(np.sqrt(variance / (300 * x.var())), rel=0.01)
    assert errors["means"].item() == pytest.approx(np.sqrt(variance * np.mean(x**2) / (300 * x.var())), rel=0.01)
    assert errors["variances"].item() == pytest.approx(variance * np.sqrt(2 / 300), rel=0.01)


def test_proportions_have_binomial_errors_and_the_boundary_has_none():
    cpd = {"type": "table", "probs": [0.25, 0.25, 0.5, 0]}
    data = {"a": [0] * 30 + [1] * 70}
    model = gmpitch.learn({"variables": {"a": {"states": 4, "cpd": cpd}}}, data)
    expected = np.sqrt(0.3 * 0.7 / 100)
    np.testing.assert_allclose(
        model.estimate_standard_errors(data)["a"]["probs"], [expected, expected, np.nan, 0], rtol=0.01
    )


def test_fixed_values_have_no_error_and_tied_values_share_one():
    emission = {"type": "gaussian", "means": [0, 5], "fixed": ["means"], "tied": ["variances"]}
    variables = {"s": {"states": 2, "cpd": {"type": "table"}}, "y": {"size": 1, "parents": ["s"], "cpd": emission}}
    states = np.arange(200) % 2
    data = {"s": states, "y": np.random.default_rng(0).normal(5 * states)}
    model = gmpitch.learn({"variables": variables}, data)
    errors = model.estimate_standard_errors(data)["y"]
    assert not errors["means"].any()
    np.testing.assert_allclose(errors["variances"], model.parameters["y"]["variances"] * np.sqrt(2 / 200), rtol=0.01)


def test_parameters_that_the_data_cannot_separate_have_nan():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 100))
    data = {"x": np.column_stack([x, 2 * x, z]), "y": x + rng.normal(size=100)}
    variables = {
        "x": {"size": 3, "cpd": {"type": "input"}},
        "y": {"size": 1, "parents": ["x"], "cpd": {"type": "gaussian"}},
    }
    errors = gmpitch.learn({"variables": variables}, data).estimate_standard_errors(data)["y"]
    expected = OLS(data["y"], np.column_stack([np.ones(100), x, z])).fit().bse[2] * np.sqrt(97 / 100)
    np.testing.assert_allclose(errors["coefficients"][0], [np.nan, np.nan, expected], rtol=0.01)


def test_too_many_parameters_are_refused():
    model = gmpitch.load(
        {"variables": {"a": {"states": 600, "cpd": {"type": "table", "probs": np.full(600, 1 / 600)}}}}
    )
    with pytest.raises(gmpitch.Error, match="599 free parameters"):
        model.estimate_standard_errors({"a": [0]})
