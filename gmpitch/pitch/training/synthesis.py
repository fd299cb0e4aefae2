"""Generated voices with a known pitch, whisper, and random equalisers."""

import numpy as np

from gmpitch.pitch.training.clips import compute_rms

MAINS_FREQUENCIES = (50, 60)
_MAINS_TOLERANCE = 0.03  # A steady note this near a mains frequency cannot be told from hum.
_WAVETABLE_LENGTH = 1024
_FORMANT_RANGES_HZ = ((250, 1000), (800, 2600), (2200, 3500))
_WHISPER_HOP_SECONDS = 0.016


def draw_log_uniform(rng: np.random.Generator, first: float, second: float) -> float:
    """Draw with `rng` a number whose logarithm is uniform between those of `first` and `second`, in either order."""
    return float(first * (second / first) ** rng.random())


def generate_random_curve(rng: np.random.Generator, length: int, knot_count: float) -> np.ndarray:
    """Return `length` values that interpolate about `knot_count` evenly spaced standard normal draws from `rng`."""
    value_count = int(knot_count) + 3
    positions = (np.arange(value_count) - rng.random()) * length / max(knot_count, 1)
    return np.interp(np.arange(length), positions, rng.standard_normal(value_count))


def apply_random_equaliser(
    rng: np.random.Generator, signal: np.ndarray, sample_rate: int, roughness_db: float, slope_db: float
) -> np.ndarray:
    """Filter a signal by a random zero-phase frequency response.

    Args:
        rng: The source of randomness.
        signal: Shaped (samples,).
        sample_rate: In Hz.
        roughness_db: The standard deviation of the response about its slope.
        slope_db: The change of gain per octave above 30 Hz.

    Returns:
        float32 samples, shaped like `signal`.
    """
    from scipy import fft

    length = fft.next_fast_len(len(signal) + 512, real=True)
    frequencies = np.arange(length // 2 + 1, dtype=np.float32) * (sample_rate / length)
    octaves = np.log2(np.maximum(frequencies, 30) / 30)
    knots = np.linspace(0, 8.5, rng.integers(4, 24))
    knot_gains_db = slope_db * knots + roughness_db * rng.standard_normal(len(knots))
    gains = np.exp(np.interp(octaves, knots, knot_gains_db * np.log(10) / 20).astype(np.float32))
    return fft.irfft(fft.rfft(signal.astype(np.float32, copy=False), length) * gains, length)[: len(signal)]


def _draw_harmonic_amplitudes(rng: np.random.Generator, frequencies: np.ndarray) -> np.ndarray:
    """Return an amplitude for each harmonic's frequency: a source's spectral slope, usually through three formants."""
    amplitudes = np.arange(1, len(frequencies) + 1) ** -rng.uniform(0, 2.2)
    amplitudes *= 10 ** rng.normal(0, rng.uniform(0, 0.25), len(frequencies))
    if rng.random() < 0.7:
        for low, high in _FORMANT_RANGES_HZ:
            centre, bandwidth = rng.uniform(low, high), rng.uniform(80, 250)
            amplitudes /= abs(1 - (frequencies / centre) ** 2 + 1j * frequencies * bandwidth / centre**2)
    return amplitudes


def generate_tone(f0: np.ndarray, sample_rate: int, rng: np.random.Generator) -> np.ndarray:
    """Generate a harmonic tone of about unit power, whose timbre may move from one vowel to another.

    Args:
        f0: The pitch at each sample, in Hz.
        sample_rate: In Hz.
        rng: The source of randomness.

    Returns:
        float32 samples, shaped like `f0`.
    """
    harmonic_limit = rng.choice([1, 3, 8, _WAVETABLE_LENGTH // 8], p=[0.05, 0.05, 0.1, 0.8])
    harmonic_count = max(1, min(int(0.49 * sample_rate / f0.max()), harmonic_limit))
    frequencies = np.arange(1, harmonic_count + 1) * f0.mean()
    phasors = np.exp(2j * np.pi * (rng.random(harmonic_count) * rng.choice([0, 0.2, 1]) + rng.random()))
    positions = np.cumsum(f0 * (_WAVETABLE_LENGTH / sample_rate))
    whole_positions = positions.astype(np.int64)
    fractions, indices = (positions - whole_positions).astype(np.float32), whole_positions % _WAVETABLE_LENGTH

    def render_timbre() -> np.ndarray:
        spectrum = np.append(0, _draw_harmonic_amplitudes(rng, frequencies) * phasors)
        table = np.fft.irfft(spectrum, _WAVETABLE_LENGTH, norm="forward")
        table = (table / compute_rms(table)).astype(np.float32)
        return table[indices] + fractions * np.diff(table, append=table[:1])[indices]

    tone = render_timbre()
    if rng.random() < 0.5:
        tone += (render_timbre() - tone) * np.linspace(0, 1, len(f0), dtype=np.float32)
    return tone


def _draw_phrase_semitones(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    """Return a pitch contour at `times`, in semitones about 0, which may have leaps, a glide and vibrato."""
    duration = times[-1]
    semitones = np.full(len(times), rng.normal(0, 3))
    for _ in range(rng.poisson(duration * rng.choice([0, 2]))):
        progress = (times - rng.uniform(0, duration)) / draw_log_uniform(rng, 0.02, 0.3)
        semitones += rng.normal(0, 3) * np.clip(progress, 0, 1)
    if rng.random() < 0.3:
        semitones += (times - times.mean()) * rng.normal(0, min(25, 10 / duration))
    if rng.random() < 0.6:
        semitones += draw_log_uniform(rng, 0.1, 1.5) * np.sin(2 * np.pi * (rng.uniform(4, 8) * times + rng.random()))
    return semitones


def _is_near_mains(frequency: float) -> bool:
    return any(abs(frequency / mains - 1) < _MAINS_TOLERANCE for mains in MAINS_FREQUENCIES)


def generate_singing(
    rng: np.random.Generator, length: int, sample_rate: int, fmin: float, fmax: float, *, steady: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Generate phrases with vibrato, leaps and glides, separated by rests.

    Args:
        rng: The source of randomness.
        length: The number of samples.
        sample_rate: In Hz.
        fmin: The lowest pitch, in Hz.
        fmax: The highest pitch, in Hz.
        steady: Make each phrase one note of constant pitch and level. Notes that would pass for hum are left out.

    Returns:
        The float32 samples, and the pitch in Hz at each of them, which is 0 in rests.
    """
    samples, f0 = np.zeros(length, np.float32), np.zeros(length)
    centre = draw_log_uniform(rng, fmin, fmax)
    typical_seconds = draw_log_uniform(rng, 0.5 if steady else 0.15, 4)
    is_natural = not steady and rng.random() < 0.6  # with jitter, shimmer and breath noise
    start = int(rng.choice([0, rng.uniform(0, 0.8)]) * sample_rate)
    while start < length - sample_rate // 10:
        count = min(int(typical_seconds * rng.uniform(0.5, 2) * sample_rate), length - start)
        times = np.arange(count) / sample_rate
        semitones = np.full(count, rng.normal(0, 3)) if steady else _draw_phrase_semitones(rng, times)
        level_db: np.ndarray | float = rng.normal(0, 3)
        breath: np.ndarray | float = 0.0
        if is_natural:
            semitones += generate_random_curve(rng, count, 25 * times[-1]) * rng.uniform(0, 0.15)
            level_db += 3 * generate_random_curve(rng, count, 5 * times[-1])
            breath = rng.standard_normal(count, np.float32) * draw_log_uniform(rng, 0.002, 0.15)
        pitch = np.clip(centre * np.exp2(semitones / 12), fmin, fmax)
        fades = np.minimum(1, np.minimum(times, times[::-1]) / draw_log_uniform(rng, 0.001, 0.03))
        if not (steady and _is_near_mains(pitch[0])):
            envelope = fades * np.exp(level_db * np.log(10) / 20)
            samples[start : start + count] = (generate_tone(pitch, sample_rate, rng) + breath) * envelope
            f0[start : start + count] = pitch
        start += count + int(draw_log_uniform(rng, 0.04, 0.8) * sample_rate)
    return samples, f0


def convert_to_whisper(rng: np.random.Generator, samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Shape noise by the linear-prediction envelope of each frame of speech.

    Args:
        rng: The source of randomness.
        samples: The speech, shaped (samples,).
        sample_rate: In Hz.

    Returns:
        float32 samples with the shape and the RMS of `samples`.
    """
    from scipy import fft

    hop_length = round(_WHISPER_HOP_SECONDS * sample_rate)
    window = np.sin(np.pi * (np.arange(2 * hop_length) + 0.5) / (2 * hop_length))
    # A whisper has little energy below the first formant, so the pre-emphasis is not undone.
    emphasised = samples - rng.uniform(0.5, 1) * np.append(0, samples[:-1])
    padded = np.pad(emphasised, (hop_length, hop_length + -len(samples) % hop_length))
    frames = np.lib.stride_tricks.sliding_window_view(padded, 2 * hop_length)[::hop_length] * window**2

    order = min(sample_rate // 1000 + int(rng.integers(2, 9)), hop_length)
    lags = np.arange(order + 1)
    correlations = fft.irfft(abs(fft.rfft(frames, 3 * hop_length)) ** 2, 3 * hop_length)[:, : order + 1]
    # A Gaussian lag window widens the resonances, which would otherwise lock on to the harmonics of a high voice.
    correlations *= np.exp(-0.5 * (2 * np.pi * rng.uniform(30, 120) * lags / sample_rate) ** 2)
    correlations[:, 0] = correlations[:, 0] * (1 + 1e-6) + 1e-20
    toeplitz = correlations[:, abs(lags[1:, None] - lags[1:])]
    predictors = np.linalg.solve(toeplitz, correlations[:, 1:, None])[..., 0]
    inverse_filters = np.column_stack([np.ones(len(frames)), -predictors])
    residual_powers = np.maximum((inverse_filters * correlations).sum(axis=1, keepdims=True), 0)
    envelopes = np.sqrt(residual_powers) / abs(fft.rfft(inverse_filters, 2 * hop_length))

    noise_spectra = rng.standard_normal((len(frames), 2 * hop_length + 2)).view(np.complex128)
    grains = fft.irfft(envelopes * noise_spectra) * window
    whisper = (grains[:-1, hop_length:] + grains[1:, :hop_length]).ravel()[: len(samples)]
    return (whisper * (compute_rms(samples) / compute_rms(whisper))).astype(np.float32)
