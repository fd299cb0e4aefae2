import numpy as np
import pytest
import torch

from gmpitch.pitch.networks.speaker_losses import (
    compute_classification_loss,
    compute_partner_loss,
    compute_pitch_matched_loss,
)

STEP_COUNT = 40


def create_tokens():
    """Two talkers that exchange voices halfway. Talker k's embedding is 2 along axis k."""
    weights = torch.eye(2)[torch.tensor([[0, 1], [1, 0]]).repeat_interleave(STEP_COUNT // 2, dim=1)][None]
    return 2 * weights, weights


def test_partner_loss_is_the_cross_entropy_under_the_talkers_means():
    embeddings, weights = create_tokens()
    assert float(compute_partner_loss([embeddings], weights, 4)) == pytest.approx(np.log1p(np.exp(-2)))
    assert float(compute_partner_loss([torch.ones_like(embeddings)], weights, 4)) == pytest.approx(np.log(2))


def test_pitch_matched_loss_separates_talkers_whose_overall_means_are_equal():
    """Each talker's embedding changes its sign with pitch, as a room's response does."""
    embeddings, weights = (each.repeat(1, 1, 4, 1) for each in create_tokens())
    is_high = (torch.arange(4 * STEP_COUNT) % 2).expand(1, 2, -1)[..., None]
    embeddings, f0 = embeddings * (2 * is_high - 1), 100.0 + 50 * is_high
    assert float(compute_pitch_matched_loss(embeddings, weights, f0, 4)) < 0.01
    assert float(compute_pitch_matched_loss(embeddings, weights, torch.full_like(f0, 100), 4)) > 0.6


def test_classification_loss_uses_each_talkers_class_and_skips_unknown_ones():
    embeddings, weights = create_tokens()
    losses = [
        float(compute_classification_loss(embeddings, weights, torch.tensor([classes]), torch.eye(2)))
        for classes in ([0, 1], [0, -1], [1, 0], [-1, -1])
    ]
    assert losses == pytest.approx([0, 0, 20 * (1 + 0.15), 0], abs=1e-4)  # scale x (cosine difference + margin)
