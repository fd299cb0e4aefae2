import numpy as np
import parselmouth
import pytest
from signals import generate_vowel

from gmpitch.pitch.training.clips import Clip
from gmpitch.pitch.training.effects.intonation import Intonation
from gmpitch.pitch.training.sources import AugmentationSources

RATE = 8000


def test_pitch_follows_the_labels_and_the_formants_stay():
    samples = generate_vowel(np.full(4 * RATE, 110.0), RATE, (500, 1500, 2500)).astype(np.float32)
    clip = Clip(samples, RATE, 80, np.full((401, 1), 110.0))
    effect = Intonation(type="intonation", semitones=3, seconds=1)
    shifted = effect.apply(clip, np.random.default_rng(6), AugmentationSources([clip]))
    sound, times = parselmouth.Sound(shifted.samples, RATE), shifted.track.times[10:-10]
    pitch, formants = (
        sound.to_pitch(pitch_floor=50),
        sound.to_formant_burg(max_number_of_formants=4, maximum_formant=4000),
    )
    f0 = shifted.f0[10:-10, 0]
    assert len(shifted.f0) == len(shifted.samples) // 80 + 1
    assert np.median(abs(np.log(f0 / 110))) > 0.08
    assert [pitch.get_value_at_time(time) for time in times] == pytest.approx(f0, rel=0.01)
    second_formant = np.array([formants.get_value_at_time(2, time) for time in times])
    assert np.median(abs(np.log(second_formant / 1500))) < 0.4 * np.median(abs(np.log(f0 / 110)))
