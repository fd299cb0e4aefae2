"""The evidence of the `notes` recipe, and the notes that its states stand for."""

from dataclasses import replace

import numpy as np
import pytest

import gmpitch
from gmpitch.pitch.note_evidence import ONSET, REST, SUSTAIN, compute_note_evidence, extract_notes


def test_level_follows_the_gain_of_the_signal(nccf):
    tone = np.sin(2 * np.pi * 200 * np.arange(16000) / 16000)
    level = nccf.track(np.concatenate([tone, 0.1 * tone, 0 * tone]), 16000).level
    assert level[5:99] - level[102:196] == pytest.approx(np.full(94, 20), abs=0.1)


def test_evidence_is_invariant_to_transposition_and_gain(nccf):
    track = nccf.track(*gmpitch.example_melody()[:2])
    evidence = compute_note_evidence(track)
    changed_evidence = compute_note_evidence(replace(track, f0=1.7 * track.f0, level=track.level - 40))
    np.testing.assert_allclose(changed_evidence, evidence, atol=1e-4)


def test_notes_start_at_the_centre_of_an_onset_and_ignore_outlying_frames():
    phases = np.repeat([REST, ONSET, SUSTAIN, ONSET, SUSTAIN, REST], [8, 5, 15, 5, 17, 10])
    f0 = np.repeat([0.0, 220, 110, 220, 440, 0], [10, 10, 2, 8, 20, 10])
    notes = extract_notes(gmpitch.Track(1 + np.arange(60) / 100, f0), phases)
    np.testing.assert_allclose([note[:3] for note in notes], [(1.1, 1.3, 57), (1.3, 1.495, 69)])
