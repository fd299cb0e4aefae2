"""Frames from files that list voiced points only."""

import numpy as np

from gmpitch.errors import Error
from gmpitch.pitch.track import DEFAULT_HOP_SECONDS, Track

MAX_FRAME_COUNT = 50_000_000
# The frames that are added are also bounded by the number of points, so that a small file cannot exhaust memory.
_MAX_BASE_FRAME_COUNT, _MAX_FRAMES_PER_POINT = 2_000_000, 1000
_MAX_POINT_HOP_SECONDS = 0.05
_MIN_GAP_HOPS = 1.5


def validate_times(times: np.ndarray) -> None:
    """Raise `Error` unless `times` are finite and strictly increasing."""
    is_invalid = ~np.isfinite(times)
    is_invalid[1:] |= times[1:] <= times[:-1]
    if is_invalid.any():
        index = is_invalid.argmax()
        raise Error(f"found the time {times[index]:g} in frame {index + 1}; expected increasing times")


def has_gaps(times: np.ndarray) -> bool:
    """Return whether frames are missing between increasing `times`, in seconds."""
    return len(times) > 2 and bool(np.diff(times).max() > _MIN_GAP_HOPS * np.quantile(np.diff(times), 0.25))


def convert_points_to_track(times: np.ndarray, f0: np.ndarray, start: float, end: float) -> Track:
    """Return a track with unvoiced frames, at the points' own hop, wherever there is no point.

    Args:
        times: The points' times in seconds, shaped (points,).
        f0: Their F0 in Hz.
        start: The time in seconds from which frames are added before the first point.
        end: The time in seconds up to which frames are added after the last point.

    Raises:
        Error: `times` do not increase, or the track would have too many frames.
    """
    validate_times(times)
    span = max(end, float(times.max(initial=end))) - min(start, float(times.min(initial=start)))
    if not span < np.inf:
        raise Error("the points span an infinite time; expected seconds")
    steps = np.diff(times)
    hop = min(float(np.quantile(steps, 0.25)), _MAX_POINT_HOP_SECONDS) if len(steps) else DEFAULT_HOP_SECONDS
    max_frame_count = min(_MAX_BASE_FRAME_COUNT + _MAX_FRAMES_PER_POINT * len(times), MAX_FRAME_COUNT)
    if not span < max_frame_count * hop:
        raise Error(f"the points span {span:g} s at a hop of {hop:g} s, which is more than {max_frame_count:,} frames")
    if not len(times):
        frame_times = np.arange(start, end, hop)
        return Track(frame_times, np.zeros(len(frame_times)))
    hop_counts = np.where(steps > _MIN_GAP_HOPS * hop, np.round(steps / hop), 1).astype(int)
    leading_count, trailing_count = (
        int(max(seconds / hop + 1e-3, 0)) for seconds in (times[0] - start, end - times[-1])
    )
    point_indices = leading_count + np.concatenate([[0], hop_counts.cumsum()])
    frame_indices = np.arange(point_indices[-1] + trailing_count + 1)
    hops_outside = frame_indices - np.clip(frame_indices, point_indices[0], point_indices[-1])
    frame_f0 = np.zeros(len(frame_indices))
    frame_f0[point_indices] = f0
    return Track(np.interp(frame_indices, point_indices, times) + hop * hops_outside, frame_f0)
