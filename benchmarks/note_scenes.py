"""Melodies whose notes are known: generated songs and melodies of recorded instrument notes, with accompaniment."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import soxr
from scipy.ndimage import gaussian_filter1d
from scipy.signal import fftconvolve

RATE = 16000
CONTROL_RATE = 1000  # Pitch and gain curves have this many values a second.
MELODY_SECONDS = 10
VOWELS = np.array([(730, 1090, 2440), (270, 2290, 3010), (570, 840, 2410), (530, 1840, 2480), (300, 870, 2240)])
INTERVALS = np.array([1, 2, 3, 4, 5, 7, 9, 12])
INTERVAL_PROBABILITIES = np.array([0.25, 0.35, 0.12, 0.09, 0.08, 0.06, 0.02, 0.03])


class Melody(NamedTuple):
    """A recording with its truth.

    Attributes:
        samples: The audio at `RATE`.
        notes: Shaped (notes, 3): the start and end in seconds, and a fractional MIDI number.
        f0: For a song, its exact F0 in Hz at `CONTROL_RATE`.
    """

    samples: np.ndarray
    notes: np.ndarray
    f0: np.ndarray | None = None


def draw_log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def draw_score(rng, lowest, highest):
    """Return notes with integer MIDI numbers from `lowest` to `highest`, with repeats, leaps and rests."""
    beat_seconds, repeat_probability = draw_log_uniform(rng, 0.24, 0.8), rng.uniform(0.1, 0.35)
    rest_probability = rng.uniform(0.05, 0.4)
    notes, start, midi = [], rng.choice([0, rng.uniform(0, 0.6)], p=[0.15, 0.85]), rng.integers(lowest, highest + 1)
    while True:
        beat_count = rng.choice([0.5, 1, 1.5, 2, 4], p=[0.34, 0.37, 0.1, 0.13, 0.06])
        end = start + beat_seconds * beat_count * rng.uniform(0.9, 1.1)
        if end > MELODY_SECONDS - 0.1:
            return np.array(notes)
        notes.append((start, end, midi))
        start = end + (draw_log_uniform(rng, 0.03, 0.7) if rng.random() < rest_probability else 0)
        if rng.random() > repeat_probability:
            step = rng.choice(INTERVALS, p=INTERVAL_PROBABILITIES) * rng.choice([-1, 1])
            midi = np.clip(midi + step if lowest <= midi + step <= highest else midi - step, lowest, highest)


def draw_smooth_noise(rng, length, correlation_length):
    noise = gaussian_filter1d(rng.standard_normal(length), correlation_length)
    return noise / noise.std()


def compute_ramp(times, start, seconds):
    """Return a raised cosine that goes from 0 at `start` to 1, `seconds` later."""
    return 0.5 - 0.5 * np.cos(np.pi * np.clip((times - start) / seconds, 0, 1))


def draw_sung_pitch(rng, notes, times):
    """Return the MIDI number at `times`, with glides, overshoot, scoops and drift; and, apart, the vibrato."""
    glide_seconds = draw_log_uniform(rng, 0.025, 0.18) if rng.random() < 0.88 else 0.001
    glide_lead, is_linear = rng.choice([0, 0.5, rng.uniform(0, 0.7)]), rng.random() < 0.3
    overshoot, scoop = rng.choice([0, rng.uniform(0, 0.2)]), rng.choice([0, rng.uniform(0, 2.5)])
    vibrato_depth = rng.choice([0, rng.uniform(0.1, 0.6), rng.uniform(0.3, 1.1)], p=[0.1, 0.5, 0.4])
    vibrato_delay = rng.choice([0, rng.uniform(0, 0.3)])
    midi, depth = np.full(len(times), notes[0, 2]), np.zeros(len(times))
    for (start, end, target), (_, previous_end, previous) in zip(notes, [(0, -1, notes[0, 2]), *notes], strict=False):
        seconds, is_inside = min(glide_seconds * rng.uniform(0.6, 1.4), 0.6 * (end - start)), times >= start
        if start == previous_end:
            glide_start = start - glide_lead * seconds
            linear_ramp = np.clip((times - glide_start) / seconds, 0, 1)
            midi += (target - previous) * (linear_ramp if is_linear else compute_ramp(times, glide_start, seconds))
            peak = np.exp(-0.5 * ((times - glide_start - 1.2 * seconds) / 0.03) ** 2)
            midi += overshoot * np.clip(target - previous, -4, 4) * peak
        else:
            midi += (target - previous) * (times >= (start + previous_end) / 2 if previous_end > 0 else 0)
            midi -= scoop * rng.random() * (1 - compute_ramp(times, start, seconds)) * is_inside
        growth = compute_ramp(times, start + vibrato_delay / 2, vibrato_delay) if vibrato_delay else 1
        depth = np.where(is_inside, vibrato_depth * rng.uniform(0.7, 1.1) * growth, depth)
    vibrato_rate = rng.uniform(4.3, 7.2) * (1 + 0.04 * draw_smooth_noise(rng, len(times), 300))
    vibrato = gaussian_filter1d(depth, 10) * np.sin(2 * np.pi * np.cumsum(vibrato_rate) / CONTROL_RATE)
    roughness = rng.choice([0, 1, 1.8], p=[0.2, 0.55, 0.25])
    for correlation_length, max_deviation in ((150, 0.12), (25, 0.1), (4, 0.06)):
        midi += roughness * rng.uniform(0, max_deviation) * draw_smooth_noise(rng, len(times), correlation_length)
    return midi, vibrato


def draw_sung_gain(rng, notes, times):
    """Return the voice's gain at `times`, and that of its consonants. A repeated note always starts with a dip."""
    dip_probability, consonant_probability = rng.choice([0, rng.random(), 1]), rng.choice([0, rng.uniform(0, 0.6)])
    dip_db, dip_seconds = draw_log_uniform(rng, 6, 40), draw_log_uniform(rng, 0.012, 0.07)
    attack_seconds, release_seconds = draw_log_uniform(rng, 0.008, 0.07), draw_log_uniform(rng, 0.01, 0.1)
    accent_db, swell_db = rng.choice([0, rng.uniform(0, 4)]), rng.choice([0, rng.uniform(0, 8)])
    gate, level_db, consonants = np.zeros((3, len(times)))
    for index, (start, end, _) in enumerate(notes):
        is_legato = index > 0 and notes[index - 1, 1] == start
        if not is_legato:
            gate += compute_ramp(times, start, attack_seconds)
        if index + 1 == len(notes) or notes[index + 1, 0] > end:
            gate -= compute_ramp(times, end - release_seconds, release_seconds)
        progress = np.clip((times - start) / (end - start), 0, 1)
        level_db = np.where(
            times >= start, rng.normal(0, accent_db) + rng.uniform(-1, 0.5) * swell_db * progress, level_db
        )
    gain = np.clip(gate, 0, 1) * 10 ** (gaussian_filter1d(level_db, 12) / 20)
    for (_, previous_end, previous), (start, _, midi) in pairwise(notes):
        if rng.random() < consonant_probability:
            seconds = rng.uniform(0.025, 0.07)
            closure = compute_ramp(times, start - seconds - 0.01, 0.015) - compute_ramp(times, start - 0.005, 0.015)
            gain *= 1 - closure
            consonants += draw_log_uniform(rng, 0.02, 0.4) * closure
        elif start == previous_end and (round(midi - previous) == 0 or rng.random() < dip_probability):
            fall_seconds, rise_seconds = dip_seconds * rng.uniform(0.6, 1.4, 2)
            dip = compute_ramp(times, start - fall_seconds, fall_seconds) - compute_ramp(times, start, rise_seconds)
            gain *= 1 - dip * (1 - 10 ** (-dip_db * rng.uniform(0.8, 1.2) / 20))
    return gain, consonants


