"""`virtual`: evidence that is already a log-likelihood for each combination of the parents' states."""

from math import prod

import numpy as np

from gmpitch.errors import Error
from gmpitch.network.cpd import CPDS, ContinuousCPD


@CPDS.register("virtual")
class Virtual(ContinuousCPD):
    """The evidence is shaped (frames, *parents). Minus infinity excludes a state; a frame with a NaN is missing."""

    takes_log_scores = True
    can_sample = False

    def validate(self) -> None:
        if self.variable.states is not None or not self.variable.parents:
            raise Error("a virtual CPD needs a variable with parents and no `states`")
        if self.variable.streams and self.variable.size != prod(self.value_shape):
            raise Error(f"its feature has {self.variable.size} values; expected {prod(self.value_shape)}, one a state")

    @property
    def value_shape(self) -> tuple[int, ...]:
        return self.variable.parent_shape

    def log_factors(self, values: np.ndarray) -> list[np.ndarray]:
        rows = values.reshape(len(values), -1)
        if np.isnan(rows.max()):
            rows = np.where(np.isnan(rows).any(axis=1, keepdims=True), 0.0, rows)
        return [rows.reshape(-1, *self.value_shape)]
