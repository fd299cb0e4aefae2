"""The base class and the registry of effects."""

from typing import Annotated

import numpy as np
from pydantic import Field

from gmpitch.options import Options
from gmpitch.pitch.training.clips import Clip
from gmpitch.pitch.training.sources import AugmentationSources
from gmpitch.registry import Registry

Probability = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Range = tuple[float, float]
PositiveRange = tuple[Positive, Positive]


class Effect(Options):
    """A random transformation of a clip. Each pair of numbers among its options is a range to draw from.

    Attributes:
        type: The name under which the class is registered.
        chance: The probability that it is applied to an example.
        kinds: The kinds of material to which it applies; all of them by default.
    """

    type: str
    chance: Probability = 1.0
    kinds: list[str] | None = None

    def apply(self, clip: Clip, rng: np.random.Generator, sources: AugmentationSources) -> Clip:
        """Return the transformed `clip`, with labels that match its samples, drawing only on `rng` and `sources`."""
        raise NotImplementedError


EFFECTS: Registry[type[Effect]] = Registry("effect")


def draw_uniform(rng: np.random.Generator, first: float, second: float) -> float:
    """Draw uniformly with `rng` between `first` and `second`, which may be in either order."""
    return first + (second - first) * rng.random()
