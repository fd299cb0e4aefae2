"""ML and EM: against counting, hmmlearn, and the models that generated the data."""

import numpy as np
import pytest
from enumeration import draw_distributions, draw_evidence, draw_recipe
from hmmlearn.hmm import GaussianHMM

import gmpitch

PARAMETERS = ("probs", "initial", "means", "variances", "covariances", "weights")


def declare_hmm(emission, count=2, size=1, **chain):
    state = {"states": count, "parents": ["s(-1)"], "cpd": {"type": "table", **chain}}
    return {"variables": {"s": state, "x": {"size": size, "parents": ["s"], "cpd": emission}}}


def remove_values(recipe):
    """The recipe without its values."""
    variables = recipe["variables"]
    cpds = {
        name: {k: v for k, v in variable["cpd"].items() if k not in PARAMETERS} for name, variable in variables.items()
    }
    return {"variables": {name: variable | {"cpd": cpds[name]} for name, variable in variables.items()}}


def test_labelled_data_gives_counts_and_moments():
    data = [{"s": [0, 0, 1, 1, 1], "x": [1, 3, 10, 11, 15]}, {"s": [0, 1], "x": [2, 12]}]
    fitted = gmpitch.learn(declare_hmm({"type": "gaussian"}, smoothing=1), data).parameters
    np.testing.assert_allclose(fitted["s"]["probs"], [[2 / 5, 3 / 5], [1 / 4, 3 / 4]])
    np.testing.assert_allclose(fitted["s"]["initial"], [3 / 4, 1 / 4])
    np.testing.assert_allclose([fitted["x"]["means"], fitted["x"]["variances"]], [[[2], [12]], [[2 / 3], [3.5]]])
    emission = {"type": "gaussian", "means": [0, 10], "fixed": ["means"], "tied": ["variances"]}
    fitted = gmpitch.learn(declare_hmm(emission), data).parameters["x"]
    np.testing.assert_allclose([fitted["means"], fitted["variances"]], [[[0], [10]], [[44 / 7], [44 / 7]]])


@pytest.mark.parametrize("kind", ["diag", "full", "tied"])
def test_one_step_equals_hmmlearn(kind):
    rng = np.random.default_rng(0)
    initial, probs, means = (
        draw_distributions(rng, (3,), 0),
        draw_distributions(rng, (3, 3), 0),
        rng.normal(size=(3, 2)),
    )
    covariance_section = {"variances": np.ones((3, 2))} if kind == "diag" else {"covariances": [np.eye(2)] * 3}
    emission = {
        "type": "gaussian",
        "means": means,
        **covariance_section,
        "tied": list(covariance_section) if kind == "tied" else [],
    }
    data = [rng.normal(size=(length, 2)) @ [[1, 0.5], [0, 1]] for length in (50, 7, 120)]
    recipe = declare_hmm(emission, 3, 2, initial=initial, probs=probs)
    actual = gmpitch.learn(recipe, [{"x": x} for x in data], settings={"train.iterations": 1}).parameters
    oracle = GaussianHMM(3, kind, n_iter=1, init_params="", covars_prior=0, covars_weight=0)
    oracle.startprob_, oracle.transmat_, oracle.means_, oracle.n_features = initial, probs, means, 2
    oracle.covars_ = np.eye(2) if kind == "tied" else next(iter(covariance_section.values()))
    oracle.fit(np.concatenate(data), [50, 7, 120])
    expected = {"initial": oracle.startprob_, "probs": oracle.transmat_, "means": oracle.means_}
    expected |= (
        {"variances": np.einsum("kdd->kd", oracle.covars_)} if kind == "diag" else {"covariances": oracle.covars_}
    )
    for name, values in (actual["s"] | actual["x"]).items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("seed", range(40))
def test_the_objective_never_falls(seed):
    rng = np.random.default_rng(seed)
    recipe = draw_recipe(rng)
    model = gmpitch.load(recipe)
    data = [draw_evidence(rng, recipe, model.sample(length, seed + length)) for length in (40, 3, 25)]
    for variable in recipe["variables"].values():
        cpd = variable["cpd"]
        for name in {"probs", "means", "variances"}.intersection(cpd):
            cpd.setdefault(str(rng.choice(["fixed", "tied", "free", "free"])), []).append(name)
        cpd |= {"smoothing": 0.5} if cpd["type"] == "table" and rng.random() < 0.5 else {}
        cpd["tied"], _ = sorted(cpd.get("tied", [])), cpd.pop("free", None)
    history = gmpitch.learn(recipe, data, settings={"train.iterations": 12, "train.tolerance": 0}).history
    assert np.diff(history[1:]).min() > -1e-8
    assert history[-1] > history[0]


