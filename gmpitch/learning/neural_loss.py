"""The losses that a recipe's `train.neural.loss` names."""

import torch
from torch.nn import functional


def compute_soft_targets(targets: torch.Tensor, state_count: int) -> torch.Tensor:
    """Convert fractional state indices to weights on a new last axis of `state_count`; all zero for -1."""
    return (1 - (targets[..., None] - torch.arange(state_count, device=targets.device)).abs()).clamp(min=0)


def compute_cross_entropy(logits: torch.Tensor, soft_targets: torch.Tensor) -> torch.Tensor:
    """Return the cross-entropy of `logits` against `soft_targets`, both (..., states), summed over all frames."""
    return -(logits.log_softmax(-1) * soft_targets).sum()


def compute_squared_error(logits: torch.Tensor, soft_targets: torch.Tensor) -> torch.Tensor:
    """Sum the squared error of the sigmoids of `logits` against 1 at the peak of `soft_targets`, if it has one."""
    errors = logits.sigmoid() - functional.one_hot(soft_targets.argmax(-1), soft_targets.shape[-1])
    return (errors.square() * soft_targets.sum(-1, keepdim=True)).sum()


LOSSES = {"cross-entropy": compute_cross_entropy, "squared": compute_squared_error}
