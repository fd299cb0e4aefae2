"""The harmonic network: what its outputs depend on, and its ONNX graph against torch."""

import numpy as np
import pytest
import torch

import gmpitch
from gmpitch.learning.onnx_export import export_graph, restore_weights
from gmpitch.network.stream_state import StreamState
from gmpitch.pitch.networks.layers import TemporalConvolution

STATELESS = {"dilations": [1, 3], "ahead": 4}
RECURRENT = {"dilations": [1], "half_rate_dilations": [1, 2], "ahead": 6, "recurrent_units": 8, "separable": True}
CAUSAL = {"dilations": [1, 2], "ahead": 0, "recurrent_units": 8, "short_blocks": True, "broadcast": ["power"]}


def create_recipe(network_options, sample_rate=8000):
    network = {"type": "harmonic", "spectra": {"spectrum": [1, 2, 3]}, "channels": 8, "frame_channels": 8}
    sound = {"type": "neural", "network": network | network_options}
    return {
        "audio": {"rate": sample_rate},
        "features": {"spectrum": {"type": "spectrogram"}, "power": {"type": "power"}},
        "variables": {
            "pitch": {"states": {"grid": "octaves", "fmin": 100, "fmax": 200}, "cpd": {"type": "table"}},
            "sound": {"feature": ["spectrum", "power"], "parents": ["pitch"], "cpd": sound},
        },
    }


def build_network(network_options):
    cpd = gmpitch.load(create_recipe(network_options)).network.cpds["sound"]
    torch.manual_seed(0)
    return cpd, cpd.architecture.build(cpd.variable, cpd.heads).eval()


def compute_logits(cpd, network, features):
    state = StreamState() if cpd.architecture.is_stateful else None
    return network(features, state)[0, cpd.architecture.output_delay :]


@pytest.mark.parametrize("network_options", [STATELESS, RECURRENT, CAUSAL])
def test_output_depends_on_no_frame_beyond_the_declared_context(network_options):
    cpd, network = build_network(network_options)
    features = torch.randn(1, 200, cpd.size, requires_grad=True)
    compute_logits(cpd, network, features)[100].square().sum().backward()
    offsets = features.grad[0].abs().sum(1).nonzero()[:, 0] - 100
    before, after = cpd.context
    assert after - 2 <= offsets.max() <= after
    assert cpd.architecture.is_stateful or offsets.min() >= -before


@pytest.mark.parametrize("network_options", [RECURRENT, CAUSAL])
def test_graph_in_blocks_equals_torch_on_the_whole(network_options):
    cpd, network = build_network(network_options)
    cpd.parameters["graph"] = export_graph(network, cpd, uses_sigmoid=False)
    features = np.random.default_rng(0).normal(size=(501, cpd.size)).astype(np.float32)
    padding = features[-1:].repeat(cpd.architecture.output_delay + -501 % cpd.stride, axis=0)
    with torch.no_grad():
        logits = compute_logits(cpd, network, torch.tensor(np.concatenate([features, padding])[None]))
    expected = logits.log_softmax(-1)[:501].numpy()
    np.testing.assert_allclose(cpd.encode(features), expected, atol=1e-3)

    encoder = cpd.create_encoder()
    blocks = [encoder.push(block) for block in np.split(features, [1, 1, 3, 5, 7, 12, 14, 16, 450])]
    assert sum(map(len, blocks)) >= 501 - cpd.context[1]
    np.testing.assert_allclose(np.concatenate([*blocks, encoder.push(features[:0], final=True)]), expected, atol=1e-3)

    features[7] = np.nan
    assert np.flatnonzero(np.isnan(cpd.encode(features)).any(axis=1)).tolist() == [7]

    restored = cpd.architecture.build(cpd.variable, cpd.heads)
    restore_weights(restored, cpd.parameters["graph"])
    assert all(map(torch.equal, restored.parameters(), network.parameters()))


@pytest.mark.parametrize("dilation", [2, 3, 8])
def test_depthwise_convolution_is_the_same_in_training(dilation):
    torch.manual_seed(0)
    layer, x = TemporalConvolution(4, 4, 1.0, 3, dilation=dilation, is_depthwise=True), torch.randn(2, 4, 20, 5)
    torch.testing.assert_close(layer.train()(x, StreamState()), layer.eval()(x, StreamState()))


def test_only_skipped_layers_may_differ_from_the_starting_graph():
    cpd, network = build_network(STATELESS)
    graph = export_graph(network, cpd, uses_sigmoid=False)
    other = build_network(STATELESS | {"spectra": {"spectrum": [1, 2]}})[1]
    with pytest.raises(gmpitch.Error, match=r"at the weight network\.stem\.weight"):
        restore_weights(other, graph)
    restore_weights(other, graph, ["stem"])
    assert torch.equal(other.pitch, network.pitch)


def test_spectrogram_with_another_frequency_range_is_refused():
    with pytest.raises(gmpitch.Error, match="4000 Hz, and the spectrogram 'spectrum' ends at 8000 Hz"):
        gmpitch.load(create_recipe(STATELESS, 16000))
    gmpitch.load(create_recipe(STATELESS | {"fmax": 8000}, 16000))
