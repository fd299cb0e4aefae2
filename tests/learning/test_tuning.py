"""The search on functions whose minimum is known."""

import numpy as np
import pytest

from gmpitch.learning.tuning import minimise_error

RANGES = {"x": (-6, 4), "y": (0, 2)}


def test_minimum_of_a_stepped_diagonal_valley_is_found():
    def compute_error(values):
        x, y = (values["x"] - 1.5) / 10, (values["y"] - 0.4) / 2
        return np.floor(1000 * (3 * (x + y) ** 2 + (x - y) ** 2))

    values, error = minimise_error(RANGES, {"x": -5, "y": 1.8}, compute_error)
    assert error == compute_error(values) <= 1
    assert values == pytest.approx({"x": 1.5, "y": 0.4}, rel=0.2)


def test_scan_leaves_a_plateau():
    values, error = minimise_error({"x": (0, 10)}, {"x": 0}, lambda values: min(abs(values["x"] - 8), 1))
    assert values["x"] == pytest.approx(8, abs=0.1)
    assert error < 0.1


def test_points_stay_within_the_ranges_and_are_evaluated_once():
    points = []

    def compute_error(values):
        points.append(tuple(values.values()))
        return values["x"] - values["y"]

    assert minimise_error(RANGES, {"x": 100}, compute_error) == ({"x": -6, "y": 2}, -8)
    assert len(set(points)) == len(points)
    assert all(-6 <= x <= 4 and 0 <= y <= 2 for x, y in points)


def test_start_is_kept_unless_another_point_is_better():
    assert minimise_error(RANGES, {"x": 0.123}, lambda values: 5.0) == ({"x": 0.123, "y": 1}, 5)
