"""The models that a workflow is given: their validation, and unique names for a table of results."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from gmpitch.errors import UsageError
from gmpitch.model.model import Model
from gmpitch.options import format_value

ResultRow = dict[str, Any]


def validate_model(model: object) -> Model:
    """Return `model`, or raise `UsageError` if it is not a `Model`, such as a name that was not loaded."""
    if not isinstance(model, Model):
        raise UsageError(f"found the model {format_value(model)}; expected the result of `gmpitch.load` or `learn`")
    return model


def name_models(models: Model | Sequence[Model] | Mapping[str, Model]) -> dict[str, Model]:
    """Return `models` by name. Models that share a name get their position, from 1, as a suffix."""
    if isinstance(models, Mapping):
        return {name: validate_model(model) for name, model in models.items()}
    models = list(map(validate_model, [models] if isinstance(models, Model | str | os.PathLike) else models))
    names = [model.name for model in models]
    return {
        f"{model.name} ({position})" if names.count(model.name) > 1 else model.name: model
        for position, model in enumerate(models, 1)
    }
