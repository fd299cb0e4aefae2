"""Upgrading the contents of model files that an earlier format version wrote.

A model file embeds its whole recipe. When a recipe key, a default or a stored name changes, add a step here that
rewrites an older file so that it gives the same output as before. tests/fixtures holds files of each older version.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gmpitch.errors import Error

FORMAT_VERSION = 2

StoredRecipe = dict[str, Any]
StoredParameters = dict[str, dict[str, np.ndarray]]
MigrationStep = Callable[[StoredRecipe, StoredParameters], None]

# The steps that upgrade each version to the next, in order. A step edits one network's recipe and parameters in place.
_STEPS_BY_VERSION: dict[int, list[MigrationStep]] = {1: []}


def check_format_version(version: object) -> None:
    """Raise `Error` unless `version` is the current format version, or one that can be migrated."""
    if type(version) is not int:
        raise Error(f"the model file is damaged: its format version is {version!r}")
    readable = f"this gmpitch reads versions {min(_STEPS_BY_VERSION)} to {FORMAT_VERSION}"
    if version > FORMAT_VERSION:
        raise Error(f"it has format version {version}, and {readable}; upgrade gmpitch")
    if version < min(_STEPS_BY_VERSION):
        raise Error(f"it has the older format version {version}, and {readable}; learn the model again")


def migrate_network(version: int, recipe: StoredRecipe, parameters: StoredParameters) -> None:
    """Upgrade one stored network to `FORMAT_VERSION`, in place.

    Args:
        version: The format version of the file.
        recipe: The embedded recipe.
        parameters: The stored arrays, by variable and parameter name.
    """
    for source_version in range(version, FORMAT_VERSION):
        for step in _STEPS_BY_VERSION[source_version]:
            step(recipe, parameters)
