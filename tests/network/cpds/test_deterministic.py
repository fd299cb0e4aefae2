"""Deterministic CPDs: what is learned, and registered functions."""

import numpy as np
import pytest
from hmm_recipes import create_recipe

import gmpitch

SEQUENCES = [{"s": [0, 1, 0]}] * 3 + [{"s": [1, 0]}]


def create_toggle(**cpd):
    return create_recipe(s={"states": 2, "parents": ["s(-1)"], "cpd": {"type": "deterministic", **cpd}})


@pytest.mark.parametrize(("fixed", "expected", "free_count"), [([], [0.75, 0.25], 1), (["initial"], [0.5, 0.5], 0)])
def test_initial_is_learned_unless_it_is_fixed(fixed, expected, free_count):
    gmpitch.learn(create_toggle(map=[1, 0], initial=[0.5, 0.5], fixed=fixed), SEQUENCES).save("m.safetensors")
    model = gmpitch.load("m.safetensors")
    assert model.parameters["s"]["initial"] == pytest.approx(expected)
    assert model.parameters["s"]["map"].tolist() == [1, 0]
    assert model.free_parameters == free_count


def test_an_initial_state_number_has_nothing_to_learn():
    model = gmpitch.learn(create_toggle(map=[1, 0], initial=0), SEQUENCES[:3])
    assert (model.parameters["s"]["initial"].tolist(), model.free_parameters) == ([1, 0], 0)


def test_a_registered_function_computes_the_map():
    gmpitch.register_function("reverse_states")(lambda variable: np.arange(variable.parent_shape[0])[::-1])
    assert gmpitch.load(create_toggle(function="reverse_states", initial=1)).sample(3)["s"].tolist() == [1, 0, 1]
