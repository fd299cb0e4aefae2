"""The interface between `learn` and its data."""

import os
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from gmpitch.inference.evidence import Evidence
from gmpitch.learning.batches import Example, ExampleSource
from gmpitch.learning.options import TrainingOptions
from gmpitch.model.model import Model
from gmpitch.network.cpds.neural import Neural

T = TypeVar("T")


class Validator(Protocol):
    """Labelled dev data, prepared for models that differ only in their tuned values."""

    def compute_error(self, model: Model) -> float:
        """Return the dev error of `model`, which tuning minimises."""

    def fit_calibration(self, model: Model) -> dict[str, Any]:
        """Return the values, by dotted recipe key, that calibrate the confidence of `model`."""


class TrainingDataset(Protocol):
    """Training and dev data.

    Attributes:
        name: The data's name in messages.
        needs_second_fit: Whether EM must run again once the separately trained CPDs can score evidence.
    """

    name: str
    needs_second_fit: bool

    @property
    def fingerprint(self) -> str:
        """A digest of the data, so that a checkpoint is not resumed on other data."""

    def build_evidence(self, model: Model, *, include_separately_trained: bool) -> Evidence:
        """Return evidence for EM on `model`, with separately trained variables if `include_separately_trained`."""

    def build_examples(self, model: Model, cpd: Neural) -> tuple[ExampleSource, list[Example]]:
        """Return a source of training examples for the `cpd` of `model`, and its dev examples."""

    def create_validator(self, model: Model) -> Validator | None:
        """Prepare the dev data for the fitted `model`. Return None if it has no labels, or is not needed."""


def get_data_name(data: Any) -> str:
    """Return the name of `data` in messages: its path, if it is one."""
    return str(data) if isinstance(data, str | os.PathLike) else "the data"


def split_held_out(items: Sequence[T], options: TrainingOptions, rng: np.random.Generator) -> tuple[list[T], list[T]]:
    """Split `items` with `rng` into training and dev items, as `options` says. A single item serves as both."""
    dev_count = int(np.clip(options.held_out * len(items), 1, options.max_held_out))
    dev_indices = set(rng.permutation(len(items))[:dev_count].tolist())
    training_items = [item for index, item in enumerate(items) if index not in dev_indices]
    return training_items or list(items), [items[index] for index in sorted(dev_indices)]
