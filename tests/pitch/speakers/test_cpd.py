"""The `speaker` CPD's M-step, against a general constrained optimiser."""

import numpy as np
import pytest
from scipy.optimize import minimize

import gmpitch
import gmpitch.pitch.speakers.cpd


def create_recipe(max_similarity, **parameters):
    cpd = {"type": "speaker", "max_similarity": max_similarity, **parameters}
    talker = {"states": 2, "cpd": {"type": "table", "probs": [0.5, 0.5], "fixed": ["probs"]}}
    return {"variables": {"talker": talker, "voice": {"size": 3, "parents": ["talker"], "cpd": cpd}}}


@pytest.mark.parametrize("max_similarity", [1.0, 0.5, -0.2])
def test_means_maximise_the_likelihood_under_the_similarity_limit(max_similarity):
    sums = np.array([[9.0, 1, 2], [2, 1, 0]])
    fitted = gmpitch.learn(create_recipe(max_similarity), [{"talker": [0, 1], "voice": sums}])
    constraints = [
        {"type": "eq", "fun": lambda flat: np.linalg.norm(flat.reshape(2, 3), axis=1) - 1},
        {"type": "ineq", "fun": lambda flat: max_similarity - flat[:3] @ flat[3:]},
    ]
    expected = minimize(lambda flat: -flat @ sums.ravel(), [1.0, 0, 0, 0, 1, 0], constraints=constraints, tol=1e-10).x
    np.testing.assert_allclose(fitted.parameters["voice"]["means"].ravel(), expected, atol=1e-4)


def test_zero_and_missing_embeddings_are_no_evidence():
    model = gmpitch.load(create_recipe(1.0, means=[[1, 0, 0], [0, 1, 0]]))
    marginals = model.posteriors({"voice": [[0, 0, 0], [np.nan] * 3, [np.log(3), 0, 5]]}).marginals["talker"]
    np.testing.assert_allclose(marginals[:, 0], [0.5, 0.5, 0.75])
