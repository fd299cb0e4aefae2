"""`measure`, on generated speech and on TextGrids and corrections that Praat made."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
import soundfile
from parselmouth.praat import call
from praat_oracle import create_textgrid, read_with_praat, save_with_praat
from signals import generate_vowel

import gmpitch

RATE = 16000
TIERS = {
    "words": [(0.2, 1.0, "banana")],
    "phones": [(0.05, 0.15, "=sil"), (0.3, 0.5, "ɛ, [1]"), (0.5, 0.52, "n"), (0.52, 0.9, "a")],
    "tones": [(0.4, "H*"), (1.15, "L%")],
}


def generate_glide(start_f0, end_f0):
    """Return 1.2 s of samples, voiced from 0.2 to 1 s with an F0 that is linear in time."""
    samples = np.pad(0.1 * generate_vowel(np.linspace(start_f0, end_f0, int(0.8 * RATE)), RATE), int(0.2 * RATE))
    return samples + 1e-4 * np.random.default_rng(0).standard_normal(len(samples))


def write_recording(stem, start_f0=100, end_f0=180, tiers=TIERS):
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(f"{stem}.wav", generate_glide(start_f0, end_f0), RATE)
    save_with_praat(create_textgrid(1.2, tiers), f"{stem}.TextGrid")


def write_steady_track(path, f0):
    gmpitch.write_track(gmpitch.Track(np.arange(121) / 100, np.full(121, float(f0))), path)


def measure_rows(model, inputs="a.wav", **options):
    table = gmpitch.measure(model, inputs, **options)
    assert not table.failures
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]


def test_command_writes_the_documented_columns(run_command):
    write_recording("corpus/ann/a")
    assert "choose one with --tier" in run_command("measure", "corpus", "-m", "nccf").err
    options = ["--tier", "phones", "--tier", "words", "--context", "words", "--context", "tones", "--points", 2]
    silence, first, short, _, word = csv.DictReader(
        io.StringIO(run_command("measure", "corpus", "-m", "nccf", *options).out)
    )
    assert ",".join(first) == (
        "file,label,start,end,median_f0,voiced_share,f0_1,f0_2,"
        "speaker,tier,mean_f0,min_f0,max_f0,confidence,previous_label,next_label,words,tones"
    )
    assert list(silence.values())[:8] == ["ann/a.wav", "'=sil", "0.05", "0.15", "NA", "0", "NA", "NA"]
    labels = [first[name] for name in ("label", "speaker", "tier", "previous_label", "next_label", "words", "tones")]
    assert labels == ["ɛ, [1]", "ann", "phones", "", "n", "banana", "H*"]
    values = [float(first[name]) for name in ("min_f0", "f0_1", "median_f0", "mean_f0", "f0_2", "max_f0")]
    assert values == pytest.approx([110, 115, 119.5, 119.5, 125, 129], rel=0.01)
    assert 0.9 < float(first["confidence"]) <= 1
    assert (short["voiced_share"], short["median_f0"], short["max_f0"]) == ("1", "NA", "NA")
    assert (word["tier"], word["label"], silence["words"]) == ("words", "banana", "")


def test_point_tier_is_read_at_each_point(nccf):
    write_recording("a")
    high, low = measure_rows(nccf, tier="tones", context="phones")
    assert (high["start"], high["end"], high["next_label"], high["phones"]) == (0.4, 0.4, "L%", "ɛ, [1]")
    assert high["median_f0"] == pytest.approx(120, rel=0.01)
    assert np.isnan(low["median_f0"])


def test_erb_agrees_with_praat(nccf):
    write_recording("a")
    gmpitch.write_track(nccf.track("a.wav"), "a.Pitch")
    (row,) = measure_rows(nccf, tier="phones", match="a", unit="erb")
    expected = call(read_with_praat("a.Pitch"), "Get mean", 0.515, 0.895, "ERB")
    assert row["mean_f0"] == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(("unit", "expected"), [("semitones", [-12, 0, 12, 0]), ("z", [-1.225, 0, 1.225, np.nan])])
def test_relative_units_pool_each_speakers_recordings(nccf, unit, expected):
    for stem, f0 in {"c/ann/1": 100, "c/ann/2": 200, "c/ann/3": 400, "c/bob/1": 90}.items():
        write_recording(stem)
        write_steady_track(f"{stem}.PitchTier", f0)
    rows = measure_rows(nccf, "c", tier="words", unit=unit)
    np.testing.assert_allclose([[row["median_f0"], row["f0_1"]] for row in rows], np.transpose([expected] * 2))


def test_manifest_reference_is_used_and_reported(run_command):
    write_recording("a")
    write_steady_track("fixed.PitchTier", 250)
    Path("m.csv").write_text("audio,reference\na.wav,fixed.PitchTier\n")
    corrected, retracked = (run_command("measure", "m.csv", "--tier", "words", *flags) for flags in ([], ["--retrack"]))
    assert ",250," in corrected.out
    assert "corrected tracks for 1 of 1 recording (fixed.PitchTier); --retrack" in corrected.err
    assert ",250," not in retracked.out
    assert "corrected" not in retracked.err


def test_corrected_frames_are_certain_and_need_no_audio(nccf):
    write_recording("a")
    track = nccf.track("a.wav", confidence=True)
    gmpitch.write_track(gmpitch.Track(track.times, np.where(track.times > 0.51, 2, 1) * track.f0), "a.Pitch")
    unchanged, corrected = measure_rows(nccf, tier="phones", match="ɛ.*|a")
    assert unchanged["confidence"] == pytest.approx(track.confidence[30:50].mean(), abs=6e-4)
    assert unchanged["confidence"] < corrected["confidence"] == 1
    Path("a.wav").write_bytes(b"")
    (row,) = measure_rows(nccf, tier="phones", match="a")
    assert row["median_f0"] == corrected["median_f0"]
    assert np.isnan(row["confidence"])


def test_edited_track_takes_precedence_over_own_output(nccf):
    write_recording("c/a")
    write_steady_track("c/a.PitchTier", 250)
    gmpitch.decode_files(nccf, "c/a.wav", "c", format="pitch", jobs=1)
    assert measure_rows(nccf, "c", tier="words")[0]["median_f0"] == 250


def test_sibling_files_that_are_not_timed_tracks_are_ignored(nccf):
    write_recording("a")
    Path("a.csv").write_text("word,frequency\nbanana,3\n")
    write_steady_track("a.npy", 250)
    assert measure_rows(nccf, tier="words")[0]["median_f0"] == pytest.approx(140, rel=0.02)


@pytest.mark.parametrize(
    ("names", "selection", "speakers"),
    [
        (["left", "right"], ["left", "right"], ["left", "right"]),
        (["ann - phones", "bob - phones"], "phones", ["ann", "bob"]),
    ],
)
def test_each_channel_has_its_own_tier_and_correction(nccf, names, selection, speakers):
    write_recording("a", tiers={name: [(0.3, 0.9, "a")] for name in names})
    soundfile.write("a.wav", np.column_stack([generate_glide(110, 110), generate_glide(210, 210)]), RATE)
    rows = measure_rows(nccf, tier=selection, channel="each")
    assert [(row["speaker"], round(row["median_f0"])) for row in rows] == list(zip(speakers, [110, 210], strict=True))
    write_steady_track("a.2.Pitch", 250)
    assert [round(row["median_f0"]) for row in measure_rows(nccf, tier=selection, channel="each")] == [110, 250]


def test_two_talkers_are_matched_to_their_tiers():
    samples, rate, truth = gmpitch.example_voice(talkers=2)
    soundfile.write("a.wav", samples, rate)
    tiers = {"high": [(0.4, 0.95, "a"), (1.65, 2.2, "b")], "low": [(0.2, 0.6, "c"), (1.3, 1.8, "d")]}
    save_with_praat(create_textgrid(3, tiers), "a.TextGrid")
    rows = measure_rows(gmpitch.load("two-voices"), match="[ac]", points=1)
    assert [row["f0_1"] for row in rows] == pytest.approx([truth.at(0.675)[1], truth.at(0.4)[0]], rel=0.03)


@pytest.fixture
def similar_talkers():
    """Write a.wav, in which two nearly equal voices take turns, and a tier for each."""
    soundfile.write("a.wav", np.r_[generate_glide(120, 140), generate_glide(130, 150)], RATE)
    save_with_praat(create_textgrid(2.4, {"ann": [(1.3, 2.3, "b")], "bob": [(0.1, 1.1, "a")]}), "a.TextGrid")


def test_tiers_are_evidence_for_speaker_assignment(similar_talkers):
    rows = measure_rows(gmpitch.load("two-voices"))
    assert {row["speaker"]: row["median_f0"] for row in rows} == pytest.approx({"ann": 140, "bob": 130}, abs=3)


def test_corrected_track_is_found_by_the_name_of_its_tier(similar_talkers):
    times = np.arange(241) / 100
    gmpitch.write_track(gmpitch.Track(times, 250.0 * (times > 1.2)), "a.ann.Pitch")
    rows = measure_rows(gmpitch.load("two-voices"))
    assert {row["speaker"]: row["median_f0"] for row in rows} == pytest.approx({"ann": 250, "bob": 130}, abs=3)


def test_command_passes_the_voicing_bias_to_the_tracker(run_command):
    write_recording("a")
    result = run_command("measure", "a.wav", "--tier", "words", "--voicing-bias", -50)
    assert [row["voiced_share"] for row in csv.DictReader(io.StringIO(result.out))] == ["0"]


@pytest.mark.parametrize("output", ["c/a.wav", "c/a.csv"])
def test_output_never_replaces_a_recording_or_its_track(run_command, output):
    write_recording("c/a")
    write_steady_track("c/a.csv", 250)
    before = Path(output).read_bytes()
    assert run_command("measure", "c", "--tier", "words", "-o", output).status == 2
    assert Path(output).read_bytes() == before


def test_textgrid_of_a_longer_recording_fails_alone(nccf):
    write_recording("c/a")
    write_recording("c/b")
    save_with_praat(create_textgrid(9, {"words": [(8, 9, "late")]}), "c/b.TextGrid")
    table = gmpitch.measure(nccf, "c", tier="words")
    assert len(table.rows) == len(table.failures) == 1
    assert "an interval starts at 8 s, after the end of" in table.failures[0]
