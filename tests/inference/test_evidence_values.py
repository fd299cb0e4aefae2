"""The conversion of users' values to state indices and floats."""

import numpy as np
import pandas as pd
import pytest

import gmpitch
from gmpitch.inference.evidence_values import MISSING_WORDS, convert_indices_to_evidence, convert_to_state_indices
from gmpitch.network.variable import States


@pytest.mark.parametrize(
    ("names", "column", "expected"),
    [
        ("wet dry", [1, "wet", -1, np.nan, None, " DRY "], [1, 0, -1, -1, -1, 1]),
        ("1 2 3", [1, 3.0, "2", "2.0", -1], [0, 2, 1, 1, -1]),
        ("-1 0 1", np.array([-1, 1, np.nan]), [0, 2, -1]),
        ("1 2 many", np.array([1, 2]), [0, 1]),
        ("0 1 many", [0, 2], [0, 2]),
        ("0.5 1.10", [1.1, "0.50", 1], [1, 0, 1]),
        ("01 010", [10, "01"], [1, 0]),
        ("true false", np.array([False, True]), [1, 0]),
        ("0 1", [True, False], [1, 0]),
        ("NA EU", ["NA", "N/A"], [0, -1]),
        ("\u00e9 e", ["e\u0301"], [0]),
        ("a b", np.ma.array([0, 1, 7], mask=[0, 1, 1]), [0, -1, -1]),
        ("a b", np.ma.array(["a", "b"], mask=[1, 0]), [-1, 1]),
        ("a b", pd.Series(["b", None], dtype="category"), [1, -1]),
    ],
)
def test_values_become_state_indices(names, column, expected):
    assert convert_to_state_indices(column, States(tuple(names.split()))).tolist() == expected


@pytest.mark.parametrize(
    ("names", "column", "message"),
    [
        ("a b", [0, 2], "frame 1: found 2; expected a state from 0 to 1"),
        ("a b", [0.5], "frame 0: found 0.5"),
        ("a b", [True], "unknown state True"),
        ("1 2", [1, 0], "frame 1: unknown state 0"),
        ("1 01", [1], "may be the state '1' or '01'"),
        ("a b", [[0, 1]], "found shape"),
    ],
)
def test_value_that_matches_no_single_state_is_refused(names, column, message):
    with pytest.raises(gmpitch.Error, match=message):
        convert_to_state_indices(column, States(tuple(names.split())))


@pytest.mark.parametrize("names", ["a b c", "0 1 2", "3 1 2", "-1 0 1", "1 2 many", "1 01 2", "2 0.5 1"])
def test_sampled_states_are_valid_evidence(names):
    states, indices = States(tuple(names.split())), np.array([-1, 2, 0, 1])
    assert convert_to_state_indices(convert_indices_to_evidence(indices, states), states).tolist() == indices.tolist()


def test_masked_values_and_missing_words_are_missing_numbers():
    model = gmpitch.load("examples/appliances")
    expected = model.log_likelihood({"watts": [20, np.nan, 340]})
    assert model.log_likelihood({"watts": np.ma.array([20, 9999, 340], mask=[0, 1, 0])}) == expected
    for word in (*MISSING_WORDS, None, pd.NA):
        assert model.log_likelihood({"watts": [20, word, "340"]}) == expected


def test_infinite_value_is_refused_with_its_frame():
    with pytest.raises(gmpitch.Error, match="frame 1: evidence for 'watts': found the infinite"):
        gmpitch.load("examples/appliances").decode({"watts": [1, -np.inf]})
