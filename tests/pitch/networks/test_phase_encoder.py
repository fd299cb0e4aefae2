"""The phase encoder, on the transform of harmonics with known phases."""

import numpy as np
import pytest
import torch

from gmpitch.pitch.networks.phase_encoder import PhaseEncoder
from gmpitch.pitch.networks.two_speaker_options import PhaseOptions, TwoSpeakerOptions

FREQUENCIES = np.geomspace(100, 400, 49)


@pytest.mark.parametrize("harmonics", [4, 12])
def test_sums_span_every_relation_that_a_time_shift_preserves(harmonics):
    options = PhaseOptions(feature="phases", harmonics=harmonics)
    sums = options.create_sums()
    assert not (np.arange(1, harmonics + 1) @ sums).any()
    assert np.linalg.matrix_rank(sums) == harmonics - 1
    assert options.size == 2 * sums.shape[1]


@pytest.mark.parametrize("delay", [0, 0.0013])
@torch.no_grad()
def test_untrained_embedding_has_each_voices_relative_phases(delay):
    phase = {"feature": "phases", "harmonics": 4, "fmax": 2000}
    options = TwoSpeakerOptions(type="duet", spectra={"spectrum": (1,)}, phase=phase)
    encoder = PhaseEncoder(options, {"spectrum": slice(0, 513), "phases": slice(513, 770)}, FREQUENCIES)
    encoder.layers[-1].bias.zero_()
    bins, phases = [10, 26], np.random.default_rng(0).uniform(-np.pi, np.pi, (2, 4))
    harmonics = FREQUENCIES[bins, None] * np.arange(1, 5)
    times = (np.arange(1024) - 512)[:, None, None] / 8000 - delay
    samples = np.cos(2 * np.pi * harmonics * times + phases).sum(axis=(1, 2)) * np.hanning(1025)[:-1]
    spectrum = np.fft.rfft(np.fft.ifftshift(samples))
    features = torch.tensor(np.r_[2 * np.log(abs(spectrum) + 1e-3), np.angle(spectrum[:257])]).float().expand(1, 2, -1)
    posteriors = torch.eye(len(FREQUENCIES) + 1)[np.add(bins, 1)].flatten().expand(1, 2, -1)
    cosines, sines = np.split(encoder(features, posteriors)[0, :, 0].numpy(), 2, axis=1)
    expected = np.exp(1j * phases @ options.phase.create_sums())
    np.testing.assert_allclose((cosines + 1j * sines) / np.log(2), expected, atol=0.05)
