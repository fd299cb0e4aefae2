"""MIDI files and tables of notes, through the command."""

import csv
from pathlib import Path

import mido
import numpy as np
import pytest

import gmpitch


@pytest.fixture(autouse=True)
def _write_song(run_command):
    assert run_command("example", "song.wav", "--melody").status == 0


def test_midi_file_plays_the_notes(run_command):
    assert run_command("decode", "song.wav", "-o", "song.mid", "--plot", "song.svg").status == 0
    messages, truth = list(mido.MidiFile("song.mid")), gmpitch.example_melody()[2]
    events = list(zip(np.cumsum([message.time for message in messages]), messages, strict=True))
    for kind, expected_times in (
        ("note_on", [note.start for note in truth]),
        ("note_off", [note.end for note in truth]),
    ):
        assert [message.note for _, message in events if message.type == kind] == [57, 57, 59, 60, 64, 62]
        assert [time for time, message in events if message.type == kind] == pytest.approx(expected_times, abs=0.04)
    assert Path("song.svg").read_text().count(">A3<") == 3  # two notes and a tick


def test_table_has_names_and_cents(run_command):
    assert run_command("decode", "song.wav", "-o", "notes/", "--format", "notes").status == 0
    rows = list(csv.DictReader(Path("notes/song.notes.csv").read_text().splitlines()))
    assert [row["name"] for row in rows] == ["A3", "A3", "B3", "C4", "E4", "D4"]
    assert [int(row["cents"]) + int(row["tuning"]) for row in rows] == pytest.approx([20] * 6, abs=15)


def test_silence_gives_a_midi_file_without_notes():
    gmpitch.write_track(gmpitch.Track(np.arange(50) / 100, np.zeros(50)), "silence.mid")
    assert all(message.is_meta for message in mido.MidiFile("silence.mid"))
