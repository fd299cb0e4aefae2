"""Interpolation, smoothing and calibration, against values that are known in closed form."""

import numpy as np
import pytest
from scipy.special import expit

from gmpitch.pitch.grids import create_octave_grid
from gmpitch.pitch.postprocessing import (
    calibrate_confidence,
    compute_confidence_logits,
    fit_calibration,
    refine_state_positions,
    smooth_voiced_runs,
)


@pytest.mark.parametrize("state", [4, 5, 6])
def test_peak_is_the_vertex_of_a_parabola_even_one_state_from_the_path(state):
    scores = -((np.arange(1, 11) - 5.3) ** 2)
    positions = refine_state_positions(np.array([state, 0]), np.array([scores, scores]), "peak")
    assert positions == pytest.approx([5.3, 0], abs=1e-5)


def test_mean_weights_only_the_states_within_two_of_the_path():
    scores = np.log([[9, 1e-30, 1, 3, 1e-30, 1e-30, 9], [3, 1, 1e-30, 9, 9, 9, 9]])
    assert refine_state_positions(np.array([4, 1]), scores, "mean") == pytest.approx([3.75, 1.25])


def test_smoothing_crosses_no_gap_and_no_jump():
    f0 = np.array([100.0, 103, 109, 0, 110, 112, 220, 224])
    assert smooth_voiced_runs(f0, 3) == pytest.approx([101.5, 104, 106, 0, 111, 111, 222, 222])
    assert smooth_voiced_runs(f0, 5)[:3] == pytest.approx([104, 104, 104])


def test_confidence_is_the_posterior_mass_within_20_percent():
    grid = create_octave_grid({"grid": "octaves", "fmin": 100, "fmax": 200, "per_octave": 4})  # 100, 119, 141, ...
    marginals = np.tile([0.1, 0.3, 0.4, 0.2, 0, 0], (2, 1))
    logits = compute_confidence_logits(grid, np.array([105.0, 0]), marginals, 1e-7)
    assert expit(logits) == pytest.approx([0.7, 0.1], abs=1e-5)


def test_confidence_logits_resolve_error_masses_down_to_the_floor():
    grid = create_octave_grid({"grid": "octaves", "fmin": 100, "fmax": 400, "per_octave": 1})
    marginals = np.array([[1e-10, 1, 0, 0], [0, 1, 1e-20, 0], [0, 1, 0, 0]])
    logits = compute_confidence_logits(grid, np.full(3, 100.0), marginals, 1e-30)
    assert logits / np.log(10) == pytest.approx([10, 20, 30])


def test_calibration_recovers_the_line_that_generated_the_outcomes():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 5, 20_000)
    calibration = fit_calibration(logits, rng.random(len(logits)) < expit(0.4 * logits - 1))
    assert calibration == pytest.approx((0.4, -1), abs=0.05)
    assert calibrate_confidence(logits, (0.4, -1)) == pytest.approx(expit(0.4 * logits - 1))
