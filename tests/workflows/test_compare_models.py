"""Log-likelihood, AIC and BIC."""

from pathlib import Path

import numpy as np
import pytest

import gmpitch

EMISSION = {"type": "gaussian", "means": [0], "variances": [1]}


def test_models_with_and_without_an_input_are_compared():
    Path("t.csv").write_text("x,y\n1,1\n2,2\n0,0\n")
    plain = {"y": {"size": 1, "cpd": EMISSION}}
    regression = {
        "x": {"size": 1, "cpd": {"type": "input"}},
        "y": {"size": 1, "parents": ["x"], "cpd": EMISSION | {"coefficients": [[1]]}},
    }
    first, second = gmpitch.compare(
        [gmpitch.load({"variables": variables}) for variables in (plain, regression)], "t.csv"
    )
    best = -1.5 * np.log(2 * np.pi)
    assert (first["log_likelihood"], second["log_likelihood"]) == pytest.approx((best - 2.5, best))
    assert (second["AIC"], second["BIC"]) == pytest.approx((6 - 2 * best, 3 * np.log(3) - 2 * best))


def test_impossible_table_scores_minus_infinity():
    Path("t.csv").write_text("timer\n0\n2\n")
    assert gmpitch.compare(gmpitch.load("examples/traffic-light"), "t.csv")[0]["log_likelihood"] == -np.inf


def test_models_of_different_variables_are_refused():
    Path("t.csv").write_text("umbrella,watts\nyes,20\n")
    with pytest.raises(gmpitch.Error, match="cannot be compared"):
        gmpitch.compare([gmpitch.load("examples/umbrella"), gmpitch.load("examples/appliances")], "t.csv")


def test_bic_of_an_autoregression_equals_statsmodels():
    from statsmodels.tsa.ar_model import AutoReg

    values = np.random.default_rng(0).normal(size=30)
    recipe = {"variables": {"y": {"size": 1, "parents": ["y(-1)", "y(-2)"], "cpd": {"type": "gaussian"}}}}
    (row,) = gmpitch.compare(gmpitch.learn(recipe, {"y": values}), {"y": values})
    assert row["BIC"] == pytest.approx(AutoReg(values, 2).fit().bic)
