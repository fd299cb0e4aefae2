"""The spans of a track that are most likely to be wrong."""

from typing import NamedTuple

import numpy as np

from gmpitch.pitch.track import Track

_MIN_CONFIDENCE = 0.8
_MIN_LOW_CONFIDENCE_SECONDS = 0.03  # Shorter doubts occur at nearly every edge of voicing.
_MIN_JUMP_RATIO = 1.6
_MAX_JUMP_GAP_SECONDS = 0.05
_MAX_JUMP_SPAN_SECONDS = 0.5
_LOWER_QUARTILE_RATIO, _UPPER_QUARTILE_RATIO = 0.7, 1.6
_MERGE_GAP_SECONDS = 0.05
_JUMP_OR_OUTLIER_ERROR_PROBABILITY = 0.5


class SuspectSpan(NamedTuple):
    """A span to check by eye.

    Attributes:
        start: Its start in seconds.
        end: Its end in seconds.
        reason: Those of "low confidence", "octave jump" and "out of range" that apply, separated by "; ".
        median_f0: The median of its voiced frames in Hz, or NaN.
        confidence: The mean confidence of its frames.
        priority: An estimate of the seconds in it that are wrong.
    """

    start: float
    end: float
    reason: str
    median_f0: float
    confidence: float
    priority: float


def estimate_speaker_range(voiced_f0: np.ndarray) -> tuple[float, float]:
    """Return the lowest and highest plausible F0 in Hz of a speaker whose voiced frames are `voiced_f0`."""
    if not len(voiced_f0):
        return 0.0, np.inf
    lower_quartile, upper_quartile = np.quantile(voiced_f0, [0.25, 0.75])
    return _LOWER_QUARTILE_RATIO * lower_quartile, _UPPER_QUARTILE_RATIO * upper_quartile


def find_suspect_spans(track: Track, speaker_range: tuple[float, float]) -> list[SuspectSpan]:
    """Return the spans with low confidence, an octave jump or an F0 outside the speaker's range, in time order.

    Args:
        track: A one-talker track with confidence.
        speaker_range: The lowest and highest plausible F0, in Hz.
    """
    assert track.confidence is not None
    hop = track.hop
    is_jump = _get_jump_mask(track)
    is_outlier = (track.f0 > 0) & ((track.f0 < speaker_range[0]) | (track.f0 > speaker_range[1]))
    is_low_confidence = np.zeros(len(track), bool)
    for first, stop in _find_runs(track.confidence < _MIN_CONFIDENCE, max_gap=0):
        is_low_confidence[first:stop] = stop - first >= round(_MIN_LOW_CONFIDENCE_SECONDS / hop)
    masks = {"low confidence": is_low_confidence, "octave jump": is_jump, "out of range": is_outlier}
    error_probabilities = np.maximum(1 - track.confidence, _JUMP_OR_OUTLIER_ERROR_PROBABILITY * (is_jump | is_outlier))
    spans = []
    for first, stop in _find_runs(is_low_confidence | is_jump | is_outlier, round(_MERGE_GAP_SECONDS / hop)):
        f0 = track.f0[first:stop]
        span = SuspectSpan(
            start=round(max(float(track.times[first]) - hop / 2, 0.0), 6),
            end=round(float(track.times[stop - 1]) + hop / 2, 6),
            reason="; ".join(reason for reason, mask in masks.items() if mask[first:stop].any()),
            median_f0=round(float(np.median(f0[f0 > 0])), 1) if (f0 > 0).any() else np.nan,
            confidence=round(float(track.confidence[first:stop].mean()), 3),
            priority=round(float(error_probabilities[first:stop].sum() * hop), 3),
        )
        spans.append(span)
    return spans


def _find_runs(mask: np.ndarray, max_gap: int) -> list[tuple[int, int]]:
    """Return the first and stop index of each run of True, joining runs that are at most `max_gap` frames apart."""
    indices = np.flatnonzero(mask)
    is_first = np.diff(indices, prepend=-np.inf) > max_gap + 1
    is_last = np.diff(indices, append=np.inf) > max_gap + 1
    return list(zip(indices[is_first].tolist(), (indices[is_last] + 1).tolist(), strict=True))


def _get_jump_mask(track: Track) -> np.ndarray:
    """Mark the shorter of the two smooth contours that meet at each jump."""
    indices = np.flatnonzero(track.f0 > 0)
    is_gap = np.diff(track.times[indices]) > _MAX_JUMP_GAP_SECONDS + track.hop
    is_jump = ~is_gap & (abs(np.diff(np.log(track.f0[indices]))) > np.log(_MIN_JUMP_RATIO))
    contours = np.split(indices, np.flatnonzero(is_gap | is_jump) + 1)
    mask, max_length = np.zeros(len(track), bool), max(round(_MAX_JUMP_SPAN_SECONDS / track.hop), 1)
    for index in np.flatnonzero(is_jump[is_gap | is_jump]):
        before, after = contours[index], contours[index + 1]
        mask[before[-max_length:] if len(before) < len(after) else after[:max_length]] = True
    return mask
