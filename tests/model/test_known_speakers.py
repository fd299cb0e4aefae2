"""`enrol` and `turns`, in Python and in the command, with the shipped two-talker model."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from signals import compute_frame_error_rate, generate_speech

import gmpitch
from gmpitch.formats.turns import read_turns

RATE = 16000
VOICES = {"ann": {"centre": 220, "tract": 1.15}, "bob": {"centre": 105}}
TURNS = "SPEAKER talk 1 0 2 <NA> <NA> Ann <NA> <NA>\nSPEAKER talk 1 2 2 <NA> <NA> Bob <NA> <NA>\n"


@pytest.fixture(scope="module")
def model():
    return gmpitch.load("two-voices")


@pytest.fixture(scope="module")
def enrolments():
    return [generate_speech(10 + index, seconds=4, **voice)[0] for index, voice in enumerate(VOICES.values())]


@pytest.fixture(scope="module")
def conversation():
    """Ann, who has the higher voice, then Bob, then both: the samples, and the pitches in that order."""
    samples, f0 = zip(
        *(generate_speech(index, seconds=6, **voice) for index, voice in enumerate(VOICES.values())), strict=True
    )
    gates = np.repeat([[1, 0], [0, 1], [1, 1]], 200, axis=0)
    return (np.array(samples).T * np.repeat(gates, 160, axis=0)).sum(axis=1), np.array(f0).T[:-1] * gates


@pytest.fixture
def files(conversation, enrolments):
    for name, samples in zip(["talk", *VOICES], [conversation[0], *enrolments], strict=True):
        soundfile.write(f"{name}.wav", samples, RATE)
    Path("talk.rttm").write_text(TURNS)


def compute_error_rate(f0, truth):
    return max(map(compute_frame_error_rate, f0[: len(truth)].T, truth.T))


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_columns_follow_the_order_of_enrolment(model, conversation, enrolments, order):
    track = model.track(conversation[0], RATE, enrol=[enrolments[index] for index in order])
    assert compute_error_rate(track.f0, conversation[1][:, order]) < 0.05


def test_enrolled_talker_alone_keeps_the_second_column(model, conversation, enrolments):
    f0 = model.track(conversation[0][2 * RATE : 4 * RATE], RATE, enrol=enrolments).f0
    assert compute_error_rate(f0, conversation[1][200:400]) < 0.05


def test_enrolled_model_decodes_live_within_its_delay(model, conversation, enrolments):
    samples, truth = conversation
    live, pieces = model.live(RATE, enrol=enrolments, confidence=True), []
    for stop in range(1000, len(samples) + 1, 1000):
        pieces.append(live.push(samples[stop - 1000 : stop]))
        assert sum(map(len, pieces)) / 100 >= stop / RATE - live.delay
    pieces.append(live.finish())
    assert live.delay < 2
    assert compute_error_rate(np.concatenate([piece.f0 for piece in pieces]), truth) < 0.05
    assert np.concatenate([piece.confidence for piece in pieces]).mean() > 0.8


def test_confidence_falls_where_the_talker_is_uncertain(model, conversation, enrolments):
    samples = conversation[0][: 2 * RATE]
    same_talker = [enrolments[0], 0.5 * enrolments[0] + 1e-6]
    confidences = []
    for enrol in (enrolments, same_talker):
        live = model.live(RATE, enrol=enrol, confidence=True)
        pieces = [live.push(samples), live.finish()]
        confidences.append(np.concatenate([piece.confidence[piece.voiced] for piece in pieces]).mean())
    assert confidences[0] > confidences[1] + 0.05


def test_columns_follow_the_first_appearance_in_the_turns(model, conversation, files):
    track = model.track("talk.wav", turns="talk.rttm")
    assert track.speakers == ("Ann", "Bob")
    assert compute_error_rate(track.f0, conversation[1]) < 0.05
    assert compute_error_rate(model.track("talk.wav").f0, conversation[1][:, ::-1]) < 0.05


def test_rows_of_turns_equal_their_file(model, files):
    track = model.track("talk.wav", turns=[(0, 2, "Ann"), (2, 4, "Bob")])
    assert track.speakers == ("Ann", "Bob")
    assert np.array_equal(track.f0, model.track("talk.wav", turns="talk.rttm").f0)
    with pytest.raises(gmpitch.Error, match=r"expected a path, or rows of \(start, end, speaker\)"):
        model.track("talk.wav", turns=[("Ann", 0, 2)])


def test_command_writes_turns_and_a_pitch_tier_for_each_talker(run_command, files):
    decode = ("decode", "talk.wav", "-m", "two-voices")
    assert run_command(*decode, "--enrol", "ann.wav", "--enrol", "bob.wav", "-o", "out.rttm").status == 0
    assert Path("out.rttm").read_text().startswith("SPEAKER talk 1 0.")
    assert [turn.speaker for turn in read_turns("out.rttm")] == ["ann", "bob", "ann"]
    assert run_command(*decode, "--turns", "talk.rttm", "--format", "pitchtier", "-o", "out/").status == 0
    f0 = gmpitch.read_track("out/talk.Bob.PitchTier").f0
    assert np.median(f0[f0 > 0]) == pytest.approx(105, rel=0.15)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--enrol ann.wav", "expected two recordings"),
        ("--enrol ann.wav --enrol ann.wav", "are the same"),
        ("--enrol ann.wav --enrol silence.wav", "silence.wav: found 0.0 s of voice"),
        ("--enrol ann.wav --enrol bob.wav --turns talk.rttm", "give only one"),
        ("--enrol ann.wav --enrol bob.wav -o bob.wav --format csv", "bob.wav"),
        ("--turns talk.rttm -o talk.rttm", "talk.rttm"),
        ("--turns three.rttm", "3 speakers (Ann, Bob, Cy)"),
        ("--turns late.rttm", "none of the turns"),
        ("--turns talk.rttm ann.wav -o out/", "turns of one recording"),
    ],
)
def test_invalid_options_are_refused(run_command, files, arguments, message):
    soundfile.write("silence.wav", np.zeros(RATE), RATE)
    Path("three.rttm").write_text(TURNS + "SPEAKER talk 1 5 1 <NA> <NA> Cy <NA> <NA>")
    Path("late.rttm").write_text("SPEAKER talk 1 500 1 <NA> <NA> Cy <NA> <NA>")
    result = run_command("decode", "talk.wav", "-m", "two-voices", *arguments.split())
    assert result.status != 0
    assert message in " ".join(result.err.split())
    assert Path("talk.rttm").read_text() == TURNS


def test_models_that_cannot_use_the_options_refuse_them(model, nccf, enrolments):
    with pytest.raises(gmpitch.Error, match="such as two-voices"):
        nccf.track(enrolments[0], RATE, enrol=enrolments)
    with pytest.raises(gmpitch.Error, match=r"whole recording.*enrol="):
        model.live(RATE)
