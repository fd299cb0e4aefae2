"""`track_batch` on every core, beside a loop over `track`."""

from functools import partial

import numpy as np
from report import measure_best_seconds, print_table

import gmpitch
from gmpitch.formats.manifests import read_recordings
from gmpitch.runtime.parallel import count_available_cores

BATCH_SIZE = 32


def track_in_turn(model, waveforms, sample_rate):
    return [model.track(waveform, sample_rate) for waveform in waveforms]


def time_batches(manifest):
    recordings = [recording.read_samples() for recording in read_recordings(manifest)[:BATCH_SIZE]]
    utterances, sample_rate = [samples for samples, _ in recordings], recordings[0][1]
    batches = {
        "utterances": utterances,
        "10 s clips": [np.resize(utterance, 10 * sample_rate) for utterance in utterances],
    }
    rows = []
    for name in ("voice", "nccf"):
        model = gmpitch.load(name)
        for label, waveforms in batches.items():
            calls = {
                "loop": partial(track_in_turn, model, waveforms, sample_rate),
                "batch": partial(model.track_batch, waveforms, sample_rate),
            }
            seconds, duration = measure_best_seconds(calls, 4), sum(map(len, waveforms)) / sample_rate
            speeds = [duration / call_seconds for call_seconds in seconds.values()]
            rows.append([f"{name}, {len(waveforms)} {label}", *speeds, speeds[1] / speeds[0]])
    print_table(["Times real time", "track", f"track_batch, {count_available_cores()} cores", "ratio"], rows)


SECTIONS = {"batch": time_batches}
