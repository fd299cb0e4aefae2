"""`neural`: a network's posteriors over each parent, divided by their priors, as in a hybrid HMM."""

import math
from typing import Any

import numpy as np
from pydantic import Field

from gmpitch.errors import Error, prefix_recipe_key
from gmpitch.network.architectures import ARCHITECTURES
from gmpitch.network.cpd import CPDS, ContinuousCPD, CPDOptions
from gmpitch.network.onnx_stream import GraphStream, OnnxGraph
from gmpitch.network.variable import VariableRef
from gmpitch.runtime.compilation import kernel

_BYTES_PER_WEIGHT = 4


@kernel
def _divide_by_priors(log_posteriors: np.ndarray, log_priors: np.ndarray, exponent: float, out: np.ndarray) -> None:
    """out[t, s] = log_posteriors[t, s] - exponent log_priors[s], or 0 in a frame that starts with NaN."""
    for t in range(len(out)):
        is_missing = math.isnan(log_posteriors[t, 0])
        for s in range(len(log_priors)):
            out[t, s] = 0.0 if is_missing else log_posteriors[t, s] - exponent * log_priors[s]


class NeuralOptions(CPDOptions):
    """The keys of a `neural` CPD.

    Attributes:
        network: The architecture's `type` and options.
        prior_exponent: The power of the priors that the posteriors are divided by.
        spare_heads: Further output heads, which are trained and never read.
    """

    network: dict[str, Any]
    prior_exponent: float = Field(0.5, ge=0)
    spare_heads: int = Field(0, ge=0, le=8)


@CPDS.register("neural")
class Neural(ContinuousCPD):
    """Has one output head, and so one factor, for each parent.

    The parameters are `graph`, the trained network as ONNX, and `priors`, those of all heads concatenated.
    """

    Options = NeuralOptions
    trained_separately = True
    _loaded_graph: OnnxGraph | None = None

    def validate(self) -> None:
        super().validate()
        if not self.variable.parents or self.variable.has_lagged_parent or self.options.tied:
            raise Error("a neural CPD needs parents, all in the same frame, and has nothing to tie")
        with prefix_recipe_key("network"):
            self.architecture = ARCHITECTURES.resolve_entry(self.options.network).parse(self.options.network)
            self.architecture.check(self.variable)
        self.context, self.stride = self.architecture.context, self.architecture.stride
        self.has_stateful_encoder = self.architecture.is_stateful
        head_ends = np.cumsum(self.variable.parent_shape).tolist()
        self._head_columns = list(map(slice, [0, *head_ends], head_ends))

    @property
    def heads(self) -> tuple[int, ...]:
        """The number of states of each head that is trained."""
        shape = self.variable.parent_shape
        return shape + shape[-1:] * self.options.spare_heads

    @property
    def scopes(self) -> list[tuple[VariableRef, ...]]:
        return [(parent,) for parent in self.variable.parents]

    def shapes(self) -> dict[str, tuple[int, ...] | None]:
        return {"graph": None, "priors": (sum(self.variable.parent_shape),)}

    def validate_parameter(self, name: str, values: np.ndarray) -> np.ndarray:
        if name == "priors" and (values <= 0).any():
            raise Error(f"found a prior of {values.min():g}; expected priors above 0")
        return values

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Return each head's log posteriors and then any extra outputs; NaN where a frame is missing."""
        return self.create_encoder().push(values, final=True)

    def create_encoder(self) -> GraphStream:
        """Return an object that encodes one sequence; in blocks, if the architecture is stateful."""
        data = self.parameters["graph"]
        if self._loaded_graph is None or self._loaded_graph.data is not data:
            output_size = sum(self.variable.parent_shape) + self.architecture.extra_outputs
            self._loaded_graph = OnnxGraph(data, self.variable.name, output_size)
        return GraphStream(self._loaded_graph, self.architecture)

    def split(self, outputs: np.ndarray) -> list[np.ndarray]:
        """Return the columns of `outputs`, on its last axis, that belong to each parent's head."""
        return [outputs[..., columns] for columns in self._head_columns]

    def log_factors(self, values: np.ndarray) -> list[np.ndarray]:
        log_priors, exponent = np.log(self.parameters["priors"]), float(self.options.prior_exponent)
        scores = np.empty((len(values), len(log_priors)))
        _divide_by_priors(np.ascontiguousarray(values, np.float32), log_priors, exponent, scores)
        return self.split(scores)

    def count_free_values(self, name: str) -> int:
        """The graph's bytes are almost all weights."""
        return self.parameters[name].size // (_BYTES_PER_WEIGHT if name == "graph" else 1)

    def describe_options(self) -> list[str]:
        return [*super().describe_options(), f"prior exponent {self.options.prior_exponent:g}"]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_loaded_graph": None}
