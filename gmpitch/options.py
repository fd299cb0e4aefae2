"""Validation of recipe sections and of arguments."""

from collections.abc import Mapping
from math import inf
from numbers import Real
from typing import Any, Self, get_args

import pydantic

from gmpitch.errors import RecipeError, RecipeKey, UsageError, format_unknown_name

_MAX_QUOTED_LENGTH = 60


class Options(pydantic.BaseModel):
    """A section of a recipe. Its fields are the keys that the section may have."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @classmethod
    def parse(cls, section: object, also: tuple[str, ...] = ()) -> Self:
        """Validate a recipe section.

        Args:
            section: The section's keys and values.
            also: Other valid keys, which the caller handles.

        Raises:
            RecipeError: At the first key that is unknown, missing or invalid.
        """
        entries = {key: value for key, value in validate_mapping(section).items() if key not in also}
        try:
            return cls.model_validate(entries)
        except pydantic.ValidationError as validation_error:
            # A misspelt key is also reported as a missing one, and the misspelling is the more useful report.
            error = min(validation_error.errors(), key=lambda error: error["type"] != "extra_forbidden")
        key = error["loc"]
        if error["type"] == "extra_forbidden":
            raise RecipeError(key, format_unknown_name("key", key[-1], [*cls._list_valid_keys(key[:-1]), *also]))
        if error["type"] == "missing":
            raise RecipeError(key[:-1], f"the key {key[-1]!r} is required")
        expected = error["msg"].replace("Input should be", "expected").removeprefix("Value error, ")
        raise RecipeError(key, f"found {format_value(error['input'])}; {expected[0].lower()}{expected[1:]}")

    @classmethod
    def _list_valid_keys(cls, key: RecipeKey) -> list[str]:
        """Return the keys of the nested section at `key`. List indices and mapping keys in `key` are skipped."""
        section = cls
        for part in key:
            if part in section.model_fields:
                section = _find_options_class(section.model_fields[str(part)].annotation) or section
        return list(section.model_fields)


def _find_options_class(annotation: Any) -> type[Options] | None:
    """Return the first subclass of `Options` in a type annotation such as `list[X] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, Options):
        return annotation
    return next(filter(None, map(_find_options_class, get_args(annotation))), None)


def format_value(value: object) -> str:
    """Return `value` as it is quoted in an error message, shortened if it is long."""
    text = "nothing" if value is None else repr(value)
    return text if len(text) <= _MAX_QUOTED_LENGTH else text[: _MAX_QUOTED_LENGTH - 3] + "..."


def validate_mapping(section: object) -> Mapping[str, Any]:
    """Return `section`, or raise `RecipeError` if it is not a mapping."""
    if not isinstance(section, Mapping):
        raise RecipeError((), f"found {format_value(section)}; expected keys and values, as in {{key: value}}")
    return section


def validate_whole_number(name: str, value: Any, minimum: int) -> int:
    """Return the argument `name`'s `value` as an int. Raise `UsageError` unless it is whole and at least `minimum`."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not minimum <= value < inf or value % 1:
        raise UsageError(f"found {name}={format_value(value)}; expected a whole number from {minimum} up")
    return int(value)
