"""Putting learned values into a model. Each function returns a new model and leaves its argument unchanged.

Parameters are stored beside the recipe. Tuned weights and calibration are recipe keys, so that every constant that
decides a model's output can be read, and edited, in its recipe.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gmpitch.errors import Error, prefix_errors
from gmpitch.formats.model_files import ModelData
from gmpitch.learning.tuning import minimise_error
from gmpitch.model.model import Model
from gmpitch.network.graph import Network
from gmpitch.progress import Progress
from gmpitch.training.dataset import Validator


def replace_parameters(model: Model, network: Network) -> Model:
    """Return `model` with the parameters of `network`. The starting values that they replace leave the recipe."""
    data = model.model_data[0]
    changes = {
        f"variables.{name}.cpd.{key}": value
        for name, cpd in network.cpds.items()
        for key, value in cpd.get_recipe_changes().items()
    }
    return Model([replace(data, recipe=data.recipe.apply_overrides(changes), parameters=network.parameters)])


def replace_recipe_values(model: Model, values: Mapping[str, Any]) -> Model:
    """Return `model` with `values` set at their dotted recipe keys."""
    if not values:
        return model
    data = model.model_data[0]
    return Model([replace(data, recipe=data.recipe.apply_overrides(values))])


def initialise_from_model(model: Model, source: Model, settings: Mapping[str, Any]) -> Model:
    """Return `model` with the parameters and tuned values of `source`, wherever both have the same variable.

    Args:
        model: The model to be learned.
        source: The model to start from.
        settings: The user's changes to the recipe, which take precedence over the tuned values of `source`.
    """
    parameters = {}
    for name, cpd in model.network.cpds.items():
        source_cpd = source.network.cpds.get(name)
        if source_cpd is not None and source_cpd.options.type == cpd.options.type:
            learnable = cpd.shapes().keys() - set(cpd.options.fixed)
            parameters[name] = {key: values for key, values in source_cpd.parameters.items() if key in learnable}
    if not any(parameters.values()) or len(source.model_data) > 1:
        raise Error(f"{source.name}: it has no parameters in common with {model.name}")
    keys = [key for key in model.components.tuning if key in source.components.tuning and key not in settings]
    if model.components.tracker:
        keys.append("track.calibration")
    tuned_values = {key: source.model_data[0].recipe.find_entries(key)[0][1] for key in keys}
    with prefix_errors(f"{source.name} does not fit"):
        return Model([ModelData(model.model_data[0].recipe.apply_overrides(tuned_values), parameters)])


def tune_hyperparameters(model: Model, validator: Validator, settings: Mapping[str, Any], progress: Progress) -> Model:
    """Return `model` with the keys under `tune` set to the values with the least dev error.

    Args:
        model: A fitted model.
        validator: Measures the dev error.
        settings: The user's changes to the recipe. A key that they set is not tuned.
        progress: Receives the progress of the search, and its result.
    """
    recipe = model.model_data[0].recipe
    user_keys = {key for pattern in settings for key, _ in recipe.find_entries(pattern)}
    ranges, start = {}, {}
    for pattern, bounds in model.components.tuning.items():
        key, value = recipe.find_entries(pattern)[0]
        if key not in user_keys:
            ranges[pattern] = bounds
        if value is not None:
            start[pattern] = value
    if not ranges:
        return model
    best_values, least_error = minimise_error(
        ranges, start, lambda values: validator.compute_error(replace_recipe_values(model, values)), progress
    )
    summary = ", ".join(f"{key}={value:g}" for key, value in best_values.items())
    progress.note(f"Tuned to a dev error of {least_error:.3f}: {summary}")
    return replace_recipe_values(model, best_values)
