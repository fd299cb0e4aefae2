"""The exact E-step: its shortcut for a short chain gives the engine's results."""

import numpy as np
import pytest
from hmm_recipes import create_recipe, declare_chain, declare_emission

import gmpitch
from gmpitch.inference.engine import Engine
from gmpitch.inference.evidence import validate_evidence
from gmpitch.inference.expectation import compute_expected_statistics
from gmpitch.learning.e_step import ExactEStep


def create_network_recipe(initial, switch=0.1):
    symbols = {"states": 3, "parents": ["s"], "cpd": {"type": "table", "probs": [[0.5, 0.5, 0], [0, 1, 0]]}}
    chain = declare_chain(2, initial=initial, probs=[[1 - switch, switch], [switch, 1 - switch]])
    return create_recipe(s=chain, y=declare_emission("gaussian", means=[0, 5], variances=[1, 2]), c=symbols)


@pytest.mark.parametrize(
    ("initial", "switch"), [([0.4, 0.6], 0.1), ([0.4, 0.6], 1e-10), ([1, 0], 0.1), ([0.5, 0.5], 1e-200)]
)
def test_it_equals_the_engine_with_outliers_gaps_and_tiny_probabilities(initial, switch):
    network = gmpitch.load(create_network_recipe(initial, switch)).network
    evidence = validate_evidence(network, {"y": [60, 0, np.nan, 5, -40, 4, 1e3, 0], "c": [1, 0, 1, -1, 1, 1, 1, 0]})
    evidence.first[4] = True
    expected_score, expected = compute_expected_statistics(Engine(network, evidence.pattern(network)), evidence)
    score, statistics = ExactEStep(network).compute_expectations(evidence)
    assert score == pytest.approx(expected_score, rel=1e-12)
    for name, key in (("s", "probs"), ("s", "initial"), ("c", "probs"), ("y", "count"), ("y", "second")):
        np.testing.assert_allclose(statistics[name][key], expected[name][key], rtol=1e-8, atol=1e-12)


def test_impossible_evidence_is_refused_with_its_frame():
    with pytest.raises(gmpitch.Error, match="impossible at frame 1"):
        gmpitch.learn(create_network_recipe([0.4, 0.6]), {"y": [0, 0], "c": [1, 2]})
