"""Structured mean field against exact inference."""

import numpy as np
import pytest
from scipy.stats import norm

import gmpitch

MEAN_FIELD = {"inference": {"method": "mean_field"}}


def declare_table(rng, parents, shape, initial_shape=None):
    cpd = {"type": "table", "probs": rng.dirichlet(np.ones(shape[-1]), shape[:-1])}
    if initial_shape:
        cpd["initial"] = rng.dirichlet(np.ones(shape[-1]), initial_shape[:-1])
    return {"states": shape[-1], "parents": parents, "cpd": cpd}


def create_coupled_case(seed):
    """Three chains that are coupled by a table, a dense emission and an additive one, with gaps in the evidence."""
    rng = np.random.default_rng(seed)
    additive = {"means": rng.normal(size=(9, 2)), "covariances": [[1, 0.4], [0.4, 2]], "coefficients": [[1], [-1]]}
    variables = {
        "x": {"size": 1, "cpd": {"type": "input"}},
        "known": declare_table(rng, [], (2,)),
        "a": declare_table(rng, ["a(-1)", "b(-1)", "known"], (2, 3, 2, 2), (2, 2)),
        "b": declare_table(rng, ["b(-1)"], (3, 3), (3,)),
        "c": declare_table(rng, ["c(-1)", "a"], (2, 2, 2), (2, 2)),
        "symbol": declare_table(rng, ["c", "b"], (2, 3, 3)),
        "count": {"size": 1, "parents": ["b", "a"], "cpd": {"type": "poisson", "rates": rng.uniform(1, 5, (3, 2))}},
        "y": {
            "size": 2,
            "parents": ["a", "known", "b", "c", "x"],
            "cpd": {"type": "gaussian", "additive": True, **additive},
        },
    }
    recipe = {"variables": variables}
    sequences = []
    for length in (12, 1, 7):
        x = rng.normal(size=length)
        sample = gmpitch.load(recipe).sample(length, seed, inputs={"x": x})
        sample["y"][rng.random((length, 2)) < 0.2] = np.nan
        sample["symbol"][rng.random(length) < 0.2] = -1
        sequences.append({"x": x} | {name: sample[name] for name in ("known", "symbol", "count", "y")})
    return recipe, sequences


def create_factorial_recipe(chain_count, size, rng=None):
    """Binary chains with an additive emission. Without `rng`, it has no values."""
    values = {"probs": [[0.95, 0.05], [0.05, 0.95]], "initial": [0.5, 0.5]} if rng else {}
    variables = {
        f"s{index}": {"states": 2, "parents": [f"s{index}(-1)"], "cpd": {"type": "table", **values}}
        for index in range(chain_count)
    }
    values = {"means": rng.normal(size=(2 * chain_count, size)), "variances": np.full(size, 0.25)} if rng else {}
    emission = {"size": size, "parents": list(variables), "cpd": {"type": "gaussian", "additive": True, **values}}
    return {"variables": variables | {"y": emission}, **MEAN_FIELD}


def score_path(model, sequences, path):
    """The exact log probability of a path, with its states given as evidence."""
    offsets = np.cumsum([len(sequence["x"]) for sequence in sequences])[:-1]
    parts = {name: np.split(path.states[name], offsets) for name in "abc"}
    return model.log_likelihood(
        [sequence | {name: parts[name][index] for name in parts} for index, sequence in enumerate(sequences)]
    )


@pytest.mark.parametrize("seed", range(6))
def test_bound_is_below_the_likelihood_and_paths_have_their_exact_scores(seed):
    recipe, sequences = create_coupled_case(seed)
    exact, approximate = gmpitch.load(recipe), gmpitch.load(recipe | MEAN_FIELD)
    best = approximate.decode(sequences)
    assert best.log_prob <= exact.decode(sequences).log_prob + 1e-9
    assert 0 < exact.log_likelihood(sequences) - approximate.log_likelihood(sequences) < 5
    for path in (best, *approximate.sample_paths(sequences, 2, seed=0)):
        assert path.is_approximate
        assert path.log_prob == pytest.approx(score_path(exact, sequences, path))


