"""Frames from voiced points."""

import numpy as np
import pytest

from gmpitch.formats.track_points import convert_points_to_track


def test_gaps_are_filled_at_the_points_own_hop_and_phase():
    times = 0.013 + 0.005 * np.array([0, 1, 2, 6, 7])
    track = convert_points_to_track(times, np.arange(101.0, 106), 0, 0.055)
    assert track.times == pytest.approx(0.003 + 0.005 * np.arange(11))
    assert track.f0.tolist() == [0, 0, 101, 102, 103, 0, 0, 0, 104, 105, 0]


def test_no_points_give_an_unvoiced_track():
    assert convert_points_to_track(np.zeros(0), np.zeros(0), 0, 0.5).f0.tolist() == [0] * 50
