"""The context and wording of error messages."""

import pickle

import pytest

from gmpitch.errors import (
    Error,
    RecipeError,
    UsageError,
    format_unknown_name,
    prefix_errors,
    prefix_recipe_key,
)


def test_a_file_name_is_prefixed_once_and_usage_errors_stay_so():
    with pytest.raises(UsageError, match=r"^a\.wav: bad$"), prefix_errors("a.wav"), prefix_errors("a.wav"):
        raise UsageError("bad")
    with pytest.raises(Error, match=r"^a\.wav: No such file"), prefix_errors("a.wav"), open("a.wav"):
        pass


def test_recipe_keys_accumulate_and_survive_pickling():
    with pytest.raises(RecipeError) as raised, prefix_recipe_key("variables", "x"), prefix_recipe_key("parents", 0):
        raise Error("bad")
    assert str(pickle.loads(pickle.dumps(raised.value))) == "variables.x.parents.0: bad"


def test_an_unknown_name_gets_the_closest_valid_one():
    message = format_unknown_name("model", "ncf", ["voice", "nccf"])
    assert message == "unknown model 'ncf'; expected one of: voice, nccf (did you mean 'nccf'?)"