def generate_song(rng):
    """Return a `Melody` sung on vowels, with vibrato, glides, repeated notes and imperfect intonation."""
    lowest = rng.integers(40, 68)
    notes = draw_score(rng, lowest, lowest + 15)
    notes[:, 2] += rng.uniform(-0.5, 0.5) + np.clip(rng.normal(0, rng.uniform(0, 0.12), len(notes)), -0.2, 0.2)
    times = np.arange(MELODY_SECONDS * CONTROL_RATE) / CONTROL_RATE
    midi, vibrato = draw_sung_pitch(rng, notes, times)
    gain, consonants = draw_sung_gain(rng, notes, times)
    gain *= 10 ** (
        (rng.uniform(-2, 2) * vibrato + rng.choice([0, rng.uniform(0, 1.5)]) * draw_smooth_noise(rng, len(times), 40))
        / 20
    )
    f0 = 440 * 2 ** ((midi + vibrato - 69) / 12)
    vowel_indices = rng.integers(len(VOWELS), size=len(notes)) if rng.random() < 0.6 else [rng.integers(len(VOWELS))]
    note_indices = np.clip(np.searchsorted(notes[:, 0], times) - 1, 0, len(vowel_indices) - 1)
    formants = gaussian_filter1d(VOWELS[vowel_indices][note_indices] * rng.uniform(0.9, 1.25), 15, axis=0)
    frequencies = np.arange(1, min(int(4500 / np.median(f0)), 30) + 1)[:, None] * f0
    amplitudes = (frequencies / f0) ** -rng.uniform(0.8, 2) * (frequencies < RATE / 2)
    if rng.random() < 0.75:
        bandwidth = rng.uniform(100, 250)
        for formant in formants.T:
            amplitudes /= np.hypot(1 - (frequencies / formant) ** 2, bandwidth * frequencies / formant**2)
    # Resonances change the level as the pitch moves, but a singer compensates for most of it.
    norm = np.linalg.norm(amplitudes, axis=0)
    amplitudes *= gain / norm * (norm / np.median(norm)) ** rng.uniform(0, 0.6)
    sample_times = np.arange(MELODY_SECONDS * RATE) / RATE
    phase = 2 * np.pi * (np.cumsum(np.interp(sample_times, times, f0)) / RATE % 1).astype(np.float32)
    samples = rng.standard_normal(len(phase)) * np.interp(sample_times, times, consonants + rng.uniform(0, 0.03) * gain)
    for harmonic, amplitude in enumerate(amplitudes, 1):
        samples += np.repeat(amplitude, RATE // CONTROL_RATE) * np.sin(harmonic * phase)
    return Melody(samples, notes, np.where(gain > 0.02, f0, 0))


def generate_instrument_melody(rng, recordings):
    """Return a `Melody` joined from `recordings`, which maps one instrument's MIDI numbers to samples at `RATE`."""
    available = np.array([midi for midi in sorted(recordings) if 33 <= midi <= 90])
    centre = rng.choice(available)
    notes = draw_score(rng, round(max(centre - 9, available[0])), round(min(centre + 9, available[-1])))
    release_seconds, overlap = draw_log_uniform(rng, 0.01, 0.12), rng.choice([0, 1, rng.random()])
    accent_db, tuning = rng.uniform(0, 3), rng.choice([0, rng.uniform(-0.5, 0.5)])
    samples = np.zeros((MELODY_SECONDS + 1) * RATE)
    for note in notes:
        start, end, midi = note
        source_midi = available[abs(available - midi).argmin()]
        ratio = 2 ** ((midi + tuning - source_midi) / 12)
        source = recordings[source_midi]
        attack_index = np.argmax(abs(source) > 0.1 * abs(source[: RATE // 2]).max())
        source_length = int((end - start + overlap * release_seconds) * RATE * ratio)
        tone = soxr.resample(source[attack_index:][:source_length], RATE * ratio, RATE, quality="MQ")
        times = np.arange(len(tone)) / RATE
        tone = tone * compute_ramp(times, 0, 0.004) * compute_ramp(times[::-1], 0, release_seconds)
        gain = 10 ** (rng.normal(0, accent_db) / 20) / source[attack_index:][: RATE // 2].std()
        samples[int(start * RATE) :][: len(tone)] += gain * tone
        note[1:] = min(end, start + times[-1]), midi + tuning
    return Melody(samples[: MELODY_SECONDS * RATE], notes)


def add_background(rng, melody, background, snr_db):
    """Return `melody` with an excerpt of the samples `background`, `snr_db` below the level of its notes."""
    excerpt = np.resize(np.roll(background, -rng.integers(len(background))), len(melody.samples))
    note_samples = np.concatenate(
        [melody.samples[int(start * RATE) : int(end * RATE)] for start, end, _ in melody.notes]
    )
    gain = note_samples.std() / excerpt.std() * 10 ** (-snr_db / 20)
    return melody._replace(samples=melody.samples + gain * excerpt)


def add_reverberation(rng, melody):
    """Return `melody` in a generated room."""
    times = np.arange(RATE) / RATE
    response = rng.standard_normal(RATE) * 10 ** (-3 * times / rng.uniform(0.2, 1.2)) * (times > 0.005)
    response *= 10 ** (-rng.uniform(0, 15) / 20) / np.linalg.norm(response)
    response[0] = 1
    return melody._replace(samples=fftconvolve(melody.samples, response)[: len(melody.samples)])
