"""Tracks as arrays without times: NumPy files, and SPTK's raw f0 and lf0."""

import io

import numpy as np

from gmpitch.errors import Error
from gmpitch.pitch.track import Track

MAX_F0_HZ = 1e5
_UNVOICED_LOG_F0 = -1e10


def serialise_npy(track: Track, dtype: str) -> bytes:
    """Return the F0 of `track` as a NumPy file of `dtype`."""
    buffer = io.BytesIO()
    np.save(buffer, track.f0.astype(dtype))
    return buffer.getvalue()


def serialise_raw_f0(track: Track, dtype: str) -> bytes:
    """Return the F0 of `track` in Hz as raw values of `dtype`."""
    return track.f0.astype(dtype).tobytes()


def serialise_raw_log_f0(track: Track, dtype: str) -> bytes:
    """Return the natural log of the F0 of `track` as raw values of `dtype`, with -1e10 for unvoiced frames."""
    return np.log(track.f0, out=np.full(len(track), _UNVOICED_LOG_F0), where=track.f0 > 0).astype(dtype).tobytes()


def parse_npy(data: bytes) -> np.ndarray:
    """Return the F0 in the NumPy file `data`, shaped (frames,) or (frames, 2)."""
    try:
        with np.errstate(invalid="ignore"):
            f0 = np.lib.format.read_array(io.BytesIO(data)).astype(float, casting="same_kind")
    except Exception as error:  # NumPy evaluates the header as a Python literal, and propagates whatever that raises.
        raise Error(f"this is not a .npy file of numbers: {error}") from None
    if f0.ndim == 0 or f0.shape[1:] not in ((), (1,), (2,)):
        raise Error(f"found an array of shape {f0.shape}; expected one pitch for each frame, or two")
    return f0[:, 0] if f0.shape[1:] == (1,) else f0


def parse_raw_f0(data: bytes) -> np.ndarray:
    """Return the F0 in `data`, which holds float32 or float64 values in Hz."""
    return _parse_raw_floats(data, MAX_F0_HZ)


def parse_raw_log_f0(data: bytes) -> np.ndarray:
    """Return the F0 in Hz from `data`, which holds its natural log as float32 or float64 values."""
    log_f0 = _parse_raw_floats(data, np.log(MAX_F0_HZ))
    with np.errstate(over="ignore"):
        return np.where(log_f0 <= 0, 0.0, np.exp(log_f0))


def _parse_raw_floats(data: bytes, max_value: float) -> np.ndarray:
    """Raw files do not declare their type: SPTK 3 writes float32, and SPTK 4 and WORLD write float64.

    Read as float64, a pair of float32 pitches is never in range: 100 Hz becomes 5e13, its log 1228, and a voiced frame
    before an unvoiced one a subnormal. Only a file of zeros is valid as both, and is read as float32.
    """
    if len(data) % 4:
        raise Error(f"found {len(data)} bytes; expected a whole number of float32 or float64 values")
    with np.errstate(invalid="ignore"):
        if len(data) % 8 == 0:
            values = np.frombuffer(data, "<f8").astype(float)
            is_voiced = (values >= 1) & (values <= max_value)
            is_unvoiced = (values == 0) | np.isneginf(values) | ((values <= -1) & (values >= 2 * _UNVOICED_LOG_F0))
            if values.any() and (is_voiced | is_unvoiced | np.isnan(values)).all():
                return values
        return np.frombuffer(data, "<f4").astype(float)
