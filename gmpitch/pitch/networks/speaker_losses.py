"""The losses that train speaker embeddings.

Throughout, `embeddings` is shaped (batch, 2 voices, steps, size), and `weights` (batch, 2 voices, steps, 2 talkers)
says how certainly each voice at each step is each of the example's two talkers.
"""

import torch
from torch.nn import functional

_MARGIN, _SCALE = 0.15, 20.0
_FULL_WEIGHT_STEPS = 20  # A mean of fewer steps has a proportionally lower weight in the classification loss.
_MIN_TALKER_FRAMES = 15  # voiced frames that a talker needs to have a mean
_EXCLUDED_FRAMES = 70  # Frames this near share speech sounds, and not only the talker.
_PITCH_BANDWIDTHS = (0.25, 0.035)  # in log pitch: for the voice itself, and for a room's response at its harmonics
_PRIOR_STEPS = 4  # A talker's mean is shrunk to the mean of both, and that to zero, as if by this many steps.
_SYLLABLE_FRAMES = 10  # The contour joins the evidence of about this many frames on each side.


def compute_enrolment_loss(logits: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Return the cross-entropy of `logits`, shaped (batch, 2, steps), that a voice is the first talker."""
    losses = functional.softplus(torch.stack([-logits, logits], dim=-1))
    return _average(losses, weights)


def compute_partner_loss(blocks: list[torch.Tensor], weights: torch.Tensor, stride: int) -> torch.Tensor:
    """Return the cross-entropy of telling an example's talkers apart by their unit means, as decoding does.

    Args:
        blocks: Parts of the embeddings. Each has its own mean, and adds a loss for itself and those before it.
        weights: See the module's docstring.
        stride: The frames in a step.
    """
    steps = torch.arange(weights.shape[2], device=weights.device)
    is_distant = ((steps[:, None] - steps).abs() * stride > _EXCLUDED_FRAMES).float()
    has_mean = is_distant @ weights.sum(1) * stride > _MIN_TALKER_FRAMES
    scored_weights = weights * has_mean.all(-1)[:, None, :, None]
    logits, losses = torch.zeros_like(weights[..., 0]), []
    for embeddings in blocks:
        sums = is_distant @ torch.einsum("bvsk,bvsd->bksd", weights, embeddings)
        means = functional.normalize(sums, dim=-1, eps=1e-3)
        logits = logits + (embeddings * (means[:, :1] - means[:, 1:])).sum(-1)
        losses.append(compute_enrolment_loss(logits, scored_weights))
    return torch.stack(losses).mean()


def compute_pitch_matched_loss(
    embeddings: torch.Tensor, weights: torch.Tensor, f0: torch.Tensor, stride: int
) -> torch.Tensor:
    """Return the cross-entropy of telling an example's talkers apart by their means at a similar pitch.

    Args:
        embeddings: See the module's docstring.
        weights: Likewise.
        f0: Each voice's pitch, shaped (batch, 2 voices, steps, 1).
        stride: The frames in a step.
    """
    frames = stride * torch.arange(weights.shape[2], device=weights.device).repeat(2)
    lags = (frames[:, None] - frames).abs()
    embeddings, weights, log_f0 = (each.flatten(1, 2) for each in (embeddings, weights, f0.log()))
    # The appended 1 accumulates each talker's count in the same matrix product as the sums.
    terms = functional.pad(embeddings, (0, 1), value=1.0)[:, :, None] * weights[..., None]
    logits = torch.zeros_like(weights[..., 0])
    for bandwidth in _PITCH_BANDWIDTHS:
        kernel = (-0.5 * ((log_f0 - log_f0.mT) / bandwidth) ** 2).clamp(min=-20).exp() * (lags > _EXCLUDED_FRAMES)
        totals = (kernel @ terms.flatten(2)).unflatten(2, (2, -1))
        sums, counts = totals[..., :-1], totals[..., -1:]
        shared_mean = sums.sum(2, keepdim=True) / (counts.sum(2, keepdim=True) + _PRIOR_STEPS)
        means = (sums + _PRIOR_STEPS * shared_mean) / (counts + _PRIOR_STEPS)
        logits = logits + ((embeddings - means.mean(2)) * (means[:, :, 0] - means[:, :, 1])).sum(-1)
    syllable_logits = (lags <= _SYLLABLE_FRAMES).float() @ (weights * logits[..., None])
    return _average(functional.softplus(syllable_logits * syllable_logits.new_tensor([-0.5, 0.5])), weights)


def compute_classification_loss(
    embeddings: torch.Tensor, weights: torch.Tensor, classes: torch.Tensor, prototypes: torch.Tensor
) -> torch.Tensor:
    """Return the additive-margin softmax loss of classifying each talker's mean in each half of an example.

    Args:
        embeddings: See the module's docstring.
        weights: Likewise.
        classes: Each talker's speaker class, shaped (batch, 2); negative where it is unknown.
        prototypes: A direction for each class, shaped (classes, size).
    """
    halves = list(zip(embeddings.tensor_split(2, dim=2), weights.tensor_split(2, dim=2), strict=True))
    sums = torch.stack([torch.einsum("bvsd,bvsk->bkd", *half) for half in halves])
    step_counts = torch.stack([half_weights.sum((1, 2)) for _, half_weights in halves])
    cosines = functional.normalize(sums, dim=-1) @ functional.normalize(prototypes, dim=-1).T
    indices = (classes % len(prototypes)).expand(2, -1, -1)[..., None]
    logits = _SCALE * cosines.scatter_add(-1, indices, torch.full_like(cosines[..., :1], -_MARGIN))
    losses = logits.logsumexp(-1) - logits.gather(-1, indices)[..., 0]
    return _average(losses, (step_counts / _FULL_WEIGHT_STEPS).clamp(max=1) * (classes >= 0))


def _average(losses: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return (losses * weights).sum() / weights.sum().clamp(min=1)
