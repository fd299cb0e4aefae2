"""Decoding without a Viterbi pass, against scipy's densities."""

import numpy as np
import pytest
from scipy.stats import norm

import gmpitch
from gmpitch.inference.engine import Engine
from gmpitch.inference.evidence import ObservationPattern
from gmpitch.inference.independent_frames import find_independent_variables
from gmpitch.runtime.pipeline import Stage, StreamPipeline

PROBS, MEANS, OFFSETS = [0.6, 0.3, 0.1], [-1.0, 0.0, 2.0], [0, 0, 0.5]


def find_variables(**state_entry):
    cpd = {"type": "table", "probs": PROBS, "offsets": {"c": OFFSETS[2]}}
    emission = {"type": "gaussian", "means": [[mean] for mean in MEANS], "variances": [[1]] * 3, "weight": 2}
    variables = {
        "state": {"states": ["a", "b", "c"], "cpd": cpd} | state_entry,
        "x": {"size": 1, "parents": ["state"], "cpd": emission},
    }
    network = gmpitch.load({"variables": variables}).components.network
    return find_independent_variables(Engine(network, ObservationPattern(frozenset({"x"}))), ["x"])


def test_replayed_blocks_give_the_likeliest_state_of_each_frame():
    x = np.random.default_rng(0).normal(size=(200, 1)) * 2
    pipeline = StreamPipeline([Stage("state", ("x",), find_variables()["state"])], ["state"])
    states = np.concatenate([pipeline.push({"x": block})["state"] for block in x.reshape(-1, 2, 1)])
    assert states.tolist() == (np.log(PROBS) + OFFSETS + 2 * norm.logpdf(x, MEANS)).argmax(axis=1).tolist()


@pytest.mark.parametrize(
    "entry",
    [
        {"parents": ["state(-1)"], "cpd": {"type": "table", "probs": [PROBS] * 3, "initial": PROBS}},
        {"static": True},
        {"final": ["b"]},
    ],
    ids=["lagged parent", "static", "final"],
)
def test_variable_that_links_frames_is_not_independent(entry):
    assert not find_variables(**entry)
