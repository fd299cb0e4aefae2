"""The search for starting values: published analyses, many groups, and what the sample must not miss."""

from pathlib import Path

import numpy as np
import pytest
from hmm_recipes import INPUT, create_recipe, declare_chain, declare_emission

import gmpitch
from gmpitch.inference.evidence import Evidence
from gmpitch.learning.start_search import sample_evidence

CASES = Path(__file__).parents[3] / "shared/cases"
GAUSSIAN_HMM = {"rt": declare_emission("gaussian")}
ELK = {"step": declare_emission("gamma", zero_inflated=True), "angle": declare_emission("von_mises")}


def read_case(name):
    pandas = pytest.importorskip("pandas")
    if not CASES.is_dir():
        pytest.skip("the published data sets are not beside the repository")
    return pandas.read_csv(CASES / f"{name}.csv")


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("options", "log_likelihood", "rates", "free_count"),
    [
        ({}, -328.5275, [13.134, 19.713, 29.710], 11),
        ({"initial": "stationary"}, -329.4603, [13.146, 19.721, 29.714], 9),
    ],
)
def test_earthquakes(seed, options, log_likelihood, rates, free_count):
    recipe = create_recipe(s=declare_chain(3, **options), count=declare_emission("poisson"))
    model = gmpitch.learn(recipe, read_case("earthquakes"), seed=seed)
    assert (model.history[-1], model.free_parameters) == pytest.approx((log_likelihood, free_count), abs=1e-4)
    assert np.sort(model.parameters["count"]["rates"].ravel()) == pytest.approx(rates, abs=2e-3)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("parents", "log_likelihood"), [([], -88.73), (["Pacc(-1)"], -44.199), (["Pacc"], -44.289)])
def test_response_times(seed, parents, log_likelihood):
    recipe = create_recipe(Pacc=INPUT, s=declare_chain(2, parents), **GAUSSIAN_HMM)
    model = gmpitch.learn(recipe, read_case("speed").drop(columns="sequence"), seed=seed)
    assert model.history[-1] == pytest.approx(log_likelihood, abs=1e-3)
    assert model.free_parameters == 7 + 2 * len(parents)


@pytest.mark.parametrize("seed", range(6))
def test_elk(seed):
    data = read_case("elk")
    data["dist_water"] = (data["dist_water"] - data["dist_water"].mean()) / data["dist_water"].std()
    model = gmpitch.learn(create_recipe(dist_water=INPUT, s=declare_chain(2, ["dist_water"]), **ELK), data, seed=seed)
    assert model.history[-1] > -1884.78
    step = model.parameters["step"]
    assert np.sort(step["means"].ravel()) == pytest.approx([0.355, 3.364], rel=0.02)
    assert np.sort((step["means"] / np.sqrt(step["shapes"])).ravel()) == pytest.approx([0.378, 4.329], rel=0.02)


@pytest.mark.parametrize("seed", range(6))
def test_lambda_phage(seed):
    base = {"states": list("ACGT"), "parents": ["s"], "cpd": {"type": "table"}}
    model = gmpitch.learn(create_recipe(s=declare_chain(), base=base), read_case("lambda"), seed=seed)
    assert model.history[-1] == pytest.approx(-66678.07, abs=0.1)


def test_slow_regimes_that_the_first_frames_lack_are_found():
    rng, regimes = np.random.default_rng(0), np.repeat([0, 1, 0, 1], [12_000, 6000, 4000, 8000])
    symbols = (rng.random(30_000) < np.where(regimes, 0.45, 0.55)) + 2 * (np.cumsum(rng.random(30_000) < 0.47) % 2)
    recipe = create_recipe(s=declare_chain(), c={"states": 4, "parents": ["s"], "cpd": {"type": "table"}})
    states = gmpitch.learn(recipe, {"c": symbols}).decode({"c": symbols}).states["s"]
    assert max((states == regimes).mean(), (states != regimes).mean()) > 0.95


@pytest.mark.parametrize(("group_count", "seed"), [(12, 0), (30, 1), (40, 2)])
def test_each_of_many_groups_gets_its_own_state(group_count, seed):
    values = 100 * (np.arange(2400) % group_count) + np.random.default_rng(seed).normal(size=2400)
    recipe = create_recipe(s=declare_chain(group_count), y=declare_emission("gaussian"))
    deviations = np.sqrt(gmpitch.learn(recipe, {"y": values}, seed=seed).parameters["y"]["variances"])
    assert 0.7 < deviations.min() < deviations.max() < 1.3


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_state_at_the_end_of_long_data_is_found(seed):
    means = np.append(np.repeat([0, 4] * 100, 100), np.full(60, 30))
    values = means + np.random.default_rng(seed).normal(size=len(means))
    model = gmpitch.learn(create_recipe(s=declare_chain(3), y=declare_emission("gaussian")), {"y": values}, seed=seed)
    assert np.sort(model.parameters["y"]["means"].ravel()) == pytest.approx([0, 4, 30], abs=0.5)


@pytest.mark.parametrize("seed", range(3))
def test_a_left_to_right_chain_takes_its_states_in_order(seed):
    rng, means = np.random.default_rng(seed), np.array([3, 0, 6, 1.5, 8, 3, -2, 5])
    probs = np.eye(8) * 0.9 + np.eye(8, k=1) * 0.1
    probs[-1, -1] = 1
    data = [{"y": rng.normal(np.repeat(means, rng.integers(10, 30, 8)), 0.5)} for _ in range(4)]
    recipe = create_recipe(s=declare_chain(8, initial=np.eye(8)[0], probs=probs), y=declare_emission("gaussian"))
    model = gmpitch.learn(recipe, data, seed=seed, settings={"train.restarts": 6})
    assert model.parameters["y"]["means"].ravel() == pytest.approx(means, abs=0.3)


@pytest.mark.parametrize("seed", range(3))
def test_a_state_that_collapses_onto_tied_values_does_not_win(seed):
    rng = np.random.default_rng(seed)
    values = np.round(rng.normal(np.repeat([0, 6, 0, 6], 20), 2))
    model = gmpitch.learn(create_recipe(s=declare_chain(3), y=declare_emission("gaussian")), {"y": values}, seed=seed)
    assert model.parameters["y"]["variances"].min() > 0.01


@pytest.mark.parametrize("length", [5, 700, 100_000])
def test_the_sample_spans_the_data_and_keeps_sequence_starts(length):
    frames = np.arange(100_000)
    sample = sample_evidence(Evidence({"frame": frames}, frames % length == 0), 3000, np.random.default_rng(0))
    chosen = sample.values["frame"]
    assert 2900 <= len(chosen) <= 3100
    assert np.histogram(chosen, 10, (0, 100_000))[0].min() >= 250
    assert sample.first[0]
    np.testing.assert_array_equal(sample.first[1:], np.diff(chosen // length) > 0)


@pytest.mark.parametrize("parents", [["s"], ["s", "s(-1)"]])
def test_history_includes_the_iterations_of_the_search(parents):
    data = {"y": np.random.default_rng(0).normal(np.repeat([0, 1.5] * 5, 20))}
    recipe = create_recipe(
        s=declare_chain(), y=declare_emission("gaussian", parents), c=declare_emission("poisson", ())
    )
    data["c"] = np.arange(200) % 5  # It does not depend on the chain, so a batch of starts leaves it out.
    model = gmpitch.learn(recipe, data)
    assert np.diff(model.history).min() > -1e-9
    assert model.history[0] + 1 < model.history[-1] == pytest.approx(model.log_likelihood(data))
    assert len(gmpitch.learn(recipe, data, settings={"train.iterations": 3}).history) == 4
