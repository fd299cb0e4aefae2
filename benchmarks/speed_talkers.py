"""`two-voices` on a conversation: its speed in each mode, and its memory on 100 minutes."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from conversation_sets import RATE, alternate_turns, concatenate_speech, load_utterances
from report import measure_best_seconds, print_table
from speed_commands import measure_command

import gmpitch

LONG_MINUTES = 100


def create_conversation(manifest):
    """Return a minute of the manifest's first two speakers in turns, and 10 s of each."""
    speakers = list(load_utterances(Path(manifest)).values())[:2]
    talkers = alternate_turns(*speakers, np.random.default_rng(0))[0]
    enrolments = [concatenate_speech(utterances).samples[-10 * RATE :] for utterances in speakers]
    return 0.05 * np.resize(talkers.sum(axis=0), 60 * RATE), enrolments


def track_live(model, samples, enrolments):
    live = model.live(RATE, enrol=enrolments)
    return [live.push(block) for block in samples.reshape(-1, RATE // 50)], live.finish()


def time_modes(manifest):
    """Enrolled times include reading the enrolments."""
    model, (samples, enrolments) = gmpitch.load("two-voices"), create_conversation(manifest)
    calls = {
        "whole": partial(model.track, samples, RATE),
        "with confidence": partial(model.track, samples, RATE, confidence=True),
        "enrolled": partial(model.track, samples, RATE, enrol=enrolments),
        "enrolled, live in 20 ms blocks": partial(track_live, model, samples, enrolments),
    }
    speeds = [len(samples) / RATE / seconds for seconds in measure_best_seconds(calls, 10).values()]
    print_table(["Times real time", *calls], [["two-voices", *speeds]])


def measure_long_recording(manifest):
    """The command runs in its own process, so that its peak resident memory is its own."""
    samples = create_conversation(manifest)[0]
    with tempfile.TemporaryDirectory() as directory:
        with soundfile.SoundFile(path := Path(directory, "long.wav"), "w", RATE, 1) as file:
            for _ in range(LONG_MINUTES):
                file.write(samples)
        seconds, megabytes = measure_command("decode", path, "-m", "two-voices", "-o", path.with_suffix(".csv"))
    rows = [[LONG_MINUTES, 60 * LONG_MINUTES / seconds, megabytes]]
    print_table(["Minutes", "times real time", "peak resident MB"], rows)


SECTIONS = {"two-talkers": time_modes, "two-talkers-long": measure_long_recording}
