"""`share`: soft evidence on the parents, as in the dummy node of Li, Malkin and Bilmes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from gmpitch.errors import Error
from gmpitch.network.constraints import JOINT_SIMPLEX, floor_probabilities
from gmpitch.network.cpd import CPDS, CPDOptions, DiscreteCPD, Statistics, divide_or_default


class ShareOptions(CPDOptions):
    """`smoothing` is a pseudo-count for every share that is not declared 0."""

    smoothing: float = Field(0.0, ge=0)


@CPDS.register("share")
class Share(DiscreteCPD):
    """The probability of the constant `observed` state is each parent state's share of the training frames.

    The shares sum to 1 across the parents' states, whereas a table would learn 1 for each of them.
    """

    Options = ShareOptions
    parameter_names = ("shares",)
    constraints: Mapping[str, Any] = {"shares": JOINT_SIMPLEX}

    def validate(self) -> None:
        super().validate()
        if self.state_count != 2 or self.variable.observed is None or not self.variable.parents or self.options.tied:
            raise Error("a share CPD needs a variable with parents, two states, `observed` and nothing tied")

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"shares": self.variable.parent_shape}

    def get_table(self) -> np.ndarray:
        shares = self.parameters["shares"]
        return np.stack([1 - shares, shares] if self.variable.observed else [shares, 1 - shares], axis=-1)

    def initialise(self, rng: np.random.Generator) -> None:
        if self.missing_parameters:
            self.update("shares", np.array(1 / self.variable.joint_state_count))

    def maximise(self, statistics: Statistics) -> None:
        current = self.parameters["shares"]
        counts = statistics["probs"][..., self.variable.observed] + self.options.smoothing * (current > 0)
        shares = divide_or_default(counts, counts.sum(), current)
        self.update("shares", floor_probabilities(shares.ravel(), current.ravel()).reshape(current.shape))

    def compute_log_prior(self) -> float:
        if not self.options.smoothing or self.options.fixed:
            return 0.0
        shares = self.parameters["shares"]
        return self.options.smoothing * np.log(shares[shares > 0]).sum()
