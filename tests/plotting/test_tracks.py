"""The figure of tracks, checked through the objects that matplotlib draws."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from praat_oracle import create_textgrid, save_with_praat

import gmpitch
from gmpitch.pitch.notes import Note

TRACK = gmpitch.Track(np.arange(100) / 100, np.repeat([0.0, 200, 400, 0], 25))
TIERS = {"words": [(0.1, 0.5, "$a$ ʃ"), (0.8, 0.9, "outside")], "tones": [(0.4, "H*")], "other": [(0, 1, "x")]}


def list_texts(artists):
    return [artist.get_text() for artist in artists]


def test_window_range_and_semitone_axis():
    axes = gmpitch.plot_track(TRACK, start=0.3, end=0.6, fmin=50, fmax=800, unit="semitones").axes[0]
    assert [*axes.get_xlim(), *axes.get_ylim()] == pytest.approx([0.3, 0.6, -12, 36])
    heights = axes.lines[0].get_ydata()
    assert np.unique(heights[~np.isnan(heights)].round(6)).tolist() == [12, 24]
    assert np.isnan(heights).sum() == 1  # The line breaks at the jump.


@pytest.mark.parametrize(("unit", "expected_height"), [("hz", 440), ("notes", 69)])
def test_spectrogram_is_aligned_with_both_axes(unit, expected_height):
    times = np.arange(40 * 22050) / 22050
    burst = np.sin(2 * np.pi * 440 * times) * np.exp(-(((times - 35.5) / 0.03) ** 2))
    image = gmpitch.plot_track(TRACK, burst, 22050, start=35, end=37, fmin=100, fmax=900, unit=unit).axes[0].images[0]
    (left, right, bottom, top), shape = image.get_extent(), image.get_array().shape
    row, column = (np.array(np.unravel_index(image.get_array().argmax(), shape)) + 0.5) / shape
    assert left + column * (right - left) == pytest.approx(35.5, abs=0.004)
    assert bottom + row * (top - bottom) == pytest.approx(expected_height, rel=0.005)


def test_named_tracks_and_talkers_are_drawn_on_the_given_axes():
    figure = Figure()
    unused_axes, axes = figure.subplots(2)
    pair = gmpitch.Track(TRACK.times, np.column_stack([TRACK.f0, TRACK.f0 / 2]), speakers=("ann", "bob"))
    assert gmpitch.plot_track({"_ours": TRACK, "pair": pair}, ax=axes) is figure
    assert list_texts(axes.get_legend().get_texts()) == ["_ours", "pair ann", "pair bob"]
    assert not unused_axes.lines


def test_errors_against_the_reference_are_marked():
    estimate = replace(TRACK, f0=np.where(np.arange(100) == 30, 100, TRACK.f0))
    axes = gmpitch.plot_track(estimate, reference=TRACK).axes[0]
    assert next(line for line in axes.lines if line.get_label() == "error").get_xydata().tolist() == [[0.3, 100]]
    assert "GPE 2.0" in axes.get_title()


def test_notes_are_boxes_at_their_pitch():
    axes = gmpitch.plot_track(TRACK, unit="notes", notes=[Note(0.25, 0.5, 55.3)]).axes[0]
    assert axes.patches[0].get_bbox().bounds == pytest.approx((0.25, 54.8, 0.25, 1))
    assert list_texts(axes.texts) == ["G3"]


def test_command_writes_vector_figures_with_the_selected_tiers(run_command, wav):
    save_with_praat(create_textgrid(1, TIERS), "speech.TextGrid")
    gmpitch.write_track(TRACK, "a.Pitch")
    options = ["--track", "corrected=a.Pitch", "--tier", "words", "--tier", "tones", "--end", 0.7, "--size", 5, 3]
    assert [run_command("plot", wav, "-o", output, *options).status for output in ("a.svg", "a.pdf")] == [0, 0]
    svg, pdf = Path("a.svg").read_text(), Path("a.pdf").read_bytes()
    labels = ["corrected", "words", "$a$ ʃ", "H*", "outside", "other"]
    assert [f">{label}<" in svg for label in labels] == [True] * 4 + [False] * 2
    assert b"/MediaBox [ 0 0 360 216 ]" in pdf
    assert b"/Type3" not in pdf


def test_spectrogram_of_each_channel_shows_both():
    samples = np.sin(2 * np.pi * np.outer(np.arange(8000) / 8000, [100, 300]))
    decibels = gmpitch.plot_track(TRACK, samples, 8000, channel="each", fmax=400).axes[0].images[0].get_array()
    assert (decibels[[100, 200, 300], 100] > -3).tolist() == [True, False, True]


@pytest.mark.parametrize(
    "options",
    [
        {"start": 2},
        {"fmin": 300, "fmax": 100},
        {"unit": "mel"},
        {"path": "a.gif"},
        {"size": (0, 3)},
        {"size": (800, 600)},
    ],
)
def test_invalid_option_is_refused(options):
    with pytest.raises(gmpitch.Error, match="expected"):
        gmpitch.plot_track(TRACK, **options)
