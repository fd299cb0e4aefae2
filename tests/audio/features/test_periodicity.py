"""`nccf` and `yin` against their definitions."""

import numpy as np
import pytest

LAGS = np.arange(17, 161)


def get_windows(samples, frame, lag, length):
    start = 80 * frame - length // 2
    return [samples[start + offset :][:length].astype(float) for offset in (-(lag // 2), (lag + 1) // 2)]


def test_nccf_is_the_normalised_correlation_centred_on_the_frame(compute_feature, samples):
    scores = compute_feature(samples, type="nccf", grid="pitch", window=0.01)
    for frame in (10, 40, 77):
        pairs = [get_windows(samples, frame, lag, 80) for lag in LAGS]
        np.testing.assert_allclose(scores[frame], [a @ b / np.sqrt((a @ a) * (b @ b)) for a, b in pairs], atol=1e-4)


def test_ballast_and_tilt_lower_the_scores(compute_feature, samples):
    streams = {"power": {"type": "power"}}
    ballast = 0.5 * 80 * compute_feature(samples, type="power")[40, 0]
    pairs = [get_windows(samples, 40, lag, 80) for lag in LAGS]
    expected = [a @ b / np.sqrt((a @ a + ballast) * (b @ b + ballast)) for a, b in pairs] * (1 - 0.2 * LAGS / 160)
    scores = compute_feature(samples, streams=streams, type="nccf", grid="pitch", level="power", ballast=0.5, tilt=0.2)
    np.testing.assert_allclose(scores[40], expected, atol=1e-4)


def test_fractional_periods_are_interpolated(compute_feature):
    tone = np.sin(2 * np.pi * np.arange(8000) / 20)
    scores = compute_feature(tone, type="nccf", grid="between", window=0.02)[50]
    assert scores == pytest.approx(np.cos(2 * np.pi * np.array([40.5, 61.3]) / 20), abs=1e-3)


def test_yin_is_one_minus_the_cumulative_mean_normalised_difference(compute_feature, samples):
    differences = np.array([np.sum(np.subtract(*get_windows(samples, 40, lag, 96)) ** 2) for lag in range(1, 161)])
    expected = np.maximum(1 - differences * np.arange(1, 161) / differences.cumsum(), -1)[16:]
    np.testing.assert_allclose(
        compute_feature(samples, type="yin", grid="pitch", window=0.012)[40], expected, atol=1e-3
    )