def create_reference_recipes():
    rng = np.random.default_rng(1)

    def draw_sticky_chain(count):
        return {
            "initial": np.full(count, 1 / count),
            "probs": 0.85 * np.eye(count) + 0.15 * draw_distributions(rng, (count,) * 2, 0),
        }

    def draw_moments(*shape):
        return {"means": 2.5 * rng.normal(size=shape), "variances": rng.uniform(0.3, 1.5, shape)}

    table = declare_hmm({"type": "table", "probs": rng.dirichlet(np.full(6, 0.4), 4)}, 4, **draw_sticky_chain(4))
    table["variables"]["x"] |= {"size": None, "states": 6}
    covariances = [[[1, c], [c, 1]] for c in (-0.9, 0, 0.9)]
    full = {"type": "gaussian", "covariance": "full", "means": np.zeros((3, 2)), "covariances": covariances}
    mixture = {"type": "mixture", "components": 2, "weights": [[0.4, 0.6]] * 3, **draw_moments(3, 2, 2)}
    factorial = declare_hmm({"type": "gaussian", **draw_moments(3, 2, 2)}, 3, 2, **draw_sticky_chain(3))
    factorial["variables"]["t"] = {"states": 2, "parents": ["t(-1)"], "cpd": {"type": "table", **draw_sticky_chain(2)}}
    factorial["variables"]["x"]["parents"] = ["s", "t"]
    return {
        "table": table,
        "gaussian": declare_hmm({"type": "gaussian", **draw_moments(6, 2)}, 6, 2, **draw_sticky_chain(6)),
        "full": declare_hmm(full, 3, 2, **draw_sticky_chain(3)),
        "mixture": declare_hmm(mixture, 3, 2, **draw_sticky_chain(3)),
        "factorial": factorial,
    }


@pytest.mark.parametrize(("seed", "missing"), [(0, 0.0), (1, 0.2)])
@pytest.mark.parametrize("name", create_reference_recipes())
def test_em_from_no_values_recovers_the_generating_model(name, seed, missing):
    recipe, rng = create_reference_recipes()[name], np.random.default_rng(seed)
    truth = gmpitch.load(recipe)
    data = [truth.sample(length, length)["x"] for length in (2500, 1500, 700, 300)]
    data = [{"x": np.where(rng.random(x.shape) < missing, -1 if name == "table" else np.nan, x)} for x in data]
    model, held_out = gmpitch.learn(remove_values(recipe), data, seed=seed), {"x": truth.sample(20_000, 9)["x"]}
    assert model.converged
    assert (truth.log_likelihood(held_out) - model.log_likelihood(held_out)) / 20_000 < 0.02


def test_sparse_labels_fix_the_order_of_states():
    recipe = create_reference_recipes()["gaussian"]
    drawn = gmpitch.load(recipe).sample(4000, 0)
    model = gmpitch.learn(remove_values(recipe), {"x": drawn["x"], "s": np.where(np.arange(4000) % 50, -1, drawn["s"])})
    np.testing.assert_allclose(model.parameters["x"]["means"], recipe["variables"]["x"]["cpd"]["means"], atol=0.3)


def test_empty_states_and_collapsing_variances_stay_finite():
    data = {"x": np.repeat([1.0, 5.0, 1.0], 30)}
    model = gmpitch.learn(declare_hmm({"type": "mixture", "components": 2}, 5), data)
    assert all(
        np.isfinite(values).all() for cpd_parameters in model.parameters.values() for values in cpd_parameters.values()
    )
    assert np.diff(model.history).min() > -1e-6
    assert set(model.decode(data).states["s"][:30]).isdisjoint(model.decode(data).states["s"][30:60])


def test_the_same_seed_gives_the_same_file_and_init_continues(tmp_path):
    recipe = create_reference_recipes()["gaussian"]
    data, short = {"x": gmpitch.load(recipe).sample(500, 0)["x"]}, {"train.iterations": 3, "train.restarts": 1}
    for name in "ab":
        (model := gmpitch.learn(remove_values(recipe), data, settings=short, seed=4)).save(name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert not model.converged
    assert gmpitch.learn(remove_values(recipe), data, init="a").history[0] == pytest.approx(model.history[-1])


def test_comparing_models_by_aic_and_bic():
    data = {"umbrella": [0, 0, 1, 0, 0]}
    (row,) = gmpitch.compare(gmpitch.load("examples/umbrella"), data)
    assert (row["log_likelihood"], row["free_parameters"]) == pytest.approx((-3.3725, 5), abs=1e-4)
    assert (row["AIC"], row["BIC"]) == pytest.approx((6.745 + 10, 6.745 + 5 * np.log(5)), abs=1e-3)
