"""Learned and tuned values enter a new model, and leave the one that learning started from unchanged."""

import numpy as np

import gmpitch


def test_starting_model_is_not_modified():
    start = gmpitch.load("examples/umbrella")
    before = start.parameters
    fitted = gmpitch.learn("examples/umbrella", {"umbrella": [0, 0, 0, 1]}, init=start)
    np.testing.assert_equal(start.parameters, before)
    assert fitted.history[-1] > fitted.history[0] + 0.1
    assert "probs" not in fitted.model_data[0].recipe.data["variables"]["rain"]["cpd"]


def test_tuning_raises_a_weight_that_hides_the_evidence_unless_the_user_set_it():
    key = "variables.umbrella.cpd.weight"
    recipe = {"extends": "examples/umbrella", "variables": {"umbrella": {"cpd": {"weight": 0}}}, "tune": {key: [0, 2]}}
    data = gmpitch.load("examples/umbrella").sample(2000, seed=0)
    tuned = gmpitch.learn(recipe, data)
    assert tuned.network.cpds["umbrella"].options.weight > 0.3
    assert tuned.history
    assert gmpitch.learn(recipe, data, settings={key: 0.01}).network.cpds["umbrella"].options.weight == 0.01
