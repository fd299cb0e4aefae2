"""The sections of a recipe, and the objects that are built from them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from gmpitch.errors import RecipeError, prefix_recipe_key
from gmpitch.inference.exact import ExactInference
from gmpitch.inference.interface import Inference
from gmpitch.learning.e_step import EStepFactory, ExactEStep
from gmpitch.learning.options import TrainingOptions
from gmpitch.network.graph import Network, build_network
from gmpitch.network.variable import States
from gmpitch.options import Options

if TYPE_CHECKING:
    from gmpitch.pitch.tracker import Tracker

Parameters = Mapping[str, Mapping[str, np.ndarray]]


class InferenceOptions(Options):
    """The `inference` section of a recipe."""

    method: Literal["exact", "mean_field"] = "exact"

    def create_inference(self, network: Network) -> Inference:
        """Create what answers the queries of `network`."""
        if self.method == "exact":
            return ExactInference(network)
        from gmpitch.inference.mean_field.inference import MeanFieldInference

        return MeanFieldInference(network)

    def get_e_step_factory(self) -> EStepFactory:
        """Return the class of EM's E-step."""
        if self.method == "exact":
            return ExactEStep
        from gmpitch.inference.mean_field.inference import MeanFieldEStep

        return MeanFieldEStep


class RecipeSections(Options):
    """The top-level keys of a recipe. Each section of type `Any` is validated by the code that builds it."""

    description: str = ""
    audio: Any = None
    features: Any = None
    variables: Any
    track: Any = None
    speakers: Any = None
    inference: InferenceOptions = Field(default_factory=InferenceOptions)
    train: Any = None
    tune: dict[str, tuple[float, float]] = Field(default_factory=dict)


@dataclass(frozen=True)
class ModelComponents:
    """What a recipe declares.

    Attributes:
        network: The variables and their CPDs.
        tracker: The audio side, or None for a recipe without features.
        parse_training_options: Validates the `train` section, which only learning reads.
        tuning: The range that `learn` searches for each dotted recipe key.
        description: The recipe's one-line description.
        inference: The `inference` section.
    """

    network: Network
    tracker: Tracker | None
    parse_training_options: Callable[[], TrainingOptions]
    tuning: Mapping[str, tuple[float, float]]
    description: str
    inference: InferenceOptions = field(default_factory=InferenceOptions)

    @cached_property
    def training(self) -> TrainingOptions:
        """The `train` section."""
        with prefix_recipe_key("train"):
            return self.parse_training_options()


def build_parameterised_network(
    variables: Mapping[str, Any], states: Mapping[str, States], feature_sizes: Mapping[str, int], parameters: Parameters
) -> Network:
    """Build a `variables` section, and assign learned parameters to its CPDs.

    Args:
        variables: The section.
        states: The states of each discrete variable.
        feature_sizes: The values per frame of each audio feature.
        parameters: Learned values, by variable and parameter name. They replace the recipe's.
    """
    with prefix_recipe_key("variables"):
        network = build_network(variables, states, feature_sizes)
        for name, cpd in network.cpds.items():
            for parameter, values in parameters.get(name, {}).items():
                with prefix_recipe_key(name, "cpd", parameter):
                    cpd.set_parameter(parameter, values)
            unset = [parameter for parameter in cpd.missing_parameters if parameter in cpd.options.fixed]
            if unset:
                raise RecipeError((name, "cpd", "fixed"), f"{unset[0]!r} is fixed, but it is given no value")
    return network
