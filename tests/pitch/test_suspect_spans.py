"""Suspect spans, on tracks with planted errors."""

import numpy as np
import pytest

import gmpitch
from gmpitch.pitch.suspect_spans import estimate_speaker_range, find_suspect_spans


def test_each_planted_error_is_found_with_its_reason():
    f0, confidence = np.full(600, 150.0), np.ones(600)
    f0[100:110] = 260
    confidence[200:206], confidence[250] = 0.25, 0.1
    f0[280:400], f0[330:350] = 0, 60
    spans = find_suspect_spans(gmpitch.Track(np.arange(600) / 100, f0, confidence), (100, 300))
    assert spans == [
        (0.995, 1.095, "octave jump", 260, 1, 0.05),
        (1.995, 2.055, "low confidence", 150, 0.25, 0.045),
        (3.295, 3.495, "out of range", 60, 1, 0.1),
    ]


@pytest.mark.parametrize("frame_count", [0, 1, 50])
def test_silence_has_no_suspect_spans(frame_count):
    track = gmpitch.Track(np.arange(frame_count) / 100, np.zeros(frame_count), np.ones(frame_count))
    assert find_suspect_spans(track, estimate_speaker_range(track.f0[track.voiced])) == []
