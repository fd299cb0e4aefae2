"""Labels from models and from RAPT."""

import pickle

import numpy as np
from signals import generate_speech, generate_vowel

from gmpitch.training.labellers import Labeller


def test_several_trackers_keep_only_the_frames_where_they_agree():
    samples, expected = generate_speech(7000, 150)
    high_note = 0.1 * generate_vowel(np.full(8000, 900.0), 16000)  # beyond RAPT's range
    track = Labeller(["voice", "rapt"])(np.append(samples, high_note).astype(np.float32), 16000, None, None)
    assert np.isnan(track.f0[205:245]).all()
    assert np.mean(abs(track.f0[:201] - expected) <= 0.03 * expected) > 0.85


def test_frames_below_the_confidence_stay_unlabelled(nccf):
    samples = generate_speech(7000, 150)[0]
    track = nccf.track(samples, 16000, confidence=True)
    labeller = Labeller("nccf", min_confidence=np.median(track.confidence))
    expected = np.where(track.confidence > np.median(track.confidence), track.f0, np.nan)
    np.testing.assert_array_equal(labeller(samples, 16000, None, None).f0, expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(labeller))(samples, 16000, None, None).f0, expected)
