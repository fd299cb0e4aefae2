"""Pseudo-residuals against the forward recursion and SciPy's distributions."""

import numpy as np
import pytest
from hand_filter import declare_hmm, predict_states
from scipy import stats

import gmpitch


@pytest.mark.parametrize("distance", [2, 10_000])
def test_gaussian_residuals_are_forecast_quantiles_however_far_apart_the_states_are(distance):
    model = gmpitch.load(declare_hmm({"type": "gaussian", "means": [0, distance], "variances": [1, 4]}))
    sequences = [model.sample(40, seed)["y"] for seed in range(2)]
    sequences[0][5] = np.nan
    emission, expected = stats.norm([0, distance], [1, 2]), []
    for y in sequences:
        expected += stats.norm.ppf((predict_states(emission.logpdf(y))[:-1] * emission.cdf(y)).sum(axis=1)).tolist()
    np.testing.assert_allclose(model.compute_residuals([{"y": y} for y in sequences])["y"][:, 0], expected, atol=1e-7)


def test_count_residuals_use_the_middle_of_the_mass():
    model, emission = gmpitch.load(declare_hmm({"type": "poisson", "rates": [2, 9]})), stats.poisson([2, 9])
    y = model.sample(30, seed=0)["y"]
    quantiles = predict_states(emission.logpmf(y))[:-1] * (emission.cdf(y) - emission.pmf(y) / 2)
    np.testing.assert_allclose(model.compute_residuals({"y": y})["y"][:, 0], stats.norm.ppf(quantiles.sum(axis=1)))


def test_residuals_of_the_true_model_are_independent_standard_normals():
    emission = {"type": "gaussian", "means": np.arange(8).reshape(2, 2, 2), "variances": [1], "tied": ["variances"]}
    group = {"states": 2, "static": True, "cpd": {"type": "table", "probs": [0.5, 0.5]}}
    size = {"size": 1, "parents": ["state"], "cpd": {"type": "gamma", "means": [1, 3], "shapes": [2, 5]}}
    emission["coefficients"] = np.broadcast_to([0.5, 1], (2, 2, 2, 1, 2))
    recipe = declare_hmm(emission, ["state", "state(-1)", "group", "y(-1)", "size"], group=group, size=size)
    model = gmpitch.load(recipe)
    samples = [model.sample(100, seed) for seed in range(30)]
    residuals = model.compute_residuals([{"y": sample["y"], "size": sample["size"]} for sample in samples])
    assert np.isnan(residuals["y"]).sum() == 30
    for values in residuals.values():
        values = values[~np.isnan(values)]
        assert stats.kstest(values, "norm").pvalue > 0.01
        assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.06


def test_model_without_a_continuous_variable_is_refused():
    with pytest.raises(gmpitch.Error, match="no values of a continuous variable"):
        gmpitch.load("examples/umbrella").compute_residuals({"umbrella": [0]})


def test_a_reversal_has_no_residual():
    model = gmpitch.load(declare_hmm({"type": "von_mises", "means": 0, "concentrations": 1}))
    residuals = model.compute_residuals({"y": [-np.pi, 0, np.pi, 1]})["y"][:, 0]
    np.testing.assert_allclose(residuals, [np.nan, 0, np.nan, stats.norm.ppf(stats.vonmises.cdf(1, 1))], atol=1e-9)


def test_residuals_with_an_observed_lagged_parent():
    emission = {"type": "gaussian", "means": [0, 10], "variances": 1}
    model = gmpitch.load(declare_hmm(emission, ["flag(-1)"], flag={"states": 2, "cpd": {"type": "input"}}))
    residuals = model.compute_residuals({"flag": [1, 0, 1], "y": [5, 11, -2]})["y"][:, 0]
    np.testing.assert_allclose(residuals, [np.nan, 1, -2])
