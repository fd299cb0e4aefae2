"""Pitch and PitchTier objects, against Praat."""

import numpy as np
import parselmouth
import pytest
from parselmouth.praat import call
from praat_oracle import read_with_praat, save_with_praat
from signals import generate_speech

import gmpitch

TRACK = gmpitch.Track(np.arange(10) / 100, np.array([0, 100, 101.5, 103, 0, 0, 0, 200, 202, 0]))


@pytest.fixture(scope="module")
def praat_pitch():
    return parselmouth.Sound(generate_speech()[0].astype(float), 16000).to_pitch()


@pytest.mark.parametrize("form", ["text", "short text", "binary", "PitchTier spreadsheet", "headerless spreadsheet"])
def test_pitch_tier_round_trips_through_praat_with_its_gaps(form):
    gmpitch.write_track(TRACK, "a.PitchTier")
    tier = read_with_praat("a.PitchTier")
    assert (call(tier, "Get number of points"), call(tier, "Get value at time", 0.07)) == (5, 200)
    track = gmpitch.read_track(save_with_praat(tier, "b.PitchTier", form))
    np.testing.assert_allclose([track.times, track.f0], [TRACK.times, TRACK.f0], atol=1e-9)


def test_utf16_pitch_tier_is_read():
    gmpitch.write_track(TRACK, "a.PitchTier")
    path = save_with_praat(read_with_praat("a.PitchTier"), "b.txt")
    path.write_text(path.read_text(), "utf-16")
    assert gmpitch.read_track(path).f0.tolist() == TRACK.f0.tolist()


@pytest.mark.parametrize("form", ["text", "short text", "binary"])
def test_pitch_from_praat_is_read(praat_pitch, form):
    track = gmpitch.read_track(save_with_praat(praat_pitch, "a.Pitch", form))
    np.testing.assert_allclose([track.times, track.f0], [praat_pitch.xs(), praat_pitch.selected_array["frequency"]])


def test_pitch_above_the_ceiling_is_unvoiced():
    gmpitch.write_track(TRACK, "a.Pitch")
    pitch = read_with_praat("a.Pitch")
    pitch.ceiling = 150
    track = gmpitch.read_track(save_with_praat(pitch, "a.Pitch"))
    assert track.voiced.sum() == pitch.count_voiced_frames() == 3


@pytest.mark.parametrize("form", ["text", "short text", "binary"])
def test_truncated_pitch_is_refused(praat_pitch, form):
    path = save_with_praat(praat_pitch, "a.Pitch", form)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(gmpitch.Error, match=r"^a\.Pitch: .*truncated"):
        gmpitch.read_track(path)


@pytest.mark.parametrize("frame_count", [0, 1, 10])
def test_praat_reads_written_pitch(frame_count):
    track = gmpitch.Track(TRACK.times[:frame_count] + 0.005, 5 * TRACK.f0[:frame_count])
    gmpitch.write_track(track, "a.Pitch")
    pitch = read_with_praat("a.Pitch")
    assert pitch.xs()[:frame_count] == pytest.approx(track.times)
    assert pitch.selected_array["frequency"][:frame_count] == pytest.approx(track.f0)
    assert pitch.count_voiced_frames() == track.voiced.sum()
    assert all([candidate.frequency for candidate in frame.candidates].count(0) == 1 for frame in pitch)


def test_selected_candidate_comes_first_and_is_not_repeated():
    candidates = np.array([[[0, 0.1], [200, 0.5], [99, 0.4]], [[0, 0.8], [150, 0.2], [np.nan, np.nan]]])
    gmpitch.write_track(gmpitch.Track(TRACK.times[:2], np.array([100.0, 0]), candidates=candidates), "a.Pitch")
    frames = [frame.as_array().tolist() for frame in read_with_praat("a.Pitch")]
    assert frames == [[(100, 0.4), (0, 0.1), (200, 0.5)], [(0, 0.8), (150, 0.2)]]
