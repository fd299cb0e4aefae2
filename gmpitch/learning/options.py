"""The `train` section of a recipe."""

from typing import Annotated, Literal

from pydantic import Field

from gmpitch.options import Options

_Beta = Annotated[float, Field(ge=0, lt=1)]


class NeuralTrainingOptions(Options):
    """How a neural CPD is trained.

    Attributes:
        steps: The number of batches.
        minutes: A time limit. The schedule is compressed into it if the steps would take longer.
        batch: The segments in a batch.
        frames: The frames in a segment.
        reuse: How many times each drawn example is trained on, which saves the time of augmentation.
        replay: How many of the latest segments the repetitions of `reuse` are drawn from. They are kept in the
            memory of the device that trains, and not in a checkpoint. With 0, repetitions follow within a few steps.
        optimiser: `muon` updates the weight matrices, and leaves the other weights to AdamW.
        rate: The peak learning rate.
        warmup_steps: The steps over which the rate rises to its peak; at most a twentieth of `steps`.
        annealing_fraction: The last part of the schedule, over which the rate falls linearly.
        decay: The weight decay.
        betas: The decay rates of AdamW's two moving averages.
        max_gradient_norm: Gradients are clipped to this norm.
        loss: The cross-entropy of a softmax, or the squared error of sigmoids.
        reinitialise: The layers that start from random weights, and not from those of the starting model.
        only_extras: Whether to train only the extra outputs, and leave the posteriors unchanged.
    """

    steps: int = Field(1000, ge=1)
    minutes: float | None = Field(None, gt=0)
    batch: int = Field(32, ge=1, le=65536)
    frames: int = Field(16, ge=1, le=10_000)
    reuse: int = Field(1, ge=1, le=100)
    replay: int = Field(0, ge=0, le=10**7)
    optimiser: Literal["adam", "muon", "sgd"] = "adam"
    rate: float = Field(1e-3, gt=0)
    warmup_steps: int = Field(100, ge=1)
    annealing_fraction: float = Field(0.7, gt=0, le=1)
    decay: float = Field(0.01, ge=0)
    betas: tuple[_Beta, _Beta] = (0.9, 0.98)
    max_gradient_norm: float = Field(2.0, gt=0)
    loss: Literal["cross-entropy", "squared"] = "cross-entropy"
    reinitialise: tuple[str, ...] = ()
    only_extras: bool = False


class TrainingOptions(Options):
    """EM stops after `iterations`, or when a step gains less than `tolerance` nats a frame.

    Without dev data, the share `held_out` of the sequences or clips serves as such, but at most `max_held_out` of them.
    """

    iterations: int = Field(500, ge=1)
    tolerance: float = Field(1e-6, ge=0)
    restarts: int | None = Field(None, ge=1, le=10_000)
    held_out: float = Field(0.08, gt=0, le=0.5)
    max_held_out: int = Field(80, ge=1)
    neural: NeuralTrainingOptions = Field(default_factory=NeuralTrainingOptions)
    fine_tuning: NeuralTrainingOptions | None = None

    def select_neural_options(self, *, trained: bool) -> NeuralTrainingOptions:
        """For a network that is already `trained`, the keys given under `fine_tuning` replace those of `neural`."""
        changes = self.fine_tuning.model_dump(exclude_unset=True) if trained and self.fine_tuning else {}
        return self.neural.model_copy(update=changes)
