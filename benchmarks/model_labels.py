"""Model labels for recordings without a reference: the frames in which independent trackers agree.

On generated vibrato, Praat's autocorrelation method and SwiftF0 have no lag, whereas RAPT's varies with the pitch by
4 ms. So the first two supply every value, and RAPT only votes. The thresholds were chosen against the laryngograph
references of `arctic-dev`, `arctic-extra` and `mocha-dev`.
"""

from fractions import Fraction

import numpy as np
from peers import track_with_praat, track_with_swiftf0
from scipy.ndimage import binary_dilation, uniform_filter1d
from scipy.signal import butter, sosfiltfilt

from gmpitch.pitch.track import Track, compute_frame_times
from gmpitch.pitch.training.reference_labels import track_with_rapt

FMIN, FMAX = 33, 2000
HOP_SECONDS = Fraction(1, 100)
TOLERANCE_CENTS = 50
SWIFTF0_LOWEST_NOTE_HZ = 60


def compute_agreement_mask(first, second):
    """The frames in which two f0 arrays are both voiced and within TOLERANCE_CENTS."""
    cents = 1200 * abs(np.log2(np.maximum(first, 1) / np.maximum(second, 1)))
    return (first > 0) & (second > 0) & (cents < TOLERANCE_CENTS)


def measure_level_db(samples, sample_rate, times, window_seconds):
    """The mean power around each time, in dB."""
    power = uniform_filter1d(samples.astype(float) ** 2, round(window_seconds * sample_rate), mode="constant")
    indices = np.minimum((times * sample_rate).astype(int), len(samples) - 1)
    return 10 * np.log10(np.maximum(power[indices], 1e-20))


def label_voice(samples, sample_rate, *, fmax, sustained):
    """Label speech or singing up to `fmax` Hz. Frames that are neither clearly voiced nor clearly unvoiced are NaN.

    On `sustained` notes the value is Praat's, since SwiftF0 is up to 4 cents off. In speech it is their mean.
    """
    times = compute_frame_times(Fraction(len(samples), sample_rate), HOP_SECONDS)
    swift = track_with_swiftf0(samples, sample_rate, 47, fmax, threshold=0)
    swift_f0, confidence = swift.at(times), np.interp(times, swift.times, swift.confidence)
    if not (confidence > 0.7).any():
        return Track(times, np.full(len(times), np.nan))
    # Praat's window is three periods of its floor, so a floor just below the voice follows fast changes best.
    floor = np.clip(0.7 * np.quantile(swift_f0[confidence > 0.7], 0.1), 50, 200)
    praat_f0 = track_with_praat(samples, sample_rate, floor, fmax, voicing_threshold=0.35, silence_threshold=0.02).at(
        times
    )
    rapt_f0 = track_with_rapt(samples, sample_rate, 50, min(fmax, 1200)).at(times)

    f0 = np.full(len(times), np.nan)
    irregular = (confidence > 0.8) & compute_agreement_mask(swift_f0, rapt_f0)  # Praat loses creak and fast glides.
    f0[irregular] = swift_f0[irregular]
    regular = (confidence > 0.5) & compute_agreement_mask(swift_f0, praat_f0)
    f0[regular] = (praat_f0 if sustained else np.sqrt(praat_f0 * swift_f0))[regular]
    if not regular.any():
        return Track(times, f0)

    # A frame as strong as the vowels in the band of the first harmonics may be creak that no tracker follows.
    band = sosfiltfilt(butter(2, (60, 900), "bandpass", fs=sample_rate, output="sos"), samples)
    level_db = measure_level_db(band, sample_rate, times, 0.02)
    weak = level_db < np.median(level_db[regular]) - 10
    possibly_voiced = binary_dilation((confidence > 0.5) | compute_agreement_mask(rapt_f0, praat_f0))
    f0[~possibly_voiced & (confidence < 0.2) & weak] = 0
    return Track(times, f0)


def label_note(samples, sample_rate, midi):
    """Label one instrument note within two semitones of its nominal `midi` number. Only near silence is unvoiced."""
    times = compute_frame_times(Fraction(len(samples), sample_rate), HOP_SECONDS)
    nominal = 440 * 2 ** ((midi - 69) / 12)
    low, high = nominal * 2 ** (-2 / 12), nominal * 2 ** (2 / 12)
    praat = track_with_praat(samples, sample_rate, min(0.75 * nominal, 150), high, silence_threshold=0.005)
    praat_f0 = praat.at(times)
    # A note outside SwiftF0's range is played to it faster or slower.
    speed = 2 if nominal < SWIFTF0_LOWEST_NOTE_HZ else 0.5 if high > FMAX else 1
    swift = track_with_swiftf0(samples, round(sample_rate * speed), low * speed, high * speed, threshold=0.3)
    swift_f0 = swift.at(times / speed) / speed
    level_db = measure_level_db(samples, sample_rate, times, max(0.02, 2 / nominal))
    level_db -= level_db.max()
    voiced = compute_agreement_mask(praat_f0, swift_f0) & (level_db > -40)
    return Track(times, np.where(voiced, praat_f0, np.where(level_db < -55, 0, np.nan)))
