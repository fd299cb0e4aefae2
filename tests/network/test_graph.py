"""Parsing a recipe's variables into a graph."""

import pytest
from hmm_recipes import INPUT, create_recipe, declare_chain, declare_emission

import gmpitch


def test_continuous_parents_become_covariates_in_their_listed_order():
    emission = declare_emission("gaussian", ["y(-12)", "s", "x"], size=2)
    model = gmpitch.load(create_recipe(y=emission, s=declare_chain(3), x=INPUT | {"size": 4}))
    assert model.network.cpds["y"].parameter_shapes["coefficients"] == (3, 2, 6)
    assert "y <- s, y(-12), x  (size 2, gaussian)" in model.describe()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"y": declare_emission("gaussian", ["y"])}, "cycle"),
        ({"y": declare_emission("gaussian", ["y(1)"])}, r"expected NAME"),
        ({"y": declare_emission("gaussian", ["y(-99999)"])}, "the limit is 10,000"),
        ({"x": INPUT | {"parents": ["x(-1)"]}}, "an input has no distribution"),
        ({"x": {"cpd": {"type": "input"}}}, "an input needs"),
        ({"x": INPUT, "d": {"states": 2, "parents": ["x"], "cpd": {"type": "deterministic"}}}, "'x' is continuous"),
        ({"x": INPUT | {"size": 2000}, "y": declare_emission("gaussian", ["x"])}, "the limit is 1,000"),
    ],
)
def test_an_invalid_graph_is_refused(variables, message):
    with pytest.raises(gmpitch.Error, match=message):
        gmpitch.load(create_recipe(**variables))
