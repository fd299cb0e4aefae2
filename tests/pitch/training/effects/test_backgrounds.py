"""Added noise: its level, its content, and labels that stay as they were."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import periodogram

from gmpitch.pitch.training.sources import AugmentationSources


@pytest.mark.parametrize("name", ["noise", "hum", "babble"])
def test_background_is_added_at_the_snr(apply_effect, clip, name):
    result = apply_effect(name, snr=[12, 12])
    np.testing.assert_array_equal(result.f0, clip.f0)
    assert 10 * np.log10(np.mean(clip.samples**2) / np.mean((result.samples - clip.samples) ** 2)) == pytest.approx(
        12, abs=0.01
    )


def test_noise_uses_recordings_about_half_of_the_time(apply_effect, clip, create_tone):
    sources = AugmentationSources([clip], noises=[create_tone(1000)])
    backgrounds = [
        apply_effect("noise", seed=seed, recordings=sources, snr=[0, 0]).samples - clip.samples for seed in range(30)
    ]
    spectra = np.sort(periodogram(backgrounds, window="hann")[1])
    assert 6 <= np.sum(spectra[:, -5:].sum(axis=1) > 0.99 * spectra.sum(axis=1)) <= 22


def test_hum_is_periodic_at_a_mains_frequency(apply_effect, clip):
    for seed in range(5):
        hum = (apply_effect("hum", seed=seed, snr=[0, 0]).samples - clip.samples)[:8000]
        frequencies, power = periodogram(hum, 8000, "hann")
        shares = [
            power[abs(frequencies - mains * np.round(frequencies / mains)) <= 0.003 * frequencies + 2].sum()
            / power.sum()
            for mains in (50, 60)
        ]
        assert max(shares) > 0.99


def test_hum_can_be_alone_in_a_pause(apply_effect, clip):
    result = apply_effect("hum", snr=[20, 20], pause=[2, 2])
    assert len(result.f0) == len(clip.f0) + 200
    assert (result.f0 > 0).sum() == (clip.f0 > 0).sum()
    assert result.samples[:24000].reshape(-1, 800).std(axis=1).min() > 0.05 * clip.rms


def test_babble_prefers_other_speakers(apply_effect, clip, create_tone):
    others = [replace(clip, samples=create_tone(3000), speaker="bea")] * 9
    result = apply_effect("babble", recordings=AugmentationSources([clip, *others]), snr=[0, 0])
    frequencies, power = periodogram(result.samples - clip.samples, 8000)
    assert power[abs(frequencies - 3000) < 10].sum() > 0.99 * power.sum()


def test_no_voice_removes_the_voice_and_its_labels(apply_effect, clip):
    result = apply_effect("no_voice")
    assert not result.f0.any()
    assert abs(np.corrcoef(result.samples, clip.samples)[0, 1]) < 0.05
