"""The other pitch trackers, each as a function from (samples, sample_rate, fmin, fmax) to a Track, on one thread."""

from functools import cache

import numpy as np

from gmpitch.pitch.track import Track
from gmpitch.pitch.training.reference_labels import track_with_rapt


def track_with_praat(samples, sample_rate, fmin=60, fmax=500, **options):
    """Praat's autocorrelation method. `options` go to parselmouth's `to_pitch_ac`."""
    import parselmouth

    sound = parselmouth.Sound(samples.astype(float), sample_rate)
    pitch = sound.to_pitch_ac(0.01, pitch_floor=fmin, pitch_ceiling=fmax, **options)
    return Track(pitch.xs(), pitch.selected_array["frequency"])


@cache
def load_swiftf0():
    from swift_f0 import SwiftF0

    return SwiftF0(threads=1)


def track_with_swiftf0(samples, sample_rate, fmin=50, fmax=500, threshold=0.5):
    """SwiftF0, with its voicing score as the track's confidence. Frames that score below `threshold` are unvoiced."""
    result = load_swiftf0().detect(samples, sample_rate, fmin, fmax)
    return Track(result.timestamps, np.where(result.confidence >= threshold, result.pitch_hz, 0), result.confidence)


def track_with_pyin(samples, sample_rate, fmin=50, fmax=500):
    import librosa

    samples = librosa.resample(samples, orig_sr=sample_rate, target_sr=16000)
    f0 = librosa.pyin(samples, fmin=fmin, fmax=fmax, sr=16000, frame_length=1024, hop_length=160, resolution=0.25)[0]
    return Track(np.arange(len(f0)) * 0.01, np.nan_to_num(f0))


PEERS = {"RAPT": track_with_rapt, "Praat": track_with_praat, "pYIN": track_with_pyin, "SwiftF0": track_with_swiftf0}
