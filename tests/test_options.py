"""Validation of recipe sections."""

import pytest

from gmpitch.errors import RecipeError
from gmpitch.options import Options


class LayerOptions(Options):
    width: int


class StackOptions(Options):
    first: LayerOptions | None = None
    others: list[LayerOptions] | None = None


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"first": {"widht": 1}}, r"^first\.widht: unknown key .*did you mean 'width'"),
        ({"others": [{"width": 1}, {"widht": 1}]}, r"^others\.1\.widht: unknown key .*did you mean 'width'"),
        ({"first": {}}, "^first: the key 'width' is required"),
        ({"first": {"width": 100 * "x"}}, r"^first\.width: found 'x{56}\.\.\.; expected a valid integer"),
        ([1], "expected keys and values"),
    ],
)
def test_an_error_names_its_key(section, message):
    with pytest.raises(RecipeError, match=message):
        StackOptions.parse(section)
