"""`Track` and frame times, against values computed by hand."""

from fractions import Fraction

import numpy as np
import pytest

import gmpitch
from gmpitch.pitch.track import compute_frame_times, concatenate_tracks, parse_hop, stack_tracks

F0 = np.array([0, 100, 101.5, 103, 0, 0, 0, 200, 100, 0])
TRACK = gmpitch.Track(np.arange(10) / 100, F0, confidence=np.arange(10) / 10, level=-np.arange(10.0))


def test_at_interpolates_glides_but_not_jumps_or_voicing_changes():
    assert TRACK.at([0.015, 0.034, 0.036, 0.074, 5]) == pytest.approx([100.75, 103, 0, 200, 0])


def test_resampling_takes_other_fields_from_the_nearest_frame():
    track = TRACK.resample(np.array([0.014, 0.016, 1]), outside=np.nan)
    assert (track.confidence[:2].tolist(), track.level[:2].tolist()) == ([0.1, 0.2], [-1, -2])
    assert np.isnan(track.f0[2])


def test_filling_interpolates_log_frequency_and_keeps_voicing():
    filled = TRACK.filled()
    assert filled.f0[[0, 5, 9]] == pytest.approx([100, np.sqrt(103 * 200), 100])
    assert filled.voiced.tolist() == (F0 > 0).tolist()


def test_concatenation_inverts_slicing():
    track = concatenate_tracks([TRACK[:3], TRACK[3:]])
    np.testing.assert_array_equal([track.times, track.f0, track.level], [TRACK.times, F0, TRACK.level])


def test_splitting_inverts_stacking():
    other = TRACK.map_frames(np.flip)
    stacked = stack_tracks([TRACK, other])
    assert stacked.f0.shape == stacked.confidence.shape == (10, 2)
    assert stacked.split_columns()[1].level.tolist() == TRACK.level[::-1].tolist()


def test_hop_is_parsed_exactly():
    assert parse_hop(256 / 22050) == parse_hop("256/22050") == Fraction(128, 11025)
    with pytest.raises(gmpitch.Error, match="found the hop 0;"):
        parse_hop(0)


def test_tiled_frames_lie_between_centred_frames():
    assert compute_frame_times(Fraction(1), Fraction(1, 2)).tolist() == [0, 0.5, 1]
    assert compute_frame_times(Fraction(1), Fraction(1, 2), "tiled").tolist() == [0.25, 0.75]
