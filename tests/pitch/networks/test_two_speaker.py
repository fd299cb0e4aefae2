"""The `duet` network's outputs and the labels of its embeddings."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from gmpitch.pitch.networks.two_speaker import TwoSpeakerNetwork
from gmpitch.pitch.networks.two_speaker_options import TwoSpeakerOptions

BIN_COUNT, FRAME_COUNT = 16, 160


def create_network(**options):
    torch.manual_seed(0)
    options = TwoSpeakerOptions(type="duet", spectra={"spectrum": (1, 2)}, dilations=(2,), voiceprint=8, **options)
    return TwoSpeakerNetwork(options, {"spectrum": 65}, np.geomspace(80, 400, BIN_COUNT))


def test_upper_voice_is_never_likelier_than_the_lower_below_any_pitch():
    posteriors = create_network()(torch.randn(1, 8, 65)).unflatten(2, (2, -1)).softmax(-1)
    lower, upper = posteriors[..., 1:].cumsum(-1).unbind(2)
    assert (upper <= lower + 1e-6).all()


@pytest.mark.parametrize("use_bfloat16", [False, True])
def test_embeddings_learn_the_talker_and_not_the_chain(use_bfloat16):
    """One voice sounds at a time. Its spectrum's slope, which changes with the talker, is the only cue."""
    network = create_network(pooling={"size": 8, "channels": 16, "dilations": (1,), "speaker_classes": 8})
    talkers = torch.arange(FRAME_COUNT) // 20 % 2
    features = ((2 * talkers - 1)[:, None] * torch.linspace(-2, 2, 65))[None]
    targets = functional.one_hot(torch.tensor([5, 0]), BIN_COUNT + 1).flatten().expand(1, FRAME_COUNT, -1).float()
    labels = torch.stack([talkers, torch.tensor(3).expand(FRAME_COUNT), torch.tensor(6).expand(FRAME_COUNT)], -1)[None]
    optimiser = torch.optim.Adam([*network.pooled_encoder.parameters(), network.prototypes], 0.01)
    for _ in range(15):
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=use_bfloat16):
            loss = network.compute_extra_loss(features, 20 * targets, targets, labels.float())
        loss.backward()
        optimiser.step()
    embeddings = network.compute_extras(features, targets)[0, :, 8:16]
    classes = (embeddings @ functional.normalize(network.prototypes, dim=-1).T).argmax(-1)
    assert classes.tolist() == torch.tensor([3, 6])[talkers].tolist()


@pytest.mark.parametrize(("fixed_voiceprint", "fixed_pooling"), [(False, True), (True, False)])
def test_only_the_encoder_that_is_not_fixed_gets_gradients(fixed_voiceprint, fixed_pooling):
    network = create_network(fixed_voiceprint=fixed_voiceprint, pooling={"channels": 16, "fixed": fixed_pooling})
    targets = functional.one_hot(torch.tensor([5, 12]), BIN_COUNT + 1).flatten().expand(1, FRAME_COUNT, -1).float()
    labels = torch.tensor([0.0, 3, 6]).expand(1, FRAME_COUNT, -1)
    network.compute_extra_loss(torch.randn(1, FRAME_COUNT, 65), None, targets, labels).backward()
    trained = {name.split(".")[0] for name, weight in network.named_parameters() if weight.grad is not None}
    assert trained == ({"encoder"} if fixed_pooling else {"pooled_encoder", "prototypes"})


@pytest.mark.parametrize("fixed", [False, True])
def test_phases_reach_only_their_encoder_which_learns_unless_fixed(fixed):
    torch.manual_seed(0)
    phase = {"feature": "phases", "fixed": fixed}
    options = TwoSpeakerOptions(type="duet", spectra={"spectrum": (1, 2)}, dilations=(2,), phase=phase)
    network = TwoSpeakerNetwork(options, {"spectrum": 65, "phases": 65}, np.geomspace(80, 400, BIN_COUNT))
    features = torch.randn(1, FRAME_COUNT, 130)
    assert torch.equal(network(features), network(features * (torch.arange(130) < 65)))
    targets = functional.one_hot(torch.tensor([5, 12]), BIN_COUNT + 1).flatten().expand(1, FRAME_COUNT, -1).float()
    network.compute_extra_loss(features, None, targets, torch.zeros(1, FRAME_COUNT, 3)).backward()
    assert (network.phase_encoder.layers[-1].weight.grad is None) == fixed
