"""Conversion of a torch module to an ONNX graph and back. The graph is a model's only copy of the weights."""

import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from onnx_ir.passes import common as passes
from onnxscript import ir, optimizer
from torch.nn import functional

from gmpitch.errors import Error
from gmpitch.network.cpds.neural import Neural
from gmpitch.network.onnx_stream import FEATURES_INPUT
from gmpitch.network.stream_state import StreamState

_ROOT = "network"  # The attribute of `_PosteriorModule` that starts each weight's name.
_EXAMPLE_STEPS = 150


class _PosteriorModule(torch.nn.Module):
    """Computes the log posteriors of the heads that are read and any extra outputs, and then any new state."""

    def __init__(self, network: torch.nn.Module, cpd: Neural, uses_sigmoid: bool) -> None:
        super().__init__()
        self.network, self.architecture, self.uses_sigmoid = network, cpd.architecture, uses_sigmoid
        self.split_heads: Callable[[Any], list[Any]] = cpd.split

    def forward(self, features: torch.Tensor, state_inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        state = StreamState(state_inputs, is_channels_last=self.architecture.has_short_blocks)
        logits = self.network(features, state) if self.architecture.is_stateful else self.network(features)
        heads = self.split_heads(logits)
        if self.uses_sigmoid:  # The softmax of log sigmoids is the sigmoids scaled to sum to one.
            heads = [-functional.softplus(-head) for head in heads]
        outputs = torch.cat([head.log_softmax(-1) for head in heads], dim=-1)
        if self.architecture.extra_outputs:
            outputs = torch.cat([outputs, self.network.compute_extras(features, outputs.exp())], dim=-1)
        return [outputs, *state.outputs]


def export_graph(network: torch.nn.Module, cpd: Neural, *, uses_sigmoid: bool) -> np.ndarray:
    """Export a trained module.

    Args:
        network: The module, on the CPU.
        cpd: The CPD that it was built for.
        uses_sigmoid: Whether the logits were trained as independent sigmoids, and not as a softmax.

    Returns:
        The bytes of a graph from features shaped (1, frames, size) to log posteriors. Any further inputs are its
        state, and the further outputs are their next values.
    """
    for logger_name in ("torch.onnx", "onnx_ir"):
        logging.getLogger(logger_name).setLevel(logging.ERROR)
    module = _PosteriorModule(network, cpd, uses_sigmoid).eval()
    features = torch.zeros(1, _EXAMPLE_STEPS * cpd.stride, cpd.size)
    initial_state = StreamState(is_channels_last=cpd.architecture.has_short_blocks)
    if cpd.architecture.is_stateful:
        with torch.no_grad():
            network(features, initial_state)
    state = initial_state.inputs
    steps = torch.export.Dim.DYNAMIC if state else torch.export.Dim("steps", min=2)
    frames = cpd.stride * steps if cpd.stride > 1 and not state else steps
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            (features, state),
            input_names=[FEATURES_INPUT, *(f"state_{index}" for index in range(len(state)))],
            dynamic_shapes=({1: frames}, [None] * len(state)),
            opset_version=20,
            optimize=False,
            verbose=False,
        )
    _simplify_graph(program.model)
    model = program.model_proto
    graph = model.graph
    del graph.value_info[:]
    for item in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del item.metadata_props[:]  # These hold stack traces, with the paths of the machine that trained it.
    return np.frombuffer(model.SerializeToString(), np.uint8)


def _simplify_graph(model: ir.Model) -> None:
    """Fold the constants of `model`, which halves the time that onnxruntime takes to load it.

    The weights are declared as inputs meanwhile, so that each keeps the name and shape that `restore_weights` needs.
    """
    graph, input_count = model.graph, len(model.graph.inputs)
    graph.inputs.extend(list(graph.initializers.values()))
    # `optimizer.optimize` would also drop the addition of a constant below 1e-8, such as the floor of a logarithm.
    optimizer.fold_constants(model)
    optimizer.remove_unused_nodes(model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.DeduplicateInitializersPass()(model)
    while len(graph.inputs) > input_count:
        graph.inputs.pop()


def restore_weights(network: torch.nn.Module, graph: np.ndarray, skipped_layers: Sequence[str] = ()) -> None:
    """Copy a graph's weights into a module.

    Args:
        network: A module of the same architecture as the one that was exported.
        graph: The bytes that `export_graph` returned, in this or an earlier release.
        skipped_layers: The attributes of `network` whose weights are left as they are.

    Raises:
        Error: If a weight is missing or has another shape.
    """
    stored = {tensor.name: tensor for tensor in onnx.load_from_string(graph.tobytes()).graph.initializer}
    optional_prefixes: list[str] = []
    for path, module in network.named_modules(prefix=_ROOT):
        optional_prefixes += [f"{path}.{name}" for name in getattr(module, "optional_weights", ())]
        for old_name, new_name in getattr(module, "version_1_names", {}).items():
            stored = {
                _replace_prefix(name, f"{path}.{old_name}", f"{path}.{new_name}"): stored[name] for name in stored
            }
    for name, weight in network.state_dict(prefix=f"{_ROOT}.").items():
        if name.split(".")[1] in skipped_layers:
            continue
        if name not in stored and name.startswith(tuple(optional_prefixes)):
            continue
        if name not in stored or tuple(stored[name].dims) != weight.shape:
            raise Error(f"the starting model's network differs from the recipe's, at the weight {name}")
        weight.copy_(torch.tensor(numpy_helper.to_array(stored[name])))


def _replace_prefix(name: str, old_path: str, new_path: str) -> str:
    return new_path + name.removeprefix(old_path) if f"{name}.".startswith(f"{old_path}.") else name
