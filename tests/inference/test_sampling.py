"""Ancestral sampling, against the distributions that the recipes declare."""

from pathlib import Path

import numpy as np
import pytest
from hmm_recipes import INPUT, create_recipe, declare_chain, declare_emission, declare_sticky_chain
from scipy.special import expit

import gmpitch

LOGIT = {"initial": [1, 0], "intercepts": [[0, -1], [-2, 0]], "coefficients": [[0, 2], [-1, 0]]}


def assert_switches_follow_logit(states, covariates):
    """Check the number of switches from each state, on each side of a covariate of 0, within four deviations."""
    for state, probs in enumerate([expit(-1 + 2 * covariates), expit(-2 - covariates)]):
        for is_chosen in (covariates > 0, covariates <= 0):
            frames = is_chosen & (states[:-1] == state)
            assert abs(((states[1:] != state) - probs)[frames].sum()) < 4 * np.sqrt((probs * (1 - probs))[frames].sum())


def test_transitions_read_the_inputs_of_their_own_frame():
    inputs = np.random.default_rng(0).normal(size=20_000)
    model = gmpitch.load(create_recipe(x=INPUT, s=declare_chain(2, ["x"], **LOGIT)))
    drawn = model.sample(20_000, 0, inputs={"x": inputs})
    np.testing.assert_array_equal(drawn["x"][:, 0], inputs)
    assert drawn["s"][0] == 0
    assert_switches_follow_logit(drawn["s"], inputs[1:])


def test_an_emission_feeds_back_into_the_chain_and_into_itself():
    emission = declare_emission(
        "gaussian", ["s", "y(-2)"], means=[-1, 1], coefficients=[0.5, -0.3], variances=[0.25, 1]
    )
    drawn = gmpitch.load(create_recipe(s=declare_chain(2, ["y(-1)"], **LOGIT), y=emission)).sample(3000, 0)
    states, values = drawn["s"], drawn["y"][:, 0]
    assert_switches_follow_logit(states, values[:-1])
    for state, expected in enumerate([(0.5, -1), (-0.3, 1)]):
        frames = np.flatnonzero(states[2:] == state)
        assert np.polyfit(values[frames], values[frames + 2], 1) == pytest.approx(expected, abs=0.12)


def test_a_switching_vector_autoregression_follows_its_recursion():
    rng = np.random.default_rng(0)
    inputs, means, coefficients = rng.normal(size=50), rng.normal(size=(2, 2)), rng.uniform(-0.3, 0.3, (2, 2, 5))
    cpd = {"type": "gaussian", "means": means, "coefficients": coefficients, "variances": 1e-20}
    emission = {"size": 2, "parents": ["s", "y(-2)", "x", "y(-1)"], "cpd": cpd}
    model = gmpitch.load(create_recipe(x=INPUT, s=declare_sticky_chain(), y=emission))
    drawn = model.sample(50, 0, inputs={"x": inputs})
    assert set(drawn["s"]) == {0, 1}
    expected = [np.zeros(2), np.zeros(2)]
    for state, value in zip(drawn["s"], inputs, strict=True):
        expected.append(means[state] + coefficients[state] @ [*expected[-2], value, *expected[-1]])
    np.testing.assert_allclose(drawn["y"], expected[2:], atol=1e-8)


def test_a_discrete_input_selects_the_row():
    child = {"states": 2, "parents": ["group"], "cpd": {"type": "table", "probs": [[1, 0], [0, 1]]}}
    model = gmpitch.load(create_recipe(group={"states": ["a", "b"], "cpd": {"type": "input"}}, child=child))
    assert model.sample(3, inputs={"group": ["b", "a", "b", "b"]})["child"].tolist() == [1, 0, 1]


def test_a_discrete_lag_uses_initial_until_its_parent_exists():
    cpd = {"type": "table", "initial": [0, 1], "probs": [[0, 1], [1, 0]]}
    model = gmpitch.load(create_recipe(s={"states": 2, "parents": ["s(-2)"], "cpd": cpd}))
    assert model.sample(7)["s"].tolist() == [1, 1, 0, 0, 1, 1, 0]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (None, "'x' is an input, which is never sampled"),
        ({"x": [1, 2]}, "found 2 frames of the input 'x'; expected 3"),
        ({"x": [1, np.nan, 2]}, "frame 1: the input 'x' is missing"),
        ([{"x": [1, 2, 3]}] * 2, "several sequences"),
    ],
)
def test_unusable_inputs_are_refused(inputs, message):
    model = gmpitch.load(create_recipe(x=INPUT, s=declare_chain(2, ["x"], **LOGIT)))
    with pytest.raises(gmpitch.Error, match=message):
        model.sample(3, inputs=inputs)


@pytest.mark.parametrize("arguments", [(3, -1), (2.5,), (-1,), ("3",), (3, 0.5)])
def test_invalid_arguments_are_refused(arguments):
    with pytest.raises(gmpitch.Error, match="expected"):
        gmpitch.load(create_recipe(s=declare_sticky_chain())).sample(*arguments)


def test_a_diverging_autoregression_is_refused():
    emission = declare_emission("gaussian", ["y(-1)"], means=1, coefficients=1000, variances=1)
    with pytest.raises(gmpitch.Error, match="'y' diverge"):
        gmpitch.load(create_recipe(y=emission)).sample(200)


def test_the_command_draws_one_sequence_for_each_sequence_of_inputs(run_command):
    emission = declare_emission("gaussian", ["x"], means=0, coefficients=10, variances=1e-12)
    gmpitch.load(create_recipe(x=INPUT, y=emission)).save("m.safetensors")
    Path("x.csv").write_text("sequence,x\na,1\na,2\nb,3\n")
    rows = run_command("sample", "m.safetensors", "--inputs", "x.csv").out.splitlines()[1:]
    assert [row.split(",")[0] for row in rows] == ["a", "a", "b"]
    np.testing.assert_allclose(np.loadtxt(rows, delimiter=",", usecols=(1, 2)), [[1, 10], [2, 20], [3, 30]], atol=1e-4)
    assert "--inputs" in run_command("sample", "m.safetensors").err
