"""Channel effects, measured by their response to an impulse or a constant."""

from dataclasses import replace

import numpy as np
import pytest

IMPULSE_INDEX = 8000


@pytest.fixture(scope="module")
def impulse(clip):
    return replace(clip, samples=(np.arange(len(clip.samples)) == IMPULSE_INDEX).astype(np.float32))


def measure_gains_db(result, frequencies):
    spectrum = np.fft.rfft(result.samples)
    return 20 * np.log10(abs(spectrum[np.multiply(frequencies, len(result.samples)) // 8000]))


@pytest.mark.parametrize("name", ["room", "equaliser", "fluctuation", "band", "microphone", "clipping", "level"])
def test_labels_and_timing_are_kept(apply_effect, impulse, name):
    for seed in range(4):
        result = apply_effect(name, impulse, seed=seed)
        np.testing.assert_array_equal(result.f0, impulse.f0)
        assert (result.samples.shape, result.samples.dtype) == (impulse.samples.shape, np.float32)
        assert abs(abs(result.samples).argmax() - IMPULSE_INDEX) <= 4


def test_room_has_the_direct_ratio_and_the_decay(apply_effect, impulse):
    response = apply_effect("room", impulse, decay=[0.6, 0.6], direct=[3, 3]).samples[IMPULSE_INDEX:]
    assert 10 * np.log10(response[0] ** 2 / np.sum(response[1:] ** 2)) == pytest.approx(3, abs=0.01)
    assert 20 * np.log10(response[1200:1600].std() / response[3600:4000].std()) == pytest.approx(30, abs=7)


def test_equaliser_without_roughness_is_a_slope(apply_effect, impulse):
    gains = measure_gains_db(apply_effect("equaliser", impulse, seed=1, roughness=0, slope=3), [250, 500, 1000, 2000])
    slopes = np.diff(gains)
    np.testing.assert_allclose(slopes, slopes[0], atol=0.01)
    assert 0.1 < abs(slopes[0]) <= 3


@pytest.mark.parametrize("seed", range(4))
def test_band_passes_only_its_band(apply_effect, impulse, seed):
    result = apply_effect("band", impulse, seed=seed, low=[300, 300], high=[2500, 2500])
    below, low_edge, inside, high_edge, above = measure_gains_db(result, [75, 300, 1000, 2500, 3700])
    assert max(below, above) < -23
    assert inside == pytest.approx(0, abs=0.2)
    assert round(low_edge) == round(high_edge) in (-3, -6)


def test_microphone_is_a_low_pass(apply_effect, impulse):
    gains = measure_gains_db(apply_effect("microphone", impulse, cutoff=[2000, 2000]), [100, 2000, 3000])
    np.testing.assert_allclose(gains[:2], [0, -3], atol=0.05)
    assert gains[2] < -30
    assert apply_effect("microphone", impulse, cutoff=[5000, 7000]) is impulse


def test_clipping_limits_the_peak(apply_effect, clip):
    limit = 0.25 * abs(clip.samples).max()
    np.testing.assert_allclose(apply_effect("clipping", limit=[0.25, 0.25]).samples, clip.samples.clip(-limit, limit))


def test_level_drops_at_one_end(apply_effect, clip):
    constant = replace(clip, samples=np.ones_like(clip.samples))
    ends = np.array([apply_effect("level", constant, seed=seed, drop=[20, 20]).samples[[0, -1]] for seed in range(9)])
    np.testing.assert_allclose(np.median(np.sort(ends), axis=0), [0.1, 1], rtol=1e-5)
    assert set(ends.argmax(axis=1)) == {0, 1}


def test_fluctuation_varies_low_and_high_tones_separately(apply_effect, clip):
    times = np.arange(len(clip.samples)) / 8000
    tones = clip.replace_samples(np.sin(2 * np.pi * 100 * times) + np.sin(2 * np.pi * 3500 * times))
    samples = apply_effect("fluctuation", tones, deviation=3, seconds=0.05, crossover=[400, 400]).samples
    spectra = np.fft.rfft(samples[: len(samples) // 80 * 80].reshape(-1, 80))
    low_db, high_db = 20 * np.log10(abs(spectra[:, [1, 35]]) / 40).T
    assert [low_db.std(), high_db.std()] == pytest.approx([2.4, 2.4], abs=0.8)
    assert abs(np.corrcoef(low_db, high_db)[0, 1]) < 0.6
