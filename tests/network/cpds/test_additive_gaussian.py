"""Additive Gaussians, against SciPy's densities, enumeration and least squares."""

from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import gmpitch

TERMS = [[[0, 1], [3, 0]], [[1, 0], [0, 4], [-3, 2]]]
COVARIANCE = np.array([[0.5, 0.2], [0.2, 0.8]])
COEFFICIENTS = np.array([[2.0], [-1.0]])
TRANSITIONS = {"a": np.array([[0.9, 0.1], [0.2, 0.8]]), "b": 0.05 + 0.85 * np.eye(3)}


def create_recipe(emission, *, is_given=True, has_input=False):
    variables = {"x": {"size": 1, "cpd": {"type": "input"}}} if has_input else {}
    for name, probs in TRANSITIONS.items():
        values = {"probs": probs, "initial": np.full(len(probs), 1 / len(probs))} if is_given else {}
        variables[name] = {"states": len(probs), "parents": [f"{name}(-1)"], "cpd": {"type": "table", **values}}
    cpd = {"type": "gaussian", "additive": True, **emission}
    return {"variables": variables | {"y": {"size": 2, "parents": list(variables), "cpd": cpd}}}


@pytest.fixture(scope="module")
def truth():
    return gmpitch.load(create_recipe({"means": TERMS, "covariances": COVARIANCE}))


def test_queries_equal_enumeration_with_a_covariate_and_missing_dimensions():
    emission = {"means": TERMS, "covariances": COVARIANCE, "coefficients": COEFFICIENTS}
    model = gmpitch.load(create_recipe(emission, has_input=True))
    x, y = np.array([0.5, -1, 2]), np.array([[1, 2], [np.nan, 3], [4, -1]])
    scores = {}
    for a, b in product(product(range(2), repeat=3), product(range(3), repeat=3)):
        score = np.log(TRANSITIONS["a"][a[:-1], a[1:]].prod() * TRANSITIONS["b"][b[:-1], b[1:]].prod() / 6)
        for frame, present in enumerate(~np.isnan(y)):
            mean = np.add(TERMS[0][a[frame]], TERMS[1][b[frame]]) + COEFFICIENTS[:, 0] * x[frame]
            score += multivariate_normal.logpdf(y[frame, present], mean[present], COVARIANCE[present][:, present])
        scores[a, b] = score
    best = model.decode({"x": x, "y": y})
    assert model.log_likelihood({"x": x, "y": y}) == pytest.approx(logsumexp(list(scores.values())))
    assert (tuple(best.states["a"]), tuple(best.states["b"])) == max(scores, key=scores.get)


def test_labelled_data_gives_the_least_squares_fit(truth):
    data, x = truth.sample(400, seed=0), np.random.default_rng(0).normal(5, 1, (400, 1))
    data |= {"x": x, "y": data["y"] + x @ COEFFICIENTS.T}
    model = gmpitch.learn(create_recipe({"covariance": "full"}, is_given=False, has_input=True), data)
    design = np.hstack([np.eye(2)[data["a"]], np.eye(3)[data["b"]][:, 1:], x])
    weights = np.linalg.lstsq(design, data["y"])[0]
    np.testing.assert_allclose(model.parameters["y"]["means"], np.insert(weights[:-1], 2, 0, axis=0), atol=1e-8)
    np.testing.assert_allclose(model.parameters["y"]["coefficients"], weights[-1:].T, atol=1e-8)
    np.testing.assert_allclose(model.parameters["y"]["covariances"], np.cov((data["y"] - design @ weights).T, ddof=0))
    assert model.network.cpds["y"].free_parameters == weights.size + 3


@pytest.mark.parametrize(("seed", "covariance"), [(0, "full"), (1, "diagonal")])
def test_em_from_no_starting_values_beats_the_true_parameters(seed, covariance):
    covariance_section = {"covariances": COVARIANCE} if covariance == "full" else {"variances": [0.5, 0.8]}
    truth = gmpitch.load(create_recipe({"means": TERMS, **covariance_section}))
    y = truth.sample(600, seed)["y"]
    y[np.random.default_rng(seed).random(y.shape) < 0.1] = np.nan
    model = gmpitch.learn(create_recipe({"covariance": covariance}, is_given=False), {"y": y}, seed=seed)
    assert np.diff(model.history).min() > -1e-7
    assert 0 < model.history[-1] - truth.log_likelihood({"y": y}) < 25


def test_analyses_equal_those_of_a_gaussian_with_the_same_joint_means(truth):
    recipe = create_recipe({"covariances": COVARIANCE, "tied": ["covariances"], "additive": False})
    recipe["variables"]["y"]["cpd"]["means"] = np.array(TERMS[0])[:, None] + TERMS[1]
    dense, data = gmpitch.load(recipe), truth.sample(300, seed=0)
    evidence = {"y": data["y"]}
    np.testing.assert_allclose(
        truth.compute_residuals(evidence)["y"], dense.compute_residuals(evidence)["y"], atol=1e-8
    )
    np.testing.assert_allclose(*(model.forecast(evidence, 2).quantiles["y"][0.95] for model in (truth, dense)))
    fitted = gmpitch.learn(create_recipe({"covariance": "full"}, is_given=False), data)
    design = np.hstack([np.eye(2)[data["a"]], np.eye(3)[data["b"]][:, 1:]])
    variances = np.outer(np.linalg.inv(design.T @ design).diagonal(), fitted.parameters["y"]["covariances"].diagonal())
    errors = fitted.estimate_standard_errors(data)["y"]["means"]
    np.testing.assert_allclose(errors, np.insert(np.sqrt(variances), 2, 0, axis=0), rtol=0.01)
    gmpitch.export_model(fitted, "m.yaml")
    assert gmpitch.load("m.yaml").log_likelihood(data) == pytest.approx(fitted.history[-1])


def test_too_many_joint_states_are_refused_with_the_key_for_mean_field():
    chain = {"type": "table", "probs": [[0.9, 0.1]] * 2, "initial": [0.5, 0.5]}
    variables = {f"s{index}": {"states": 2, "parents": [f"s{index}(-1)"], "cpd": chain} for index in range(30)}
    cpd = {"type": "gaussian", "additive": True, "means": np.ones(60), "variances": [1]}
    model = gmpitch.load({"variables": variables | {"y": {"size": 1, "parents": list(variables), "cpd": cpd}}})
    with pytest.raises(gmpitch.Error, match="mean_field"):
        model.decode({"y": model.sample(5, seed=0)["y"]})
