"""Recipes: plain data that remembers where each key was written, with `extends` and overrides by dotted key."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from gmpitch.errors import Error, RecipeError, RecipeKey, UsageError, format_unknown_name
from gmpitch.formats.files import list_builtin_resources, read_text
from gmpitch.options import format_value

MAX_RECIPE_BYTES = 2**24
MAX_RECIPE_DEPTH = 40
MAX_EXTENDS_DEPTH = 16
SETTINGS_LOCATION = "`settings=`"


@dataclass(frozen=True)
class Recipe:
    """A recipe's data, with `extends` resolved.

    Attributes:
        name: Its name in messages.
        data: Nested dicts, lists, scalars and arrays. They may be shared between recipes, so they are never edited.
        source_locations: The file and line at which each key was written.
    """

    name: str
    data: dict[str, Any]
    source_locations: dict[RecipeKey, str] = field(default_factory=dict)

    @contextmanager
    def add_error_location(self) -> Iterator[None]:
        """Add the file and line to each `RecipeError` raised inside. A mistake in the settings is a `UsageError`."""
        try:
            yield
        except RecipeError as error:
            prefixes = (error.key[:length] for length in range(len(error.key), 0, -1))
            location = next((self.source_locations[key] for key in prefixes if key in self.source_locations), self.name)
            error_type = UsageError if location == SETTINGS_LOCATION else Error
            raise error_type(f"{location}: {error}") from None

    def find_entries(self, pattern: str) -> list[tuple[RecipeKey, Any]]:
        """Return each key that the dotted `pattern` matches, with its value (None if unset). `*` matches any text."""
        entries: list[tuple[RecipeKey, Any]] = [((), self.data)]
        for part in pattern.split("."):
            entries = [
                ((*key, child_key), value)
                for key, section in entries
                for child_key, value in _match_children(section, part, pattern)
            ]
            if entries and len(entries[0][0]) > MAX_RECIPE_DEPTH:
                raise RecipeError((), f"{pattern[:60]}... nests more than {MAX_RECIPE_DEPTH} levels deep")
        if not entries:
            raise RecipeError((), f"{pattern} matches no key of the recipe")
        return entries

    def apply_overrides(self, values: Mapping[str, Any], *, is_user_setting: bool = False) -> "Recipe":
        """Return a recipe with `values` set at their dotted keys. None removes a key.

        If `is_user_setting`, mistakes at those keys are reported as mistakes in the settings, and not in the file.
        """
        recipe = self
        with self.add_error_location():
            for pattern, value in values.items():
                data, locations = recipe.data, recipe.source_locations
                for key, _ in recipe.find_entries(pattern):
                    data = _replace_value(data, key, to_builtin_types(value))
                    if is_user_setting:
                        locations = {other: line for other, line in locations.items() if other[: len(key)] != key}
                        locations[key] = SETTINGS_LOCATION
                recipe = Recipe(self.name, data, locations)
        return recipe


def _match_children(section: Any, part: str, pattern: str) -> list[tuple[str | int, Any]]:
    """Return the keys and values of `section` that one `part` of the dotted `pattern` matches."""
    if isinstance(section, list) and part.isdecimal() and int(part) < len(section):
        return [(int(part), section[int(part)])]
    if section is not None and not isinstance(section, dict):
        raise RecipeError((), f"{pattern}: there is no {part!r} inside {format_value(section)}")
    section = section or {}
    if "*" in part:
        return [(key, value) for key, value in section.items() if fnmatchcase(key, part)]
    return [(part, section.get(part))]


def _replace_value(section: Any, key: RecipeKey, value: Any) -> Any:
    """Return a copy of `section` with `value` at `key`. Only the collections along `key` are copied."""
    section = section.copy() if section else {}
    if len(key) > 1:
        child = section.get(key[0]) if isinstance(section, dict) else section[key[0]]
        section[key[0]] = _replace_value(child, key[1:], value)
    elif value is None and isinstance(section, dict):
        section.pop(key[0], None)
    else:
        section[key[0]] = value
    return section


def to_builtin_types(value: Any, depth: int = 0) -> Any:
    """Copy nested mappings, sequences and NumPy scalars as the types of JSON. Arrays are kept."""
    if depth > MAX_RECIPE_DEPTH:
        raise Error(f"the recipe nests more than {MAX_RECIPE_DEPTH} levels deep")
    if isinstance(value, Mapping):
        return {
            str(key).lower() if isinstance(key, bool) else str(key): to_builtin_types(item, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple | range):
        return [item if type(item) is float else to_builtin_types(item, depth + 1) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    return value if value is None or isinstance(value, str | int | float | np.ndarray) else str(value)


def convert_arrays_to_lists(value: Any) -> Any:
    """Copy a recipe's data with each array as nested lists."""
    if isinstance(value, Mapping):
        return {key: convert_arrays_to_lists(item) for key, item in value.items()}
    if isinstance(value, list):
        return [convert_arrays_to_lists(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def _is_name_key(key: RecipeKey) -> bool:
    """Return whether the scalar at `key` names a state or a variable."""
    match key[2:] if key[:1] == ("variables",) else ():
        case ("observed" | "unknown" | "final" | "parents",) | ("states" | "final" | "parents", int()):
            return True
        case ("cpd", "sources", int()) | ("cpd", "edges", int(), 0 | 1):
            return True
    return False


def read_recipe(path: Path, extending_paths: tuple[Path, ...] = ()) -> Recipe:
    """Read the recipe file at `path`. `extending_paths` are the files that extend it, for detecting cycles."""
    from gmpitch.formats.yaml_documents import parse_yaml

    if path.resolve() in extending_paths or len(extending_paths) > MAX_EXTENDS_DEPTH:
        raise Error(f"{path}: it extends itself, or lies more than {MAX_EXTENDS_DEPTH} recipes deep")
    data, line_numbers = parse_yaml(read_text(path, MAX_RECIPE_BYTES), str(path), _is_name_key)
    if not isinstance(data, dict):
        raise Error(f"{path}: this is not a recipe; expected YAML with a `variables` section")
    locations = {key: f"{path}, line {line_number}" for key, line_number in line_numbers.items()}
    return resolve_extends(Recipe(str(path), data, locations), path.parent, (*extending_paths, path.resolve()))


def resolve_extends(recipe: Recipe, directory: Path, extending_paths: tuple[Path, ...] = ()) -> Recipe:
    """Merge `recipe` over the one that it `extends`: a path from `directory`, or a built-in name."""
    data = dict(recipe.data)
    base_name = data.pop("extends", None)
    if base_name is None:
        return recipe
    path = directory / str(base_name)
    if not os.path.isfile(path):
        builtin_paths = list_builtin_resources("recipes")
        if str(base_name) not in builtin_paths:
            with recipe.add_error_location():
                raise RecipeError(("extends",), format_unknown_name("recipe", base_name, builtin_paths))
        path = builtin_paths[str(base_name)]
    base = read_recipe(path, extending_paths)
    return Recipe(recipe.name, _merge_sections(base.data, data), base.source_locations | recipe.source_locations)


def _merge_sections(base: Any, changes: Any) -> Any:
    """Merge mappings key by key; None removes a key. A mapping that names another `type` or `grid` replaces `base`."""
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    kind_key = "type" if "type" in base else "grid"
    if changes.get(kind_key, base.get(kind_key)) != base.get(kind_key):
        return changes
    merged = base | {key: _merge_sections(base.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in merged.items() if value is not None}


def parse_setting(text: str) -> tuple[str, Any]:
    """Split `text` of the form KEY=VALUE into a dotted key and its value, which is read as YAML."""
    from gmpitch.formats.yaml_documents import parse_yaml

    pattern, equals_sign, value = text.partition("=")
    pattern = pattern.strip()
    if not equals_sign or not pattern:
        raise UsageError(f"found the setting {text!r}; expected KEY=VALUE, such as train.iterations=50")
    return pattern, parse_yaml(value, f"the setting {pattern}", _is_name_key, tuple(pattern.split("."))).data


def format_recipe(data: Mapping[str, Any]) -> str:
    """Format a recipe's `data` as YAML."""
    from gmpitch.formats.yaml_documents import format_yaml

    return format_yaml(convert_arrays_to_lists(data))
