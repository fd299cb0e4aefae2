"""NumPy and SPTK files, against the formats' definitions."""

from pathlib import Path

import numpy as np
import pytest

import gmpitch

F0 = np.array([0, 100, 101.5, 103, 0, 0, 0, 200, 202, 0])
LOG_F0 = np.where(F0 > 0, np.log(np.maximum(F0, 1)), -1e10)


@pytest.mark.parametrize(("name_suffix", "dtype"), [("", "<f4"), ("-float64", "<f8")])
def test_written_values_have_the_named_type(name_suffix, dtype):
    for name in ("f0", "lf0", "npy"):
        gmpitch.write_track(gmpitch.Track(np.arange(10) / 100, F0), f"a.{name}", name + name_suffix)
    assert np.fromfile("a.f0", dtype).tolist() == np.load("a.npy").tolist() == F0.tolist()
    assert np.load("a.npy").dtype == dtype
    assert np.fromfile("a.lf0", dtype) == pytest.approx(LOG_F0)


@pytest.mark.parametrize("dtype", ["<f4", "<f8"])
@pytest.mark.parametrize("frames", [slice(None), slice(1, 3), slice(3, 5), slice(6, 8), slice(1, 4)])
@pytest.mark.parametrize(("path", "values"), [("a.f0", F0), ("a.lf0", LOG_F0)])
def test_raw_type_is_identified(dtype, frames, path, values):
    values[frames].astype(dtype).tofile(path)
    assert gmpitch.read_track(path, hop=0.01).f0 == pytest.approx(F0[frames])


def test_partial_raw_value_is_refused():
    Path("a.lf0").write_bytes(LOG_F0.tobytes()[:-1])
    with pytest.raises(gmpitch.Error, match=r"a\.lf0: found 79 bytes"):
        gmpitch.read_track("a.lf0", hop=0.01)


def test_array_of_other_shape_is_refused():
    np.save("a.npy", np.ones((2, 80)))
    with pytest.raises(gmpitch.Error, match=r"shape \(2, 80\)"):
        gmpitch.read_track("a.npy", hop=0.01)
