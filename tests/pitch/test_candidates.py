"""Candidates: the modes of a posterior, and their use in Praat."""

import numpy as np
import pytest
import soundfile
from praat_oracle import create_textgrid, read_with_praat, save_with_praat
from signals import generate_vowel

import gmpitch
from gmpitch.pitch.candidates import find_candidates
from gmpitch.pitch.grids import create_octave_grid


def test_modes_of_a_gaussian_mixture_are_found_in_order_of_mass():
    grid = create_octave_grid({"grid": "octaves", "fmin": 50, "fmax": 800})
    expected = [(0, 0.1), (203, 0.6), (101, 0.25), (707, 0.05)]
    bumps = [np.exp(-0.5 * (24 * np.log2(grid.frequencies / f0)) ** 2) for f0, _ in expected[1:]]
    voiced = sum(mass * bump / bump.sum() for bump, (_, mass) in zip(bumps, expected[1:], strict=True))
    candidates = find_candidates([grid], np.append(0.1, voiced)[None])[0, 0]
    np.testing.assert_allclose(candidates[:4], expected, rtol=1e-3)
    assert np.isnan(candidates[4:]).all()


@pytest.mark.parametrize("hop", [0.01, 0.004])
def test_candidates_do_not_change_the_track(shipped, hop):
    samples, rate, _ = gmpitch.example_voice()
    track = shipped.track(samples, rate, hop=hop, candidates=True)
    np.testing.assert_array_equal(track.f0, shipped.track(samples, rate, hop=hop).f0)
    assert track.candidates.shape == (*track.f0.shape, 6, 2)
    assert np.median(np.nansum(track.candidates[..., 1], axis=-1)) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("form", ["text", "binary"])
def test_path_changed_in_praat_comes_back_through_measure(run_command, form):
    soundfile.write("a.wav", np.pad(0.1 * generate_vowel(np.full(8000, 220), 16000), 4000), 16000)
    save_with_praat(create_textgrid(1, {"phones": [(0.4, 0.6, "a")]}), "a.TextGrid")
    assert run_command("decode", "a.wav", "-m", "nccf", "-o", "a.Pitch").status == 0
    pitch = read_with_praat("a.Pitch")
    for frame in list(pitch)[40:60]:
        assert frame.selected.frequency == pytest.approx(220, rel=0.01)
        frame.select(min(frame.candidates, key=lambda candidate: abs(candidate.frequency - 110)))  # as a click does
    save_with_praat(pitch, "a.Pitch", form)
    result = run_command("measure", "a.wav", "-m", "nccf")
    assert float(result.out.splitlines()[1].split(",")[4]) == pytest.approx(110, rel=0.02)
    assert "(a.Pitch)" in result.err
