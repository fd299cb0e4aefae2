"""Refinement from the waveform, on generated tones whose pitch is known at every sample."""

import numpy as np
import pytest

from gmpitch.audio.framing import frame_signal
from gmpitch.audio.options import AudioOptions
from gmpitch.pitch.refinement import RefinementOptions, create_waveform_stage, refine_pitches

SAMPLE_RATE = 16000
AUDIO = AudioOptions(rate=8000)
TIMES = np.arange(SAMPLE_RATE) / SAMPLE_RATE
INTERIOR = slice(8, -8)


def generate_tone(f0, harmonic_count=20):
    phase = 2 * np.pi * (np.cumsum(f0) - f0 / 2) / SAMPLE_RATE
    multiples = range(1, min(harmonic_count, int(SAMPLE_RATE / 2 / f0.max())) + 1)
    return sum(np.sin(k * phase + k**2) / k for k in multiples)


def refine_track(samples, f0):
    waveforms = create_waveform_stage(AUDIO, 33).compute(frame_signal(samples.astype(np.float32), SAMPLE_RATE, AUDIO))
    return refine_pitches(f0, waveforms[: len(f0)], AUDIO.rate, RefinementOptions())


def convert_to_cents(ratio):
    return 1200 * np.log2(ratio[INTERIOR])


@pytest.mark.parametrize("harmonic_count", [1, 20])
@pytest.mark.parametrize("frequency", [35.0, 98.0, 441.0, 1990.0])
def test_steady_tone_is_exact_from_30_cents_off(frequency, harmonic_count):
    samples = generate_tone(np.full(SAMPLE_RATE, frequency), harmonic_count) + 0.3  # with a DC offset
    refined = refine_track(samples, np.resize(frequency * 2 ** (np.array([-30, 30]) / 1200), 100))
    assert abs(convert_to_cents(refined / frequency)).max() < 0.2


@pytest.mark.parametrize("frequency", [80, 220, 880])
def test_vibrato_keeps_its_width(frequency):
    f0 = frequency * 2 ** (0.5 / 12 * np.sin(2 * np.pi * 6 * TIMES))
    narrowed = frequency * (f0[::160] / frequency) ** 0.8
    width_ratio = convert_to_cents(refine_track(generate_tone(f0), narrowed)).std() / convert_to_cents(f0[::160]).std()
    assert width_ratio == pytest.approx(1, abs=0.03)


def test_chirp_is_aligned_within_a_fifth_of_a_millisecond():
    f0 = 110 * 4**TIMES
    refined = refine_track(generate_tone(f0), f0[::160] * 4**0.005)
    assert abs(convert_to_cents(refined / f0[::160]).mean() / 2400) < 2e-4


def test_noise_and_silence_leave_the_pitch_almost_unchanged():
    f0 = np.where(np.arange(100) % 10, 150.0, 0.0)
    assert (refine_track(np.zeros(SAMPLE_RATE), f0) == f0).all()
    refined = refine_track(np.random.default_rng(0).normal(size=SAMPLE_RATE), f0)
    assert (refined[f0 == 0] == 0).all()
    assert np.median(abs(convert_to_cents(refined[f0 > 0] / 150))) < 6
