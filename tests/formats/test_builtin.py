"""Built-in names."""

from pathlib import Path

import pytest

import gmpitch
from gmpitch.formats.builtin import format_builtin_recipes, read_recipe_source
from gmpitch.formats.files import list_builtin_resources


@pytest.mark.parametrize("name", [name for name in list_builtin_resources("recipes") if name.startswith("examples/")])
def test_each_example_is_listed_and_loads_from_a_copy(name):
    Path("copy.yaml").write_text(read_recipe_source(name))
    assert f"\n{name} " in format_builtin_recipes()
    assert "Plan, with" in gmpitch.load("copy.yaml").describe()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("examples/umbrela", "did you mean 'examples/umbrella'"),
        ("a.yaml", "no such file"),
        (".", "not a file"),
        (3, "of type int"),
    ],
)
def test_unknown_source_is_refused(source, message):
    with pytest.raises(gmpitch.Error, match=message):
        gmpitch.load(source)
