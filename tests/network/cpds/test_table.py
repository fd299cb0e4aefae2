"""Tables: declared and learned zeros, unseen rows and pseudo-counts."""

import numpy as np
import pytest
from hmm_recipes import create_recipe, declare_chain

import gmpitch

LEFT_TO_RIGHT = {"initial": np.eye(5)[0], "probs": (np.eye(5) + np.eye(5, k=1)) / [[2], [2], [2], [2], [1]]}
LABELS = {"s": [0, 0, 0, 1, 2, 2, 3, 4, 4]}


def test_declared_zeros_are_never_smoothed_or_counted():
    model = gmpitch.learn(create_recipe(s=declare_chain(5, smoothing=1, **LEFT_TO_RIGHT)), LABELS)
    model.save("m.safetensors")
    gmpitch.export_model(model, "m.yaml")
    for fitted in (
        model,
        gmpitch.load("m.safetensors"),
        gmpitch.learn("m.safetensors", LABELS),
        gmpitch.learn("m.yaml", LABELS),
    ):
        assert fitted.free_parameters == 4
        np.testing.assert_allclose(fitted.parameters["s"]["probs"][0], [3 / 5, 2 / 5, 0, 0, 0])
        for name, declared in LEFT_TO_RIGHT.items():
            np.testing.assert_array_equal(fitted.parameters["s"][name] == 0, declared == 0)
    assert np.isfinite(model.history).all()


def test_declared_zeros_survive_a_start_from_another_model():
    dense = gmpitch.learn(create_recipe(s=declare_chain(5, smoothing=1)), LABELS)
    assert (
        gmpitch.learn(
            create_recipe(s=declare_chain(5, smoothing=1, **LEFT_TO_RIGHT)), LABELS, init=dense
        ).free_parameters
        == 4
    )


def test_learned_zeros_make_no_new_data_impossible():
    gmpitch.learn(create_recipe(s=declare_chain(5)), LABELS).save("m.safetensors")
    model = gmpitch.load("m.safetensors")
    assert np.isfinite(model.log_likelihood({"s": [3, 0, 4, 1]}))
    assert model.free_parameters == 24


@pytest.mark.parametrize("seed", range(3))
def test_an_unseen_row_is_uniform_unless_it_was_given(seed):
    labels = {"s": [0, 1, 1, 0, 2]}
    probs = gmpitch.learn(create_recipe(s=declare_chain(3)), labels, seed=seed).parameters["s"]["probs"]
    np.testing.assert_allclose(probs[2], 1 / 3)
    given = gmpitch.learn(create_recipe(s=declare_chain(3, probs=[[0.2, 0.3, 0.5]] * 3)), labels, seed=seed)
    np.testing.assert_allclose(given.parameters["s"]["probs"][2], [0.2, 0.3, 0.5])


def test_even_flattens_the_other_states_and_keeps_the_named_one():
    recipe = create_recipe(s={"states": ["off", "a", "b"], "cpd": {"type": "table", "even": {"off": 2}}})
    probs = gmpitch.learn(recipe, {"s": [0] * 4 + [1] * 4}).parameters["s"]["probs"]
    np.testing.assert_allclose(probs, [1 / 2, 3 / 8, 1 / 8])
