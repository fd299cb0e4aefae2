"""Building a recipe's components. The pitch layer is imported only for a recipe that uses it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from gmpitch.errors import RecipeError, prefix_recipe_key
from gmpitch.learning.options import TrainingOptions
from gmpitch.model.components import ModelComponents, Parameters, RecipeSections, build_parameterised_network
from gmpitch.network.graph import parse_declared_states
from gmpitch.options import validate_mapping


def build_components(recipe: Mapping[str, Any], parameters: Parameters) -> ModelComponents:
    """Validate a recipe and build what it declares.

    Args:
        recipe: The recipe's data, with `extends` resolved.
        parameters: Learned values, by variable and parameter name.

    Raises:
        RecipeError: With the key of the first mistake.
    """
    sections = RecipeSections.parse(recipe, also=("extends",))
    for key, (low, high) in sections.tune.items():
        if not key.startswith(("variables.", "track.", "speakers.")) or not low < high:
            problem = "expected a key under `variables`, `track` or `speakers`, and [low, high] as its value"
            raise RecipeError(("tune", key), problem)
    if _uses_pitch_layer(sections):
        from gmpitch.model.tracker_builder import build_tracker_components

        if sections.inference.method != "exact":
            raise RecipeError(("inference", "method"), "a recipe with audio features or pitch grids needs `exact`")
        return build_tracker_components(sections, parameters)
    with prefix_recipe_key("variables"):
        states = parse_declared_states(sections.variables)
    network = build_parameterised_network(sections.variables, states, {}, parameters)
    parse_training = partial(TrainingOptions.parse, sections.train or {})
    return ModelComponents(network, None, parse_training, sections.tune, sections.description, sections.inference)


def _uses_pitch_layer(sections: RecipeSections) -> bool:
    """Return whether a recipe has an audio section, or a variable whose states are a grid."""
    if sections.features or sections.audio or sections.track or sections.speakers:
        return True
    with prefix_recipe_key("variables"):
        entries = validate_mapping(sections.variables).values()
    return any(isinstance(entry, Mapping) and isinstance(entry.get("states"), Mapping) for entry in entries)
