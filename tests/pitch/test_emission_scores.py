"""`track.read` with emissions that are neither neural nor matched."""

import numpy as np
import pytest

import gmpitch
from gmpitch.pitch.track_decoder import F0, TrackDecoder

GRID = {"grid": "octaves", "fmin": 100, "fmax": 400, "per_octave": 2}  # states 1 to 5


def create_recipe(parents, means):
    return {
        "features": {"power": {"type": "power"}},
        "variables": {
            "pitch": {"states": GRID, "cpd": {"type": "table", "probs": [1 / 6] * 6}},
            "mode": {"states": 2, "cpd": {"type": "table", "probs": [0.5, 0.5]}},
            "value": {
                "feature": "power",
                "parents": parents,
                "cpd": {"type": "gaussian", "means": means, "variances": np.ones_like(means)},
            },
        },
        "track": {"read": "peak"},
    }


@pytest.mark.parametrize(
    ("parents", "means", "value"),
    [(["pitch"], np.arange(6.0), 2.3), (["mode", "pitch"], np.arange(6.0) + np.array([[0], [10]]), 12.3)],
)
def test_peak_interpolates_between_the_means_of_a_gaussian(parents, means, value):
    decoder = TrackDecoder(gmpitch.load(create_recipe(parents, means)).tracker)
    f0 = decoder.push({decoder.input_streams[0]: np.full((3, 1), value)}, final=True)[F0]
    assert f0 == pytest.approx(100 * 2 ** ((2.3 - 1) / 2), rel=1e-5)


def test_peak_without_an_emission_of_the_pitch_is_refused_on_loading():
    with pytest.raises(gmpitch.Error, match=r"track\.read.*'pitch'"):
        gmpitch.load(create_recipe(["mode"], np.arange(2.0)))
