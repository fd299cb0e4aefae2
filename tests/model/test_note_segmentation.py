"""Notes of generated melodies whose notes are known."""

from dataclasses import replace

import numpy as np
import pytest
from signals import generate_vowel

import gmpitch
from gmpitch.pitch.track import stack_tracks

RATE = 16000


def assert_notes_match(notes, expected):
    """`expected` has a (start, midi) for each note."""
    assert [note.midi for note in notes] == pytest.approx([midi for _, midi in expected], abs=0.15)
    assert [note.start for note in notes] == pytest.approx([start for start, _ in expected], abs=0.04)


def create_track(midi, hop=0.01):
    return gmpitch.Track(np.arange(len(midi)) * hop, np.where(midi > 0, 440 * 2 ** ((midi - 69) / 12), 0))


@pytest.mark.parametrize("options", [{}, {"hop": 0.004}, {"hop": "256/22050", "frames": "tiled"}])
def test_song_with_vibrato_glides_and_a_repeated_note(options):
    samples, rate, truth = gmpitch.example_melody()
    notes = gmpitch.load().track(samples, rate, **options).segment_notes()
    assert_notes_match(notes, [(note.start, note.midi) for note in truth])
    assert [note.name for note in notes] == ["A3", "A3", "B3", "C4", "E4", "D4"]
    assert notes[0].tuning == pytest.approx(20, abs=8)
    assert notes[-1].end == pytest.approx(truth[-1].end, abs=0.04)


@pytest.mark.parametrize("vibrato_hz", [4.5, 6.5])
def test_wide_vibrato_is_one_note(vibrato_hz):
    times = np.arange(3 * RATE) / RATE
    samples = np.pad(
        0.1 * generate_vowel(220 * 2 ** (0.9 * np.sin(2 * np.pi * vibrato_hz * times) / 12), RATE), RATE // 2
    )
    assert_notes_match(gmpitch.load().track(samples, RATE).segment_notes(), [(0.5, 57)])


def test_track_without_level_is_segmented_across_blocks():
    melody = np.tile([60, 61, 0, 61, 73, 66], 30)
    track = create_track(np.repeat(melody, 30))
    expected = [(0.3 * index, midi) for index, midi in enumerate(melody) if midi]
    assert_notes_match(track.segment_notes(), expected)
    assert track.filled().segment_notes() == track.segment_notes()


def test_notes_are_named_in_the_estimated_or_given_tuning():
    track = create_track(np.repeat([60.4, 62.55, 64.35, 65.4], 50))
    assert [note.name for note in track.segment_notes()] == ["C4", "D4", "E4", "F4"]
    assert [note.name for note in track.segment_notes(tuning=0)] == ["C4", "D#4", "E4", "F4"]


@pytest.mark.parametrize("frame_count", [0, 1, 200])
def test_silence_has_no_notes(frame_count):
    assert create_track(np.zeros(frame_count)).segment_notes() == []


def test_edited_recipe_changes_the_notes():
    track, data = create_track(np.repeat([60, 62, 64], 50)), gmpitch.load("notes").model_data[0]
    recipe = data.recipe.apply_overrides({"variables.phase.cpd.offsets.onset": -1000})
    assert len(track.segment_notes()) == 3
    assert len(track.segment_notes(model=gmpitch.Model([replace(data, recipe=recipe)]))) == 1


def test_labels_mark_rests_onsets_and_sustains():
    sequence = gmpitch.label_notes(create_track(np.repeat([0, 60, 0], [5, 7, 2])), [gmpitch.Note(0.05, 0.115, 60)])
    assert sequence["phase"].tolist() == [0, 0, 0, 1, 1, 1, 1, 1, 2, 2, 2, 2, 0, 0]
    assert np.isfinite(gmpitch.load("notes").log_likelihood(sequence))


def test_two_talkers_or_another_model_are_refused():
    track = create_track(np.full(50, 60))
    with pytest.raises(gmpitch.Error, match="2 talkers"):
        stack_tracks([track, track]).segment_notes()
    with pytest.raises(gmpitch.Error, match="expected a variable 'phase'"):
        track.segment_notes(model="examples/umbrella")
