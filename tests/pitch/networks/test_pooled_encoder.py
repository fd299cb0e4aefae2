"""The dilated layer against torch's convolution, and the receptive field that the options declare."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from gmpitch.pitch.networks.pooled_encoder import _Convolution
from gmpitch.pitch.networks.two_speaker import TwoSpeakerNetwork
from gmpitch.pitch.networks.two_speaker_options import TwoSpeakerOptions


@pytest.mark.parametrize("step_count", [1, 3, 10])
@torch.no_grad()
def test_layer_equals_a_residual_dilated_convolution(step_count):
    torch.manual_seed(0)
    layer, x = _Convolution(8, dilation=3), torch.randn(2, step_count, 8)
    kernel = layer.linear.weight.unflatten(1, (3, -1)).mT
    convolved = functional.conv1d(layer.norm(x).mT, kernel, layer.linear.bias, padding=3, dilation=3).mT
    torch.testing.assert_close(layer(x), x + convolved.relu())


def test_embeddings_depend_on_a_second_of_frames_within_the_declared_context():
    torch.manual_seed(0)
    options = TwoSpeakerOptions(type="duet", spectra={"spectrum": (1, 2)}, dilations=(2,), pooling={"channels": 16})
    network = TwoSpeakerNetwork(options, {"spectrum": 65}, np.geomspace(80, 400, 16)).eval()
    features = torch.randn(1, 400, 65, requires_grad=True)
    posteriors = network(features).unflatten(2, (2, -1)).softmax(-1).flatten(2)
    network.compute_extras(features, posteriors)[0, 200:204].sum().backward()
    frames = features.grad[0].any(dim=1).nonzero()
    assert 203 - options.context[0] <= frames[0] < 160
    assert 245 < frames[-1] <= 200 + options.context[1]
