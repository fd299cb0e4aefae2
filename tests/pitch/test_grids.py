"""Pitch grids and classes of change, against their definitions."""

import numpy as np
import pytest

import gmpitch
from gmpitch.pitch.grids import classify_pitch_changes, classify_pitch_steps, create_octave_grid, create_period_grid

OCTAVES = create_octave_grid({"grid": "octaves", "fmin": 100, "fmax": 400, "per_octave": 2})
PERIODS = create_period_grid({"grid": "periods", "fmin": 50, "fmax": 500})


def test_grids_have_the_declared_frequencies():
    assert OCTAVES.frequencies == pytest.approx([100, 141.42, 200, 282.84, 400], abs=0.01)
    assert 8000 / PERIODS.frequencies == pytest.approx(np.arange(17, 161))


@pytest.mark.parametrize("grid", [OCTAVES, PERIODS])
def test_positions_round_trip(grid):
    f0 = np.array([0, 100, 123.4, 399])
    assert grid.convert_to_f0(grid.convert_to_positions(f0)) == pytest.approx(f0)


def test_unknown_and_distant_pitches_have_no_position():
    assert OCTAVES.convert_to_positions(np.array([np.nan, 80, 95, 430, 450])).tolist() == [-1, -1, 1, 5, -1]


def test_empty_range_is_refused():
    with pytest.raises(gmpitch.Error, match="expected fmin < fmax"):
        create_octave_grid({"grid": "octaves", "fmin": 400, "fmax": 100})


def test_classes_depend_only_on_voicing_and_the_size_of_the_change(nccf):
    variable = nccf.network.variables["change"]
    changes, steps = classify_pitch_changes(variable), classify_pitch_steps(variable)
    assert (changes[0, 9], changes[9, 0], steps[0, 0]) == (0, 1, 2)
    assert changes[0, 0] == changes[9, 9]
    assert changes[50, 20] == changes[60, 30] < changes[9, 9] < changes[20, 50]
    assert {changes[-1, 1], changes[1, -1]} == {2, len(variable.states) - 1}
