"""`states: auto`, and the `unknown` state."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmpitch


def create_recipe(**word_options):
    tag = {"states": "auto", "parents": ["tag(-1)"], "cpd": {"type": "table"}}
    word = {"states": "auto", "parents": ["tag"], "cpd": {"type": "table"}, **word_options}
    return {"variables": {"tag": tag, "word": word}}


SENTENCES = [
    {"word": ["the", "dog", "barks"], "tag": ["det", "noun", "verb"]},
    {"word": ["the", "cat", "barks"], "tag": ["det", "noun", "verb"]},
    {"word": ["the", "dog", "barks"], "tag": ["det", "noun", "verb"]},
]


def test_state_names_come_from_the_data_and_are_stored():
    gmpitch.learn(create_recipe(), iter(SENTENCES)).save("m.safetensors")
    model = gmpitch.load("m.safetensors")
    assert model.states == {"tag": ("det", "noun", "verb"), "word": ("barks", "cat", "dog", "the")}
    with pytest.raises(gmpitch.Error, match="unknown state 'fox'"):
        model.decode({"word": ["fox"]})


def test_unseen_word_maps_to_the_unknown_state():
    model = gmpitch.learn(create_recipe(unknown="other"), SENTENCES)
    result = model.decode({"word": ["the", "fox", "barks"]})
    assert result.states["tag"].tolist() == [0, 1, 2]
    assert model.states["word"][result.states["word"][1]] == "other"


def test_rare_words_train_the_unknown_state():
    model = gmpitch.learn(create_recipe(unknown="other", min_count=2), SENTENCES)
    assert model.states["word"] == ("barks", "dog", "the", "other")
    assert model.parameters["word"]["probs"][1] == pytest.approx([0, 2 / 3, 0, 1 / 3], abs=1e-8)


def test_file_and_dataframe_give_the_same_names_in_numeric_order():
    Path("t.csv").write_text("tag,word\nTrue,10\nFalse,\nTrue,2\nTrue,-1\n")
    for data in ("t.csv", pd.read_csv("t.csv")):
        model = gmpitch.learn(create_recipe(), data)
        assert model.states == {"tag": ("false", "true"), "word": ("-1", "2", "10")}
        assert model.parameters["word"]["probs"][1] == pytest.approx(np.full(3, 1 / 3))


def test_starting_model_keeps_its_state_names():
    start = gmpitch.learn(create_recipe(), SENTENCES)
    assert gmpitch.learn(create_recipe(), SENTENCES[:1], init=start).states == start.states


def test_automatic_states_need_values_in_the_data():
    with pytest.raises(gmpitch.Error, match="'tag' has 0 distinct values"):
        gmpitch.learn(create_recipe(), {"word": ["a"]})
    with pytest.raises(gmpitch.Error, match="takes the states from the training data"):
        gmpitch.load(create_recipe())


def test_a_word_in_another_case_is_unseen():
    model = gmpitch.learn(create_recipe(unknown="other"), SENTENCES)
    assert model.log_likelihood({"word": ["the", "Dog"]}) == model.log_likelihood({"word": ["the", "fox"]})
