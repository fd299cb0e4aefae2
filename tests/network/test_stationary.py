"""`initial: stationary`, against eigenvectors and numerical derivatives."""

import numpy as np
import pytest
from hmm_recipes import compute_score_norm, create_recipe, declare_chain

import gmpitch

PROBS = np.array([[0.8, 0.2, 0], [0.1, 0.6, 0.3], [0.5, 0.1, 0.4]])


def test_the_first_frame_has_the_stationary_distribution_of_its_group():
    chain = {"states": 3, "parents": ["s(-1)", "g"], "cpd": {"type": "table", "initial": "stationary"}}
    chain["cpd"]["probs"] = np.stack([PROBS, PROBS[::-1]], axis=1)
    model = gmpitch.load(create_recipe(g={"states": 2, "cpd": {"type": "input"}}, s=chain))
    for group, probs in enumerate([PROBS, PROBS[::-1]]):
        expected = np.linalg.matrix_power(probs, 500)[0]
        np.testing.assert_allclose(model.posteriors({"g": [group]}).marginals["s"][0], expected)
    assert model.free_parameters == 10
    assert "stationary start" in model.describe()


@pytest.mark.parametrize("lengths", [[200], [2] * 100, [1] * 200 + [30]])
def test_learning_maximises_the_likelihood_with_the_start(lengths):
    recipe = create_recipe(s=declare_chain(3, initial="stationary", probs=PROBS))
    truth = gmpitch.load(recipe)
    data = [truth.sample(length, seed) for seed, length in enumerate(lengths)]
    model = gmpitch.learn(recipe, data, settings={"train.tolerance": 1e-10})
    assert np.diff(model.history).min() > -1e-8
    assert compute_score_norm(model, data) < 0.01
    model.save("m.safetensors")
    assert gmpitch.load("m.safetensors").log_likelihood(data) == pytest.approx(model.history[-1])
    assert (model.parameters["s"]["probs"][0, 2], model.free_parameters) == (0, 5)


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        (declare_chain(2, initial="stationary", probs=np.eye(2)), "not unique"),
        (declare_chain(2, ["s(-2)"], initial="stationary"), r"needs s\(-1\) as the only parent"),
        ({"states": 2, "cpd": {"type": "table", "initial": "stationary"}}, r"needs s\(-1\)"),
    ],
)
def test_a_chain_without_one_stationary_distribution_is_refused(chain, message):
    with pytest.raises(gmpitch.Error, match=message):
        gmpitch.load(create_recipe(s=chain))
