"""The options that reach the decoder and its post-processing, on generated signals."""

import gc
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit
from signals import generate_speech, generate_vowel

import gmpitch
from gmpitch.model.model import Model
from gmpitch.pitch.track_decoder import TrackDecoder

RATE = 16000


def override_recipe(model, overrides):
    (data,) = model.model_data
    return Model([replace(data, recipe=data.recipe.apply_overrides(overrides))])


def count_decoders():
    return sum(type(item) is TrackDecoder for item in gc.get_objects())


def test_fmin_and_fmax_restrict_decoded_states(nccf):
    """Clipping the unrestricted track would give the limit itself."""
    samples = generate_vowel(np.full(RATE, 220.0), RATE)
    assert np.median(nccf.track(samples, RATE).f0) == pytest.approx(220, rel=0.01)
    assert np.median(nccf.track(samples, RATE, fmax=150).f0) == pytest.approx(110, rel=0.01)
    assert not nccf.track(samples, RATE, fmin=300).f0.any()


def test_empty_frequency_range_is_refused(nccf):
    with pytest.raises(gmpitch.Error, match=r"50 to 500 Hz"):
        nccf.track(np.zeros(RATE), RATE, fmin=300, fmax=200)


@pytest.mark.parametrize("name", ["nccf", "voice"])
def test_confidence_is_lower_in_frames_with_errors(name):
    samples, truth = generate_speech(seconds=10)
    noise = np.random.default_rng(0).standard_normal(len(samples)) * np.linspace(0, 0.5, len(samples))
    track = gmpitch.load(name).track(samples + noise, RATE, confidence=True)
    is_correct = abs(track.f0 - truth) <= 0.2 * truth
    assert is_correct[track.confidence > 0.95].mean() > is_correct[track.confidence < 0.8].mean() + 0.1
    assert track.confidence[:100].mean() > 0.9


def test_calibration_in_the_recipe_maps_posterior_logits_to_confidence(nccf):
    samples = generate_speech()[0]
    raw, calibrated = (
        override_recipe(nccf, {"track.calibration": line}).track(samples, RATE, confidence=True).confidence
        for line in ([1, 0], [0.5, -1])
    )
    assert raw.std() > 0.001
    assert calibrated == pytest.approx(expit(0.5 * logit(raw) - 1), abs=1e-6)


def test_smooth_averages_the_track(nccf):
    samples = generate_vowel(150 + 10 * np.sin(2 * np.pi * 6 * np.arange(RATE) / RATE), RATE)
    plain, smoothed = (override_recipe(nccf, {"track.smooth": size}).track(samples, RATE).f0 for size in (1, 5))
    assert smoothed[10:-10] == pytest.approx(np.convolve(plain, np.ones(5) / 5, "same")[10:-10])
    assert abs(smoothed - plain)[10:-10].max() > 0.5


@pytest.mark.parametrize("name", ["nccf", "voice"])
def test_read_finds_pitches_between_states(name):
    pitch = np.geomspace(250, 350, RATE)
    errors = {}
    for read in ("state", "peak" if name == "nccf" else "mean"):
        f0 = (
            override_recipe(gmpitch.load(name), {"track.read": read, "track.refine": None})
            .track(generate_vowel(pitch, RATE), RATE)
            .f0
        )
        errors[read == "state"] = np.std(np.log(f0[10:90] / pitch[::160][10:90]))
    assert errors[False] < 0.6 * errors[True]


@pytest.mark.parametrize("options", [{}, {"confidence": True}, {"fmax": 150}])
def test_decoder_is_freed_without_garbage_collection(nccf, options):
    """The collector counts objects and not bytes, so a reference cycle would keep hundreds of decoders' buffers."""
    gc.collect()
    initial_count = count_decoders()
    gc.disable()
    try:
        nccf.track(generate_vowel(np.full(RATE, 120.0), RATE), RATE, **options)
        assert count_decoders() == initial_count
    finally:
        gc.enable()
