"""Statistics of a track within time spans."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gmpitch.pitch.track import Track

_TIME_TOLERANCE_SECONDS = 1e-9  # A frame on a boundary belongs to the span that starts there, despite rounding.


class IntervalStatistics(NamedTuple):
    """One row for each span. A value that cannot be computed is NaN.

    Attributes:
        summaries: The median, mean, minimum and maximum of the voiced frames, shaped (spans, 4).
        contours: The pitch at the centres of equal parts of each span, shaped (spans, points).
        voiced_shares: The share of frames that are voiced, shaped (spans,).
        confidences: The mean confidence of all frames, shaped (spans,).
    """

    summaries: np.ndarray
    contours: np.ndarray
    voiced_shares: np.ndarray
    confidences: np.ndarray


def compute_interval_statistics(
    track: Track,
    spans: np.ndarray,
    convert_pitch: Callable[[np.ndarray], np.ndarray],
    *,
    point_count: int,
    min_voiced_frames: int,
) -> IntervalStatistics:
    """Summarise a one-talker track within each span.

    Args:
        track: The track. Frames whose F0 is NaN are ignored.
        spans: Starts and ends in seconds, shaped (spans, 2). A span that holds no frame is read at its centre.
        convert_pitch: Converts Hz to the scale on which the statistics are computed.
        point_count: The number of points in each contour.
        min_voiced_frames: With fewer voiced frames, a span's summaries are NaN. A span without frames counts as one.
    """
    fractions = (np.arange(point_count) + 0.5) / max(point_count, 1)
    contour_f0 = track.at(spans[:, :1] + np.diff(spans) * fractions)
    contours = convert_pitch(np.where(contour_f0 > 0, contour_f0, np.nan))
    centres = track.resample(spans.mean(axis=1), outside=np.nan)
    summaries = np.full((len(spans), 4), np.nan)
    voiced_shares, confidences = np.full((2, len(spans)), np.nan)
    for index, (first, stop) in enumerate(np.searchsorted(track.times, spans - _TIME_TOLERANCE_SECONDS).tolist()):
        source, frames = (track, slice(first, stop)) if stop > first else (centres, slice(index, index + 1))
        f0 = source.f0[frames]
        known_count, pitches = np.count_nonzero(f0 >= 0), convert_pitch(np.sort(f0[f0 > 0]))
        if known_count:
            voiced_shares[index] = len(pitches) / known_count
            if source.confidence is not None:
                confidences[index] = source.confidence[frames].sum() / len(f0)
        if len(pitches) >= min_voiced_frames:
            median = (pitches[(len(pitches) - 1) // 2] + pitches[len(pitches) // 2]) / 2
            summaries[index] = median, pitches.sum() / len(pitches), pitches[0], pitches[-1]
    return IntervalStatistics(summaries, contours, voiced_shares, confidences)
