"""`input`: a covariate. It is conditioned on, and is never scored, counted or sampled."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gmpitch.errors import Error
from gmpitch.network.cpd import CPD, CPDS, ContinuousCPD, DiscreteCPD
from gmpitch.network.variable import Variable, VariableRef


@CPDS.register("input")
class Input(CPD):
    """The behaviour that discrete and continuous inputs share."""

    is_input = True

    @classmethod
    def select_class(cls, variable: Variable, section: Mapping[str, Any]) -> type[CPD]:
        if variable.parents or variable.covariates:
            raise Error("an input has no distribution, so it cannot have `parents`")
        if variable.states is None and variable.size is None:
            raise Error("an input needs a variable with `states`, `size` or `feature`")
        if "weight" in section or "offsets" in section:
            raise Error("an input is never scored, so it takes no `weight` or `offsets`")
        return ContinuousInput if variable.states is None else DiscreteInput


class DiscreteInput(Input, DiscreteCPD):
    """Its factor is 1 for every state."""

    def get_table(self) -> np.ndarray:
        return np.ones(self.state_count)


class ContinuousInput(Input, ContinuousCPD):
    """It has no factor."""

    can_sample = False

    @property
    def scopes(self) -> list[tuple[VariableRef, ...]]:
        return []

    def log_factors(self, values: np.ndarray) -> list[np.ndarray]:
        return []
