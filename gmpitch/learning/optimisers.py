"""The optimisers that a recipe's `train.neural.optimiser` names."""

from collections.abc import Sequence
from typing import Any

import torch

from gmpitch.learning.options import NeuralTrainingOptions

_MUON_MOMENTUM, _SGD_MOMENTUM = 0.95, 0.9
_NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.775, 2.0315  # A few iterations take every singular value close to 1.
_NEWTON_SCHULZ_ITERATIONS = 4
_ADAM_UPDATE_RMS = 0.2
_MIN_MUON_SIZE = 8  # A matrix with a shorter side is left to AdamW.


class _Muon(torch.optim.Optimizer):
    """Steps along the orthogonalised Nesterov momentum (Jordan et al.), scaled to the size of AdamW's steps.

    `torch.optim.Muon` takes the same steps in bfloat16, one matrix at a time. On a CPU without bfloat16, that is a
    quarter of the training time.
    """

    def __init__(self, matrices: Sequence[Any], rate: float, decay: float) -> None:
        super().__init__(matrices, {"lr": rate, "weight_decay": decay})

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        weights_by_shape: dict[tuple[int, int], list[Any]] = {}
        for weight in group["params"]:
            if weight.grad is not None:
                weights_by_shape.setdefault(weight.shape, []).append(weight)
        for shape, weights in weights_by_shape.items():
            gradients = torch.stack([weight.grad for weight in weights])
            state = self.state[weights[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            momentum = state["momentum"].lerp_(gradients, 1 - _MUON_MOMENTUM)
            updates = _orthogonalise_matrices(gradients.lerp_(momentum, _MUON_MOMENTUM))
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(weights, updates.unbind(), alpha=_ADAM_UPDATE_RMS * max(shape) ** 0.5 * group["lr"])


def _orthogonalise_matrices(matrices: torch.Tensor) -> torch.Tensor:
    """Apply the Newton-Schulz iteration to a stack shaped (matrices, rows, columns)."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise_matrices(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(_NEWTON_SCHULZ_ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices


def create_optimisers(module: Any, options: NeuralTrainingOptions) -> list[Any]:
    """Create the optimisers of `options` for a torch `module`. Muon takes the matrices, and AdamW the rest."""
    weights = list(module.parameters())
    if options.optimiser == "sgd":
        return [torch.optim.SGD(weights, options.rate, momentum=_SGD_MOMENTUM)]
    matrices, others = list[Any](), list[Any]()
    for weight in weights:
        uses_muon = options.optimiser == "muon" and weight.ndim == 2 and min(weight.shape) >= _MIN_MUON_SIZE
        (matrices if uses_muon else others).append(weight)
    adam = torch.optim.AdamW(others, options.rate, betas=options.betas, weight_decay=options.decay, fused=True)
    return [adam, _Muon(matrices, options.rate, options.decay)] if matrices else [adam]
