"""Statistics within spans, against values computed by hand."""

import numpy as np

import gmpitch
from gmpitch.pitch.interval_statistics import compute_interval_statistics


def test_spans_hold_their_first_frame_and_skip_unknown_frames():
    f0 = np.array([100, 104, 0, np.nan, 102, 110, 200, 210])
    track = gmpitch.Track(np.arange(8) * 0.1, f0, confidence=np.repeat([1, 0.5], 4))
    spans = np.array([[0, 0.6], [0.6, 0.8], [0.62, 0.64], [5, 6]])
    statistics = compute_interval_statistics(track, spans, np.asarray, point_count=0, min_voiced_frames=3)
    np.testing.assert_allclose(statistics.summaries, [[103, 104, 100, 110]] + [[np.nan] * 4] * 3)
    np.testing.assert_allclose(statistics.voiced_shares, [0.8, 1, 1, np.nan])
    np.testing.assert_allclose(statistics.confidences, [5 / 6, 0.5, 0.5, np.nan])
