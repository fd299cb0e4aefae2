"""Effects that change the target: Praat must still find the labels in the audio."""

import numpy as np
import parselmouth
import pytest
from scipy.signal import welch
from signals import generate_vowel

from gmpitch.pitch.training.clips import Clip
from gmpitch.pitch.training.sources import AugmentationSources


@pytest.mark.parametrize("factor", [0.7, 1.9])
def test_speed_scales_pitch_and_duration(apply_effect, assert_labels_match_audio, clip, factor):
    result = apply_effect("speed", factor=[factor, factor])
    assert len(result.samples) == pytest.approx(len(clip.samples) / factor, abs=1)
    assert result.mean_log_f0 == pytest.approx(clip.mean_log_f0 + np.log(factor), abs=0.005)
    assert_labels_match_audio(result)


@pytest.mark.parametrize("factor", [0.7, 1.9])
def test_speed_can_keep_the_length(apply_effect, assert_labels_match_audio, clip, factor):
    result = apply_effect("speed", factor=[factor, factor], keep_length=True)
    assert len(result.f0) == len(clip.f0)
    assert (result.f0[-100:] > 0).any()
    assert_labels_match_audio(result)


def test_pause_adds_unvoiced_silence_at_either_end(apply_effect, assert_labels_match_audio, clip):
    results = [apply_effect("pause", seed=seed, seconds=[1, 1]) for seed in range(6)]
    assert {len(result.f0) for result in results} == {len(clip.f0) + 100}
    assert {bool(result.samples[:7999].any()) for result in results} == {False, True}
    for result in results:
        assert_labels_match_audio(result)


@pytest.mark.parametrize("seed", range(3))
def test_singing_replaces_audio_and_labels(apply_effect, assert_labels_match_audio, seed):
    result = apply_effect("singing", seed=seed, pitch=[300, 500], steady=1)
    voiced_f0 = result.f0[result.f0 > 0]
    assert 300 <= voiced_f0.min() <= voiced_f0.max() <= 500
    assert_labels_match_audio(result, fmin=260, fmax=550)


def test_whisper_keeps_the_envelope_and_removes_the_pitch(apply_effect, clip):
    result = apply_effect("whisper")
    assert not result.f0.any()
    assert result.rms == pytest.approx(clip.rms, rel=1e-3)
    pitch = parselmouth.Sound(result.samples.astype(float), 8000).to_pitch_ac(0.01, 75, pitch_ceiling=200)
    assert np.mean(pitch.selected_array["frequency"] > 0) < 0.05
    envelopes = [np.log(version.samples.reshape(-1, 400).std(axis=1)) for version in (clip, result)]
    assert np.corrcoef(envelopes)[0, 1] > 0.85
    spectra = [np.log(welch(version.samples, nperseg=32)[1]) for version in (clip, result)]
    assert np.corrcoef(spectra)[0, 1] > 0.8


def test_melody_joins_notes_of_one_instrument(apply_effect, assert_labels_match_audio):
    def create_note(f0, instrument):
        samples = generate_vowel(np.full(15999, f0), 8000).astype(np.float32)
        return Clip(samples, 8000, 80, np.full((200, 1), f0), instrument, kind="instrument")

    notes = [create_note(f0, "horn") for f0 in (150.0, 200.0, 250.0)]
    sources = AugmentationSources([*notes, create_note(330.0, "oboe")])
    result = apply_effect("melody", notes[0], recordings=sources, seconds=8, note_seconds=[0.3, 0.3])
    assert len(result.f0) == 800
    assert set(result.f0[~np.isnan(result.f0)]) == {0, 150, 200, 250}
    assert_labels_match_audio(result, fmin=120)