def test_it_is_exact_when_only_one_chain_is_hidden():
    recipe, sequences = create_coupled_case(0)
    sequences = [sequence | {"b": sequence["known"], "c": 1 - sequence["known"]} for sequence in sequences]
    exact, approximate = (gmpitch.load(recipe | section).posteriors(sequences) for section in ({}, MEAN_FIELD))
    assert (exact.is_approximate, approximate.is_approximate) == (False, True)
    assert approximate.log_likelihood == pytest.approx(exact.log_likelihood)
    for name in ("a", "b"):
        np.testing.assert_allclose(approximate.marginals[name], exact.marginals[name], atol=1e-10)


def test_it_is_exact_when_the_terms_are_orthogonal():
    recipe = create_factorial_recipe(3, 3, np.random.default_rng(0))
    recipe["variables"]["y"]["cpd"]["means"] = np.kron(np.eye(3), [[0], [1]])
    approximate, exact = gmpitch.load(recipe), gmpitch.load(recipe | {"inference": {"method": "exact"}})
    evidence = {"y": exact.sample(50, seed=0)["y"]}
    assert approximate.log_likelihood(evidence) == pytest.approx(exact.log_likelihood(evidence))
    assert approximate.decode(evidence).log_prob == pytest.approx(exact.decode(evidence).log_prob)


@pytest.mark.parametrize("seed", range(2))
def test_variational_em_never_lowers_the_bound(seed):
    recipe, sequences = create_coupled_case(seed)
    model = gmpitch.learn(recipe | MEAN_FIELD, sequences, settings={"train.iterations": 8})
    assert np.diff(model.history).min() > -1e-7
    assert model.history[-1] > model.history[0] + 5
    exact = gmpitch.learn(recipe, sequences, init=model, settings={"train.iterations": 1})
    assert model.history[-1] <= exact.history[0]


def test_thirty_chains_are_learned_and_decoded():
    sample = gmpitch.load(create_factorial_recipe(30, 30, np.random.default_rng(0))).sample(1500, seed=0)
    settings = {"train.restarts": 1, "train.iterations": 15}
    evidence = {"y": sample.pop("y")}
    states = gmpitch.learn(create_factorial_recipe(30, 30), evidence, settings=settings).decode(evidence).states
    agreement = abs((2 * np.array(list(sample.values())) - 1) @ (2 * np.array(list(states.values())).T - 1)) / 1500
    assert agreement.max(axis=1).mean() > 0.9


@pytest.mark.parametrize(("size", "persistence"), [(12, 0.7), (5, 0.99)])
def test_decoding_escapes_the_local_optima_of_correlated_terms(size, persistence):
    recipe = create_factorial_recipe(12, size, np.random.default_rng(1))
    recipe["variables"]["y"]["cpd"]["variances"] = np.full(size, 0.02)
    for index in range(12):
        recipe["variables"][f"s{index}"]["cpd"]["probs"] = 1 - persistence + (2 * persistence - 1) * np.eye(2)
    model = gmpitch.load(recipe)
    sample = model.sample(600, seed=0)
    states = model.decode({"y": sample["y"]}).states
    assert np.mean([states[name] == sample[name] for name in states]) > 0.97


def test_labelled_chains_need_no_joint_states():
    model = gmpitch.load(create_factorial_recipe(30, 2, np.random.default_rng(0)))
    sample = model.sample(1, seed=0)
    terms = model.parameters["y"]["means"].reshape(30, 2, 2)
    mean = sum(terms[index, sample[f"s{index}"][0]] for index in range(30))
    assert model.log_likelihood(sample) == pytest.approx(30 * np.log(0.5) + norm.logpdf(sample["y"], mean, 0.5).sum())


def test_queries_that_need_exact_inference_are_refused():
    model = gmpitch.load({"extends": "examples/appliances", **MEAN_FIELD})
    assert "Mean field, which is approximate: 2 chains that share watts" in model.describe()
    for query in (model.filter, model.compute_residuals, model.estimate_standard_errors):
        with pytest.raises(gmpitch.Error, match=r"needs `inference: \{method: exact\}`"):
            query({"watts": [20]})
