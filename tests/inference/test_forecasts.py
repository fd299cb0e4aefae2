"""Forecasts against matrix powers, SciPy's distributions and closed forms."""

import numpy as np
import pandas as pd
import pytest
from hand_filter import TRANSITIONS, declare_hmm, predict_states
from scipy import integrate, special, stats

import gmpitch

INPUT = {"size": 1, "cpd": {"type": "input"}}


def test_umbrella_world_forecast():
    """Russell and Norvig: after two umbrellas, the chance of rain decays from 0.883 towards a half by 0.4 a day."""
    forecast = gmpitch.load("examples/umbrella").forecast({"umbrella": ["yes", "yes"]}, 3)
    rain = 0.5 + 0.38336 * 0.4 ** np.arange(1, 4)
    assert forecast.marginals["rain"][:, 0] == pytest.approx(rain, abs=1e-4)
    assert forecast.marginals["umbrella"][:, 0] == pytest.approx(0.2 + 0.7 * rain, abs=1e-4)


@pytest.mark.parametrize(
    ("section", "emission"),
    [
        ({"type": "gaussian", "means": [0, 4], "variances": [1, 4]}, stats.norm([0, 4], [1, 2])),
        ({"type": "gamma", "means": [1e-3, 6e4], "shapes": [2, 3]}, stats.gamma([2, 3], scale=[5e-4, 2e4])),
        ({"type": "poisson", "rates": [0.5, 9]}, stats.poisson([0.5, 9])),
    ],
)
def test_each_sequence_gets_its_exact_mixture(section, emission):
    recipe, is_count = declare_hmm(section), section["type"] == "poisson"
    sequences = [gmpitch.load(recipe).sample(length, length)["y"] for length in (8, 3)]
    recipe["variables"]["state"]["final"] = [1]
    forecast = gmpitch.load(recipe).forecast([{"y": y} for y in sequences], 3, levels=[0.02, 0.5, 0.9])
    score = emission.logpmf if is_count else emission.logpdf
    powers = [np.linalg.matrix_power(TRANSITIONS, step) for step in range(3)]
    weights = np.array([predict_states(score(y))[-1] @ power for y in sequences for power in powers])
    np.testing.assert_allclose(forecast.marginals["state"], weights)
    np.testing.assert_allclose(forecast.means["y"][:, 0], weights @ emission.mean())
    assert not forecast.is_approximate
    for level, quantiles in forecast.quantiles["y"].items():
        reached = (weights * emission.cdf(quantiles)).sum(axis=1)
        if is_count:
            assert (reached >= level).all()
            assert ((weights * emission.cdf(quantiles - 1)).sum(axis=1) < level).all()
        else:
            np.testing.assert_allclose(reached, level, rtol=1e-6)


def test_autoregression_is_exact_for_one_step_and_simulated_after_it():
    emission = {"type": "gaussian", "means": [1], "coefficients": [[0.8]], "variances": [4]}
    model = gmpitch.load({"variables": {"y": {"size": 1, "parents": ["y(-1)"], "cpd": emission}}})
    forecast, steps = model.forecast({"y": [0, 10]}, 5, levels=[0.9]), np.arange(1, 6)
    means, deviations = 5 + 5 * 0.8**steps, np.sqrt(4 * (1 - 0.64**steps) / 0.36)
    assert forecast.is_approximate
    assert forecast.means["y"][0, 0] == pytest.approx(9)
    assert forecast.means["y"][:, 0] == pytest.approx(means, abs=0.08)
    assert forecast.quantiles["y"][0.9][:, 0] == pytest.approx(stats.norm.ppf(0.9, means, deviations), abs=0.15)
    with pytest.raises(gmpitch.Error, match=r"depends on y\(-1\); its last values are missing"):
        model.forecast({"y": [0, np.nan]}, 1)


def test_state_that_depends_on_the_previous_value_is_simulated():
    state = {"type": "table", "intercepts": [0, 0], "coefficients": [[0], [2]], "initial": [0.5, 0.5]}
    emission = {"type": "gaussian", "means": [-1, 2], "variances": [1, 1]}
    variables = {
        "s": {"states": 2, "parents": ["y(-1)"], "cpd": state},
        "y": {"size": 1, "parents": ["s"], "cpd": emission},
    }
    marginals = gmpitch.load({"variables": variables}).forecast({"y": [0, -0.5]}, 2).marginals["s"][:, 1]
    first = special.expit(-1)
    second = integrate.quad(lambda y: special.expit(2 * y) * stats.norm.pdf(y, [-1, 2]) @ [1 - first, first], -9, 9)[0]
    assert marginals[0] == pytest.approx(first)
    assert marginals[1] == pytest.approx(second, abs=0.012)


def test_future_inputs_are_shared_or_matched_by_sequence_name():
    emission = {"type": "gaussian", "means": [0], "coefficients": [[2]], "variances": [1]}
    model = gmpitch.load({"variables": {"x": INPUT, "y": {"size": 1, "parents": ["x"], "cpd": emission}}})
    data = pd.DataFrame({"sequence": ["a", "b"], "x": [0, 0], "y": [0, 0]})
    assert model.forecast(data, 2, inputs={"x": [1, 2]}).means["y"][:, 0].tolist() == [2, 4, 2, 4]
    inputs = pd.DataFrame({"sequence": list("baba"), "x": [3, 1, 4, 2]})
    assert model.forecast(data, 2, inputs=inputs).means["y"][:, 0].tolist() == [2, 4, 6, 8]
    with pytest.raises(gmpitch.Error, match="depends on x; give its next 2 values"):
        model.forecast(data, 2)
    with pytest.raises(gmpitch.Error, match="has 3 rows; expected 2"):
        model.forecast(data, 2, inputs={"x": [1, 2, 3]})


def test_angles_have_a_mean_direction():
    model = gmpitch.load(declare_hmm({"type": "von_mises", "means": [3, -3], "concentrations": [50, 50]}))
    forecast = model.forecast({"y": [3.0]}, 1)
    expected = np.angle(forecast.marginals["state"][0] @ np.exp([3j, -3j]))
    assert forecast.means["y"].item() == pytest.approx(expected, abs=0.01)


def test_mean_field_forecast_is_near_the_exact_one():
    evidence = {"watts": [20, 560, 570, 550, 580]}
    exact = gmpitch.load("examples/appliances").forecast(evidence, 2)
    model = gmpitch.load({"extends": "examples/appliances", "inference": {"method": "mean_field"}})
    assert model.forecast(evidence, 2).means["watts"] == pytest.approx(exact.means["watts"], rel=0.03)


@pytest.mark.filterwarnings("error")
def test_draws_that_explode_leave_the_median_of_a_count_autoregression_finite():
    emission = {"type": "poisson", "intercepts": 0.5, "coefficients": 0.25}
    model = gmpitch.load({"variables": {"y": {"size": 1, "parents": ["y(-1)"], "cpd": emission}}})
    medians = model.forecast({"y": [1]}, 6).quantiles["y"][0.5][:, 0]
    assert medians[0] == 2
    assert medians.max() < 10
