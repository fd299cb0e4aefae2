"""Built-in recipes and models, and the resolution of a name or path to one."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gmpitch.errors import Error, format_unknown_name, prefix_errors
from gmpitch.formats.files import PathLike, list_builtin_resources, read_text
from gmpitch.formats.model_files import MODEL_SUFFIX, ModelData, read_model
from gmpitch.formats.recipes import (
    MAX_RECIPE_BYTES,
    Recipe,
    format_recipe,
    read_recipe,
    resolve_extends,
    to_builtin_types,
)

_PARTS_PREFIX = "parts/"  # recipes that are only for extending


def resolve_model_source(source: PathLike | Mapping[str, Any], *, fitted: bool) -> list[ModelData]:
    """Read the networks that `source` holds or names.

    Args:
        source: A path, a built-in name, or a recipe as a dict.
        fitted: Whether a built-in name stands for its fitted model, if there is one, instead of its recipe.
    """
    if isinstance(source, Mapping):
        return [ModelData(resolve_extends(Recipe("the recipe", to_builtin_types(source)), Path()))]
    if not isinstance(source, str | os.PathLike):
        raise Error(f"found a source of type {type(source).__name__}; expected a path, a built-in name or a dict")
    if os.path.isfile(source):
        return _read_networks(Path(source))
    networks = _read_networks(_find_builtin_path(source, fitted=fitted))
    return [replace(data, recipe=replace(data.recipe, name=str(source))) for data in networks]


def _find_builtin_path(name: PathLike, *, fitted: bool) -> Path:
    for kind in ("models", "recipes") if fitted else ("recipes",):
        if path := list_builtin_resources(kind).get(str(name)):
            return path
    if os.path.exists(name):
        raise Error(f"{name}: this is not a file")
    if Path(name).suffix:
        raise Error(f"{name}: there is no such file")
    raise Error(format_unknown_name("model or recipe" if fitted else "recipe", str(name), _list_recipe_names()))


def _read_networks(path: Path) -> list[ModelData]:
    # A safetensors file starts with its header's length in eight bytes. The last four are 0, which text never has.
    with prefix_errors(path), path.open("rb") as file:
        is_model_file = path.suffix.lower() == MODEL_SUFFIX or file.read(9)[4:] == b"\0\0\0\0{"
    return read_model(path) if is_model_file else [ModelData(read_recipe(path))]


def _list_recipe_names() -> list[str]:
    """List the built-in recipes that can be used on their own, with the examples last."""
    names = [name for name in list_builtin_resources("recipes") if not name.startswith(_PARTS_PREFIX)]
    return sorted(names, key=lambda name: "/" in name)


def read_recipe_source(name: str) -> str:
    """Return the recipe that the path or built-in `name` holds: a YAML file as written, or a model file's as stored."""
    networks = resolve_model_source(name, fitted=False)
    if networks[0].parameters:
        return "---\n".join(format_recipe(data.recipe.data) for data in networks)
    return read_text(Path(name) if os.path.isfile(name) else _find_builtin_path(name, fitted=False), MAX_RECIPE_BYTES)


def format_builtin_recipes() -> str:
    """Return a line for each built-in recipe: its name, whether a fitted model ships, and its description."""
    names, fitted_names = _list_recipe_names(), list_builtin_resources("models")
    width, lines = max(map(len, names)), []
    for name in names:
        description = read_recipe(_find_builtin_path(name, fitted=False)).data.get("description", "")
        lines.append(f"{name:<{width}}  {'fitted' if name in fitted_names else '':6}  {description}\n")
    return "".join(lines)
