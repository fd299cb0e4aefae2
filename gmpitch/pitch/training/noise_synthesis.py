"""Generated noises: sounds in which a tracker should report no pitch."""

from collections.abc import Callable

import numpy as np

from gmpitch.pitch.training.clips import compute_rms
from gmpitch.pitch.training.synthesis import (
    MAINS_FREQUENCIES,
    apply_random_equaliser,
    draw_log_uniform,
    generate_random_curve,
    generate_tone,
)


def _generate_white_noise(rng: np.random.Generator, length: int, sample_rate: int) -> np.ndarray:
    return rng.standard_normal(length, np.float32)


def _generate_gusts(rng: np.random.Generator, length: int, sample_rate: int) -> np.ndarray:
    """Noise whose level fluctuates."""
    knot_count = length / sample_rate * draw_log_uniform(rng, 0.5, 30)
    level_db = generate_random_curve(rng, length, knot_count).astype(np.float32) * rng.uniform(2, 10)
    return rng.standard_normal(length, np.float32) * np.exp(level_db * np.float32(np.log(10) / 20))


def _generate_impacts(rng: np.random.Generator, length: int, sample_rate: int) -> np.ndarray:
    """Decaying bursts of noise at random times, half of them with a resonance."""
    signal = 0.02 * rng.standard_normal(length, np.float32)
    impact_count = 1 + rng.poisson(length / sample_rate * draw_log_uniform(rng, 0.5, 15))
    for start in rng.integers(length, size=impact_count):
        time_constant = draw_log_uniform(rng, 0.001, 0.05)
        times = np.arange(min(int(5 * time_constant * sample_rate), length - start), dtype=np.float32) / sample_rate
        burst = rng.standard_normal(len(times), np.float32)
        if rng.random() < 0.5:
            burst += 2 * np.sin(2 * np.pi * draw_log_uniform(rng, 150, 3500) * times)
        signal[start : start + len(times)] += burst * np.exp(-times / time_constant) * rng.lognormal()
    return signal


def _generate_whistles(rng: np.random.Generator, length: int, sample_rate: int) -> np.ndarray:
    """A few unrelated sinusoids in noise."""
    signal = rng.standard_normal(length, np.float32)
    for _ in range(rng.integers(2, 7)):
        cycles = np.arange(length, dtype=float)
        if rng.random() < 0.5:
            cycles = np.cumsum(1 + 0.02 * generate_random_curve(rng, length, length / sample_rate))
        cycles *= draw_log_uniform(rng, 80, 3800) / sample_rate
        signal += np.sin(2 * np.pi * (cycles - np.floor(cycles)).astype(np.float32)) * draw_log_uniform(rng, 0.2, 3)
    return signal


def _generate_motor(rng: np.random.Generator, length: int, sample_rate: int) -> np.ndarray:
    """A rough harmonic drone in noise."""
    seconds = length / sample_rate
    drift = draw_log_uniform(rng, 0.001, 0.08) * generate_random_curve(rng, length, seconds * rng.uniform(0.3, 2))
    drone = generate_tone(draw_log_uniform(rng, 12, 250) * np.exp(drift), sample_rate, rng)
    modulation = 1 + 0.3 * generate_random_curve(rng, length, 60 * seconds)
    return rng.standard_normal(length, np.float32) + drone * draw_log_uniform(rng, 0.3, 2.5) * modulation


def _generate_engine(rng: np.random.Generator, length: int, sample_rate: int) -> np.ndarray:
    """A piston engine of varying speed. Each stroke has a random strength, and is a pulse and a burst of noise."""
    knot_count = length / sample_rate * draw_log_uniform(rng, 0.3, 3)
    log_speeds = draw_log_uniform(rng, 0.01, 0.3) * generate_random_curve(rng, length, knot_count)
    cycles = np.cumsum(draw_log_uniform(rng, 30, 220) / sample_rate * np.exp(log_speeds))
    strokes = cycles.astype(int)
    phases = (cycles - strokes).astype(np.float32)
    strengths = rng.lognormal(0, rng.uniform(0.05, 0.5), strokes[-1] + 1).astype(np.float32)[strokes]
    pulses = np.exp(-np.minimum(phases / draw_log_uniform(rng, 0.01, 0.2), 20)) * np.minimum(1, phases * 60)
    pulses = np.diff(pulses * strengths, prepend=0) if rng.random() < 0.6 else (pulses - pulses.mean()) * strengths
    bursts = (np.exp(-phases / rng.uniform(0.1, 1)) + 0.2) * rng.standard_normal(length, np.float32)
    return pulses / compute_rms(pulses) + bursts / compute_rms(bursts) * draw_log_uniform(rng, 0.15, 1)


# Each generator with its probability, and the ranges of its equaliser's roughness (dB) and slope (dB an octave).
_NOISE_TYPES: list[tuple[Callable[..., np.ndarray], float, tuple[float, float], tuple[float, float]]] = [
    (_generate_white_noise, 0.17, (0, 0), (0, 0)),
    (_generate_white_noise, 0.17, (0, 9), (-7, 2)),
    (_generate_gusts, 0.17, (0, 9), (-7, 2)),
    (_generate_impacts, 0.14, (0, 9), (-7, 2)),
    (_generate_whistles, 0.09, (0, 9), (-7, 2)),
    (_generate_motor, 0.10, (0, 9), (-7, 2)),
    (_generate_engine, 0.16, (2, 9), (-4, 2)),
]


def generate_noise(rng: np.random.Generator, length: int, sample_rate: int) -> np.ndarray:
    """Return `length` float32 samples of white or coloured noise, gusts, impacts, whistles, a motor or an engine."""
    index = rng.choice(len(_NOISE_TYPES), p=[noise_type[1] for noise_type in _NOISE_TYPES])
    generate, _, roughness_range, slope_range = _NOISE_TYPES[index]
    signal = generate(rng, length, sample_rate)
    if not any(roughness_range):
        return signal
    return apply_random_equaliser(rng, signal, sample_rate, rng.uniform(*roughness_range), rng.uniform(*slope_range))


def generate_hum(rng: np.random.Generator, length: int, sample_rate: int, rectified: float = 1 / 3) -> np.ndarray:
    """Return `length` float32 samples of a tone at a mains frequency or, with probability `rectified`, twice that."""
    frequency = rng.choice(MAINS_FREQUENCIES) * (2 if rng.random() < rectified else 1) * rng.uniform(0.997, 1.003)
    return generate_tone(np.full(length, frequency), sample_rate, rng)
