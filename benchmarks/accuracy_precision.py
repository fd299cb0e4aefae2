"""Precision on generated tones, whose pitch is exact: steady notes, vibrato and chirps."""

import numpy as np
from report import print_table

SAMPLE_RATE = 22050
TIMES = np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE
SCORED_TIMES = np.arange(20, 180) / 100
NOTES_HZ = [f0 for f0 in np.geomspace(35, 2000, 71) if abs(f0 / 50 - 1) > 0.03 and abs(f0 / 60 - 1) > 0.03]
MODULATED_NOTES_HZ = (80, 130, 220, 440, 880)
VIBRATO_HZ, VIBRATO_CENTS = 5.5, 50
CHIRP_OCTAVES_PER_SECOND = 0.5


def synthesise_tone(compute_f0, rng):
    """Harmonics with a random spectral slope, at the pitch `compute_f0(times)`."""
    f0 = compute_f0(TIMES)
    phases, slope = 2 * np.pi * (np.cumsum(f0) - f0 / 2) / SAMPLE_RATE, rng.uniform(0.7, 2)
    harmonics = range(1, min(30, int(SAMPLE_RATE / 2.1 / f0.max())) + 1)
    return 0.2 * sum(np.sin(harmonic * phases) / harmonic**slope for harmonic in harmonics)


def track_cents(model, compute_f0, rng):
    """The model's pitch at SCORED_TIMES, in cents above 1 Hz. An unvoiced frame counts as 1 Hz."""
    f0 = model.track(synthesise_tone(compute_f0, rng), SAMPLE_RATE).at(SCORED_TIMES)
    return 1200 * np.log2(np.maximum(f0, 1))


def measure_note_error(model, f0, rng):
    """The median absolute error of a steady note, in cents."""
    return np.median(abs(track_cents(model, lambda times: np.full(len(times), f0), rng) - 1200 * np.log2(f0)))


def measure_vibrato_width(model, f0, rng):
    """The tracked width of a vibrato, as a percentage of the true one."""
    angular_rate = 2 * np.pi * VIBRATO_HZ
    cents = track_cents(model, lambda times: f0 * 2 ** (VIBRATO_CENTS / 1200 * np.sin(angular_rate * times)), rng)
    basis = np.column_stack([np.sin(angular_rate * SCORED_TIMES), np.cos(angular_rate * SCORED_TIMES), SCORED_TIMES**0])
    return 100 * np.hypot(*np.linalg.lstsq(basis, cents)[0][:2]) / VIBRATO_CENTS


def measure_chirp_lag(model, f0, rng):
    """How late the track is, in ms. A rising and a falling chirp separate the lag from a constant error in pitch."""
    errors = []
    for slope in (CHIRP_OCTAVES_PER_SECOND, -CHIRP_OCTAVES_PER_SECOND):
        cents = track_cents(model, lambda times, slope=slope: f0 * 2 ** (slope * (times - 1)), rng)
        errors.append(np.median(cents - 1200 * (np.log2(f0) + slope * (SCORED_TIMES - 1))))
    return 1000 * (errors[1] - errors[0]) / (2 * 1200 * CHIRP_OCTAVES_PER_SECOND)


def report_precision(models, arguments):
    rows = []
    for name, model in models.items():
        rng = np.random.default_rng(0)
        low, high = model.tracker.frequency_range
        errors = {f0: measure_note_error(model, f0, rng) for f0 in NOTES_HZ if low <= f0 <= high}
        worst_note = max(errors, key=errors.get)
        modulated = [f0 for f0 in MODULATED_NOTES_HZ if f0 * 2**CHIRP_OCTAVES_PER_SECOND < high]
        widths = [measure_vibrato_width(model, f0, rng) for f0 in modulated]
        lags = [measure_chirp_lag(model, f0, rng) for f0 in modulated]
        rows.append(
            [
                name,
                f"{min(errors):.0f} to {max(errors):.0f} Hz",
                np.median(list(errors.values())),
                f"{errors[worst_note]:.2f} at {worst_note:.0f} Hz",
                f"{min(widths):.1f} to {max(widths):.1f}",
                max(lags, key=abs),
            ]
        )
    print_table(["Tones", "notes", "median error, cents", "worst note", "vibrato width, %", "worst lag, ms"], rows)
