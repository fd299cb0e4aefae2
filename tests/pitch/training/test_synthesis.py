"""Generated voices against the pitch that they report."""

import numpy as np
import parselmouth
import pytest

from gmpitch.pitch.training.synthesis import apply_random_equaliser, generate_singing, generate_tone

RATE = 8000


@pytest.mark.parametrize("f0", [33, 220, 2000])
def test_tone_has_only_harmonics_of_its_pitch(f0):
    for seed in range(4):
        tone = generate_tone(np.full(RATE, float(f0)), RATE, np.random.default_rng(seed))
        power = abs(np.fft.rfft(tone * np.hanning(RATE))) ** 2
        distances = abs((np.arange(len(power)) + f0 / 2) % f0 - f0 / 2)
        assert power[distances <= 2].sum() > 0.999 * power.sum()
        assert 0.5 < tone.std() < 1.01


def test_singing_follows_its_reported_pitch():
    errors = []
    for seed in range(6):
        samples, f0 = generate_singing(np.random.default_rng(seed), 3 * RATE, RATE, 200, 380)
        assert not samples[f0 == 0].any()
        pitch = parselmouth.Sound(samples.astype(float), RATE).to_pitch_ac(0.01, 190, pitch_ceiling=390)
        expected, tracked = f0[(pitch.xs() * RATE).astype(int)], pitch.selected_array["frequency"]
        errors.extend(1200 * abs(np.log2(np.maximum(tracked, 1)[expected > 0] / expected[expected > 0])))
    assert np.median(errors) < 1.5
    assert np.quantile(errors, 0.9) < 10


def test_steady_notes_are_constant_and_avoid_the_mains():
    notes = np.concatenate(
        [generate_singing(np.random.default_rng(seed), 2 * RATE, RATE, 45, 66, steady=True)[1] for seed in range(40)]
    )
    frequencies = np.unique(notes[notes > 0])
    assert 10 < len(frequencies) < 100
    assert abs(frequencies[:, None] / [50, 60] - 1).min() >= 0.03


def test_equaliser_delays_nothing():
    response = apply_random_equaliser(np.random.default_rng(0), np.eye(1, 2001, 1000)[0], RATE, 6, -2)
    np.testing.assert_allclose(response, response[::-1], atol=1e-6)
    assert response.argmax() == 1000
