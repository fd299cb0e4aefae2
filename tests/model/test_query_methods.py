"""The arguments and results of a model's queries."""

import pickle
from collections import Counter

import numpy as np
import pytest

import gmpitch

WEEK = {"umbrella": ["yes", "no", "yes"]}


@pytest.fixture(scope="module")
def model():
    return gmpitch.load("examples/umbrella")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.sample(3, seed=-1), "seed=-1"),
        (lambda model: model.sample(2.5), "frames=2.5"),
        (lambda model: model.live(lag=0.05), "the lag counts frames of evidence: found lag=0.05"),
        (lambda model: model.best_paths(WEEK, "2"), "k='2'"),
        (lambda model: model.sample_paths(WEEK, 0), "count=0"),
        (lambda model: model.forecast(WEEK, 0), "steps=0"),
        (lambda model: model.forecast(WEEK, 1, levels=[95]), "probabilities between 0 and 1"),
        (lambda model: model.posteriors(WEEK, ["rian"]), "did you mean 'rain'"),
    ],
)
def test_invalid_argument_is_refused_by_name(model, call, message):
    with pytest.raises(gmpitch.Error, match=message):
        call(model)


def test_drawn_paths_follow_the_posterior(model):
    draws = model.sample_paths(WEEK, 4000, seed=0)
    counts = Counter(tuple(draw.states["rain"]) for draw in draws)
    for path in model.best_paths(WEEK, 8):
        expected = np.exp(path.log_prob - model.log_likelihood(WEEK))
        assert counts[tuple(path.states["rain"])] / 4000 == pytest.approx(expected, abs=0.025)
    assert [draw.log_prob for draw in model.sample_paths(WEEK, 4000, seed=0)] == [draw.log_prob for draw in draws]


def test_sample_of_integer_names_is_read_back_as_the_same_states():
    cpd = {"type": "table", "probs": [0, 0, 1]}
    model = gmpitch.load({"variables": {"die": {"states": [1, 2, 3], "cpd": cpd}}})
    assert model.sample(2)["die"].tolist() == [3, 3]
    assert model.log_likelihood(model.sample(2)) == 0


def test_model_and_results_can_be_pickled(model):
    restored_model, restored_result = pickle.loads(pickle.dumps((model, model.posteriors(WEEK))))
    assert restored_model.log_likelihood(WEEK) == pytest.approx(restored_result.log_likelihood)
    assert restored_result.marginals["umbrella"][:, 0].tolist() == [1, 0, 1]
