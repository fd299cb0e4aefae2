"""The neural networks that a recipe can declare. Their torch modules are imported only for training."""

from typing import Any, ClassVar

from pydantic import Field

from gmpitch.network.variable import Variable
from gmpitch.options import Options
from gmpitch.registry import Registry


class Architecture(Options):
    """The `network` section of a neural CPD.

    Attributes:
        has_bounded_inputs: Whether the inputs are of order 1, so that training can transfer them as float16.
    """

    type: str
    has_bounded_inputs: ClassVar[bool] = False

    @property
    def stride(self) -> int:
        """The network takes frames in groups of this many, counted from the first."""
        return 1

    @property
    def context(self) -> tuple[int, int]:
        """The frames before and after an output's own that must be given with it."""
        return 0, 0

    @property
    def margin(self) -> int:
        """The frames at each end of a training segment that are input only. With 0, a segment is like a recording."""
        return 0

    @property
    def is_stateful(self) -> bool:
        """Whether the module is causal, and takes a `StreamState` that holds all it needs of the earlier frames."""
        return False

    @property
    def has_short_blocks(self) -> bool:
        """Whether to export the stateful graph that is fastest on one stride at a time, and not on many."""
        return False

    @property
    def output_delay(self) -> int:
        """The frames by which a stateful module's output trails its input."""
        return 0

    @property
    def extra_outputs(self) -> int:
        """The values in each frame besides the posteriors.

        If there are any, the module computes them in `compute_extras(features, posteriors)`. Its
        `compute_extra_loss(features, logits, soft_targets, labels)` learns them from the target columns after the
        heads'. `logits` is None when only the extra outputs are trained.
        """
        return 0

    def check(self, variable: Variable) -> None:
        """Raise `Error` if the network cannot read `variable` or predict its parents."""

    def build(self, variable: Variable, heads: tuple[int, ...]) -> Any:
        """Build the torch module.

        Args:
            variable: The variable whose values are the input.
            heads: The number of states of each output head.

        Returns:
            A module from (batch, frames, size) to logits shaped (batch, frames, sum(heads)). Any submodule may have
            `optional_weights`, the prefixes of weights that a stored graph may lack, and `version_1_names`, which
            maps its attributes' names in model format 1 to their present names.
        """
        raise NotImplementedError


ARCHITECTURES: Registry[type[Architecture]] = Registry("network type")


@ARCHITECTURES.register("mlp")
class MLPOptions(Architecture):
    """Fully connected ReLU layers over a frame and its `neighbours` on each side."""

    layers: int = Field(2, ge=0, le=32)
    units: int = Field(128, ge=1, le=8192)
    neighbours: int = Field(0, ge=0, le=100)
    dropout: float = Field(0.0, ge=0, lt=1)

    @property
    def context(self) -> tuple[int, int]:
        return self.neighbours, self.neighbours

    @property
    def margin(self) -> int:
        return self.neighbours

    def build(self, variable: Variable, heads: tuple[int, ...]) -> Any:
        from gmpitch.network.mlp import MultilayerPerceptron

        return MultilayerPerceptron(
            variable.size or 0, sum(heads), self.layers, self.units, self.neighbours, self.dropout
        )
