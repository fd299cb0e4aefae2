"""The share CPD, against counting."""

import numpy as np
import pytest
from hmm_recipes import create_recipe, declare_uniform_prior

import gmpitch


def learn_shares(**options):
    dummy = {"states": 2, "observed": 1, "parents": ["s"], "cpd": {"type": "share", **options}}
    return gmpitch.learn(create_recipe(s=declare_uniform_prior(3), dummy=dummy), {"s": [0, 0, 0, 1, 0]})


def test_shares_are_smoothed_frequencies():
    assert learn_shares(smoothing=1).parameters["dummy"]["shares"] == pytest.approx([5 / 8, 2 / 8, 1 / 8])


def test_only_a_declared_zero_is_impossible():
    assert np.isfinite(learn_shares().log_likelihood({"s": [2]}))
    assert learn_shares(smoothing=1, shares=[0.5, 0.5, 0]).parameters["dummy"]["shares"] == pytest.approx(
        [5 / 7, 2 / 7, 0]
    )
