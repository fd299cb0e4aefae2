"""Note names and tuning, against librosa."""

import librosa
import numpy as np
import pytest

from gmpitch.pitch.notes import Note, estimate_tuning


def test_names_and_frequencies_agree_with_librosa():
    notes = [Note(0, 1, midi) for midi in np.arange(21, 109) + 0.3]
    assert [note.name for note in notes] == list(librosa.midi_to_note(range(21, 109), unicode=False))
    assert [note.f0 for note in notes] == pytest.approx(librosa.midi_to_hz([note.midi for note in notes]))


def test_cents_are_relative_to_the_tuned_scale():
    note = Note(0, 1, 60.55, tuning=40)
    assert (note.midi_number, note.cents) == (60, pytest.approx(15))


@pytest.mark.parametrize("tuning", [-45, 0, 45])
def test_tuning_is_recovered_although_deviations_wrap_around(tuning):
    notes = [Note(index, index + 1, midi + tuning / 100) for index, midi in enumerate([60.1, 61.9, 64.2, 66.8])]
    assert estimate_tuning(notes) == pytest.approx(tuning)
