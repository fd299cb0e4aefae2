"""Arrays as users hold them."""

import numpy as np
import pytest

import gmpitch
from gmpitch.audio.source import create_array_source


@pytest.mark.parametrize(
    ("dtype", "half_scale"), [(np.int16, 2**14), (np.int32, 2**30), (np.int64, 2**14), (float, 0.5)]
)
def test_full_scale_becomes_one(dtype, half_scale):
    samples = create_array_source(np.array([half_scale, -half_scale], dtype), 8000).read_all_samples()
    assert (samples.dtype, samples.tolist()) == (np.float32, [0.5, -0.5])


def test_either_axis_may_hold_the_channels():
    samples = np.arange(200_000, dtype=np.float32).reshape(-1, 2)
    for array in (samples, samples.T):
        np.testing.assert_array_equal(create_array_source(array, 8000).read_all_samples(2), samples[:, 1])


@pytest.mark.parametrize(
    ("samples", "rate", "channel", "message"),
    [
        ([0.0, np.nan], 8000, None, "NaN"),
        ([0.0, -np.inf], 8000, None, "infinity"),
        ([1e300], 8000, None, "beyond 1e12"),
        (np.zeros((100, 100)), 8000, None, r"shape \(100, 100\)"),
        (["a"], 8000, None, "expected real"),
        ([0.0], 8000.5, None, "sampling rate 8000.5"),
        ([0.0], 8000, 2, "found channel 2"),
    ],
)
def test_invalid_samples_are_refused(samples, rate, channel, message):
    with pytest.raises(gmpitch.Error, match=message):
        create_array_source(samples, rate).read_all_samples(channel)
