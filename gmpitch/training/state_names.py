"""`states: auto`: taking a variable's state names from the training data."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gmpitch.errors import Error, RecipeError
from gmpitch.formats.evidence_sources import count_values
from gmpitch.formats.recipes import Recipe
from gmpitch.inference.evidence_values import MISSING_WORDS, parse_number
from gmpitch.network.variable import AUTOMATIC_STATES, MAX_STATES, format_state_name
from gmpitch.options import format_value


def resolve_automatic_states(recipe: Recipe, data: Any, known_states: Mapping[str, Sequence[str]]) -> Recipe:
    """Replace each `states: auto` with a list of names.

    Args:
        recipe: The recipe to be learned.
        data: The training data, in any form that `read_observations` takes.
        known_states: The state names of the model that learning starts from, which take precedence over the data.
    """
    variables = recipe.data.get("variables")
    changes: dict[str, Any] = {}
    for name, entry in variables.items() if isinstance(variables, dict) else ():
        if isinstance(entry, dict) and isinstance(entry.get("states"), str) and entry["states"] == AUTOMATIC_STATES:
            with recipe.add_error_location():
                changes[f"variables.{name}.states"] = known_states.get(name) or _collect_state_names(name, entry, data)
            changes[f"variables.{name}.min_count"] = None
    return recipe.apply_overrides(changes)


def _collect_state_names(name: str, entry: Mapping[str, Any], data: Any) -> list[str]:
    """List the values of the variable `name` in sorted order, followed by its `unknown` state."""
    min_count = entry.get("min_count", 1)
    if type(min_count) is not int or min_count < 1 or (min_count > 1 and "unknown" not in entry):
        problem = f"found {format_value(min_count)}; expected a whole number from 1 up, and an `unknown` state"
        raise RecipeError(("variables", name, "min_count"), problem)
    counts: Counter[str] = Counter()
    for value, count in count_values(data, name).items():
        counts[_format_observed_value(value)] += count
    names = sorted(state for state, count in counts.items() if count >= min_count and state not in MISSING_WORDS)
    if not 1 <= len(names) < MAX_STATES:
        raise Error(f"{name!r} has {len(names):,} distinct values in the data; expected 1 to {MAX_STATES - 1:,} states")
    if None not in map(parse_number, names):
        names.sort(key=float)
    if "unknown" in entry and format_state_name(entry["unknown"]) not in names:
        names.append(format_state_name(entry["unknown"]))
    return names


def _format_observed_value(value: object) -> str:
    """Name a value the same whether it comes from a file or a DataFrame: 5.0 is `5`, and True is `true`."""
    text = str(value).strip()
    if isinstance(value, bool | np.bool_) or text in ("True", "False", "TRUE", "FALSE"):
        return text.lower()
    return text.removesuffix(".0") if parse_number(text) is not None else text
