"""Mean-adjusted autoregressions, against Hamilton's published estimates and statsmodels."""

import numpy as np
import pytest
from hmm_recipes import INPUT, compute_score_norm, create_recipe, declare_chain, declare_emission, declare_sticky_chain
from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression
from statsmodels.tsa.regime_switching.tests.test_markov_autoregression import rgnp

import gmpitch


def test_hamiltons_estimates_are_reached_from_no_starting_values():
    model = gmpitch.learn("examples/business-cycle", {"growth": rgnp})
    assert (model.history[-1], model.free_parameters) == pytest.approx((-181.26339, 9), abs=1e-3)
    growth = model.parameters["growth"]
    assert np.sort(growth["means"].ravel()) == pytest.approx([-0.3588, 1.1635], abs=0.005)
    assert growth["coefficients"][0, 0] == pytest.approx([0.0135, -0.0575, -0.2470, -0.2129], abs=0.005)


# Above order 1, statsmodels takes a switching variance from an earlier frame's regime.
@pytest.mark.parametrize(("order", "variances"), [(1, [1, 3]), (2, [2, 2])])
def test_likelihood_with_switching_coefficients_equals_statsmodels(order, variances):
    coefficients, parents = np.array([[0.5, -0.2], [0.1, 0.3]])[:, :order], ["s", "y(-1)", "y(-2)"][: 1 + order]
    parameters = {"means": [-1, 2], "coefficients": coefficients, "variances": variances}
    emission = declare_emission("gaussian", parents, mean_adjusted=True, **parameters)
    chain = declare_chain(initial="stationary", probs=[[0.8, 0.2], [0.1, 0.9]])
    oracle = MarkovAutoregression(rgnp, 2, order, switching_variance=True)
    expected = oracle.loglike(np.array([0.8, 0.1, -1, 2, *variances, *coefficients.T.ravel()]))
    assert gmpitch.load(create_recipe(s=chain, y=emission)).log_likelihood({"y": rgnp}) == pytest.approx(expected)


@pytest.mark.parametrize(("covariance", "tied"), [("diagonal", []), ("full", ["coefficients"]), ("full", ["means"])])
def test_em_on_vectors_with_missing_values_rises_to_a_maximum(covariance, tied):
    parameters = {"means": [[0, 0], [4, -4]], "coefficients": [0.5 * np.eye(2)] * 2, "variances": [[1, 1], [3, 3]]}
    emission = declare_emission("gaussian", ["s", "y(-1)"], 2, mean_adjusted=True, **parameters)
    values = gmpitch.load(create_recipe(s=declare_sticky_chain(), y=emission)).sample(150, seed=0)["y"]
    values[::11, 0] = np.nan
    emission = declare_emission("gaussian", ["s", "y(-1)"], 2, mean_adjusted=True, covariance=covariance, tied=tied)
    settings = {"train.restarts": 1, "train.tolerance": 1e-10}
    model = gmpitch.learn(create_recipe(s=declare_chain(), y=emission), {"y": values}, settings=settings)
    assert np.diff(model.history).min() > -1e-8
    assert compute_score_norm(model, {"y": values}) < 0.01


@pytest.mark.parametrize("parents", [["s"], ["s", "x", "y(-1)"], ["s(-1)", "y(-1)"]])
def test_other_parents_are_refused(parents):
    emission = declare_emission("gaussian", parents, mean_adjusted=True)
    with pytest.raises(gmpitch.Error, match="earlier values of 'y'"):
        gmpitch.learn(create_recipe(x=INPUT, s=declare_chain(), y=emission), {"x": [0.0], "y": [0.0]})
