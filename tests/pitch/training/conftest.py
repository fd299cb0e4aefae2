import numpy as np
import pytest
from signals import generate_speech

from gmpitch.pitch.training.augmentation import apply_effects, parse_effects
from gmpitch.pitch.training.clips import Clip
from gmpitch.pitch.training.sources import AugmentationSources

RATE, HOP_LENGTH = 8000, 80


@pytest.fixture(scope="session")
def create_speech_clip():
    def create(seed=0, centre=130, speaker="al", seconds=3.0, **attributes):
        samples, f0 = generate_speech(seed, centre, seconds, RATE)
        return Clip(samples, RATE, HOP_LENGTH, f0[:, None], speaker, **attributes)

    return create


@pytest.fixture(scope="session")
def clip(create_speech_clip):
    return create_speech_clip()


@pytest.fixture(scope="session")
def create_tone():
    def create(frequency, seconds=3.0):
        return np.sin(2 * np.pi * frequency * np.arange(int(seconds * RATE)) / RATE).astype(np.float32)

    return create


@pytest.fixture(scope="session")
def apply_effect(clip):
    """Apply one effect, as a recipe declares it, to `clip` or to `target`."""

    def apply(name, target=clip, *, seed=0, recordings=None, **options):
        sources = recordings or AugmentationSources([target])
        return apply_effects(parse_effects({name: options}), target, np.random.default_rng(seed), sources)

    return apply


@pytest.fixture(scope="session")
def assert_labels_match_audio():
    """Check a clip's labels against Praat's pitch, and its unvoiced frames against silence."""
    import parselmouth

    def check(clip, fmin=50, fmax=1000):
        assert clip.samples.dtype == np.float32
        assert clip.f0.shape == (len(clip.samples) // clip.hop_length + 1, 1)
        f0, times = clip.f0[:, 0], clip.track.times
        pitch = parselmouth.Sound(clip.samples.astype(float), clip.rate).to_pitch_ac(0.002, fmin, pitch_ceiling=fmax)
        praat_f0 = np.array([pitch.get_value_at_time(time) for time in times])
        is_interior = np.convolve(f0 > 0, np.ones(7), "same") == 7
        cents = np.nan_to_num(1200 * abs(np.log2(praat_f0[is_interior] / f0[is_interior])), nan=np.inf)
        assert np.quantile(cents, 0.6) < 3  # One frame of lag would be 6 cents on a typical glide.
        padded = np.pad(clip.samples, (clip.hop_length // 2, clip.hop_length))
        levels = padded[: len(f0) * clip.hop_length].reshape(len(f0), -1).std(axis=1)
        is_silent = np.convolve(f0 != 0, np.ones(3), "same") == 0
        assert levels[is_silent].max(initial=0) < 0.05 * np.median(levels[is_interior])

    return check
