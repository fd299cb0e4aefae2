"""`track_batch` against `track`, and the options that synthesis uses."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from signals import generate_speech

import gmpitch

RATE = 16000
WAVEFORMS = [generate_speech(seed, 100 + 40 * seed, 0.8 + 0.3 * (seed % 3))[0] for seed in range(6)]
LENGTHS = [len(waveform) for waveform in WAVEFORMS]
PADDED = np.stack([np.pad(waveform, (0, max(LENGTHS) - len(waveform)), constant_values=0.5) for waveform in WAVEFORMS])


def assert_tracks_equal(tracks, expected_tracks):
    assert len(tracks) == len(expected_tracks)
    for track, expected in zip(tracks, expected_tracks, strict=True):
        np.testing.assert_array_equal(track.f0, expected.f0)
        np.testing.assert_array_equal(track.confidence, expected.confidence)


@pytest.mark.parametrize("name", ["nccf", "voice"])
def test_threads_give_the_tracks_of_track(name):
    model, options = gmpitch.load(name), {"confidence": True, "hop_length": 256, "fmin": 80, "voicing_bias": 0.5}
    tracks = model.track_batch(WAVEFORMS * 3, RATE, jobs=4, **options)
    assert_tracks_equal(tracks, [model.track(waveform, RATE, **options) for waveform in WAVEFORMS] * 3)


@pytest.mark.parametrize("batch", [PADDED, PADDED[:, None], list(PADDED)])
def test_lengths_remove_padding(nccf, batch):
    assert_tracks_equal(nccf.track_batch(batch, RATE, LENGTHS), [nccf.track(waveform, RATE) for waveform in WAVEFORMS])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_tensors_with_gradients_are_tracked(nccf, dtype):
    batch = torch.tensor(PADDED).to(dtype).requires_grad_()
    expected = [nccf.track(row[:n].detach().double().numpy(), RATE) for row, n in zip(batch, LENGTHS, strict=True)]
    assert_tracks_equal(nccf.track_batch(batch, RATE, torch.tensor(LENGTHS)), expected)
    assert_tracks_equal([nccf.track(batch[0, : LENGTHS[0]], RATE)], expected[:1])
    assert_tracks_equal(nccf.track_batch([row[:n] for row, n in zip(batch, LENGTHS, strict=True)], RATE), expected)


def test_empty_batch_gives_no_tracks(nccf):
    assert nccf.track_batch([], RATE, []) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"waveforms": WAVEFORMS[0]}, r"expected \(batch, samples\)"),
        ({"waveforms": "speech.wav"}, "expected a list"),
        ({"waveforms": PADDED, "lengths": LENGTHS[1:]}, "expected 6 integers"),
        ({"waveforms": PADDED, "lengths": np.ones(6)}, "expected 6 integers"),
        ({"waveforms": PADDED, "lengths": [1, 10**6, 1, 1, 1, 1]}, "waveform 1: found the length 1000000"),
        ({"waveforms": [WAVEFORMS[0], np.full(900, np.nan)]}, "waveform 1: .*NaN"),
        ({"waveforms": PADDED, "jobs": 0}, "jobs=0"),
        ({"waveforms": PADDED, "voicing_bias": np.nan}, "voicing_bias=nan"),
        ({"waveforms": PADDED, "fmin": 600, "fmax": 900}, "within 50 to 500 Hz"),
    ],
)
def test_invalid_batches_are_refused(nccf, arguments, message):
    with pytest.raises(gmpitch.Error, match=message):
        nccf.track_batch(rate=RATE, **arguments)


def test_range_beyond_the_models_is_clamped(nccf):
    samples = generate_speech(centre=150)[0]
    assert_tracks_equal([nccf.track(samples, RATE, fmin=0, fmax=1100)], [nccf.track(samples, RATE)])
    assert_tracks_equal([nccf.track(samples, RATE, fmin=150, fmax=np.inf)], [nccf.track(samples, RATE, fmin=150)])


def test_voicing_bias_trades_misses_for_false_voicing(nccf):
    samples, expected_f0 = generate_speech(seconds=4)
    samples = samples + 0.08 * np.random.default_rng(0).standard_normal(len(samples))
    voiced = np.array([nccf.track(samples, RATE, voicing_bias=bias).voiced for bias in (-8, 0, 12)])
    miss_counts, false_counts = (~voiced & (expected_f0 > 0)).sum(axis=1), (voiced & (expected_f0 == 0)).sum(axis=1)
    assert miss_counts[0] > miss_counts[1] >= miss_counts[2]
    assert false_counts[0] <= false_counts[1] < false_counts[2]


def test_voicing_bias_is_in_nats_per_frame():
    """Its path is the one of a recipe whose unvoiced state has that much less offset."""
    model = gmpitch.load("nccf")
    [data], key = model.model_data, "variables.pitch.cpd.offsets.unvoiced"
    recipe = data.recipe.apply_overrides(
        {key: data.recipe.data["variables"]["pitch"]["cpd"]["offsets"]["unvoiced"] - 3}
    )
    samples = np.random.default_rng(0).standard_normal(RATE)
    expected = gmpitch.Model([replace(data, recipe=recipe)]).track(np.append(generate_speech()[0] * 10, samples), RATE)
    assert_tracks_equal([model.track(np.append(generate_speech()[0] * 10, samples), RATE, voicing_bias=3)], [expected])


def test_command_passes_the_voicing_bias(run_command, wav, nccf):
    assert run_command("decode", wav, "-m", "nccf", "--voicing-bias", 20, "-o", "f0.csv").status == 0
    expected = nccf.track(wav, voicing_bias=20)
    assert expected.voiced.sum() > nccf.track(wav).voiced.sum()
    np.testing.assert_allclose(gmpitch.read_track("f0.csv").f0, expected.f0, atol=0.01)
    assert "--voicing-bias 1000" in run_command("decode", wav, "-m", "nccf", "--voicing-bias", 1000).err
