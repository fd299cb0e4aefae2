"""RAPT and laryngograph labels against generated signals."""

import numpy as np
import pytest
from signals import compute_frame_error_rate, generate_speech

from gmpitch.pitch.track import Track
from gmpitch.pitch.training.reference_labels import compute_consensus_track, track_laryngograph, track_with_rapt


@pytest.mark.parametrize(("rate", "gain"), [(16000, 1), (44100, 1e-3)])
def test_rapt_labels_have_no_lag(rate, gain):
    samples, expected = generate_speech(seconds=4, rate=rate)
    f0 = track_with_rapt(samples * gain, rate).f0
    assert compute_frame_error_rate(f0, expected) < 0.01
    assert min(range(-2, 3), key=lambda shift: np.median(abs(np.roll(f0, shift) - expected)[expected > 0])) == 0


@pytest.mark.parametrize("mains", [50, 60])
def test_laryngograph_labels_ignore_hum_and_drift(mains):
    expected = generate_speech(seconds=6, centre=110)[1]
    f0, times = np.repeat(expected, 160)[80:], np.arange(160 * len(expected) - 80) / 16000
    contact = np.maximum(np.sin(2 * np.pi * np.cumsum(f0) / 16000), 0) ** 2 * (f0 > 0)
    hum = sum(0.3 / k * np.sin(2 * np.pi * mains * k * times + k) for k in (1, 2, 3))
    track = track_laryngograph(contact + hum + 3 * np.sin(9 * times), 16000)
    assert compute_frame_error_rate(track.f0[: len(expected)], expected) < 0.02


def test_consensus_is_the_median_where_all_agree():
    columns = np.array([[100, 104, 109], [100, 104, 111], [0, 0, 0], [100, 100, 0]], float).T
    track = compute_consensus_track([Track(np.arange(4) / 100, f0) for f0 in columns])
    np.testing.assert_array_equal(track.f0, [104, np.nan, 0, np.nan])
