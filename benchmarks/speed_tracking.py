"""Pitch tracking through the Python calls, from samples to track."""

from functools import partial

import numpy as np
import soxr
from peers import track_with_praat, track_with_swiftf0
from report import measure_best_seconds, measure_peak_megabytes, print_table

import gmpitch
from gmpitch.formats.manifests import read_recordings
from gmpitch.pitch.metrics import score_one_talker
from gmpitch.pitch.track import concatenate_tracks

MODELS = ("nccf", "voice", "two-voices")
LIVE_MODELS = ("nccf", "voice", "voice-live")


def map_clips(function, clips, **options):
    return [function(*clip, **options) for clip in clips]


def join_clips(clips, seconds, rate):
    """Return `clips` end to end at the sample `rate`, repeated or cut to `seconds`."""
    whole = soxr.resample(np.concatenate([samples for samples, _ in clips]), clips[0][1], rate)
    return np.resize(whole, seconds * rate), rate


def read_clips(manifest):
    return [recording.read_samples() for recording in read_recordings(manifest)[::4]]


def time_models(manifest):
    """RAPT is called bare, on samples that already have its scale."""
    import pysptk

    short = read_clips(manifest)
    inputs = {
        f"utterances, {short[0][1] / 1000:g} kHz": short,
        "2 minutes, 16 kHz": [join_clips(short, 120, 16000)],
        "1 minute, 44.1 kHz": [join_clips(short, 60, 44100)],
    }
    loaded, rows = {name: gmpitch.load(name) for name in MODELS}, []
    for label, clips in inputs.items():
        scaled = [(samples[: len(samples) // 2 * 2] * 32767, rate, rate // 100) for samples, rate in clips]
        calls = {name: partial(map_clips, model.track, clips) for name, model in loaded.items()}
        calls["voice, with confidence"] = partial(map_clips, loaded["voice"].track, clips, confidence=True)
        calls["RAPT"] = partial(map_clips, pysptk.rapt, scaled, min=50, max=500)
        calls |= {
            "Praat": partial(map_clips, track_with_praat, clips),
            "SwiftF0": partial(map_clips, track_with_swiftf0, clips),
        }
        seconds, duration = measure_best_seconds(calls, 7), sum(len(samples) / rate for samples, rate in clips)
        speeds = [duration / call_seconds for call_seconds in seconds.values()]
        ratios = seconds["RAPT"] / seconds["nccf"], seconds["SwiftF0"] / seconds["voice"]
        rows.append([label, *speeds, *ratios, measure_peak_megabytes(calls["voice"])])
    print_table(["Times real time", *calls, "nccf / RAPT", "voice / SwiftF0", "voice, peak MB"], rows)


def _compute_ffe(tracks, references):
    estimates = [track.at(reference.times) for track, reference in zip(tracks, references, strict=True)]
    return score_one_talker(estimates, [reference.f0 for reference in references])["FFE"]


def _track_live(model, samples, rate):
    live, step = model.live(rate), rate // 50
    return concatenate_tracks(
        [*(live.push(samples[start : start + step]) for start in range(0, len(samples), step)), live.finish()]
    )


def time_live_and_pruned(manifest):
    recordings = read_recordings(manifest)[::4]
    clips = [recording.read_samples() for recording in recordings]
    references = [
        recording.read_reference(len(samples) / rate)
        for recording, (samples, rate) in zip(recordings, clips, strict=True)
    ]
    duration, rows = sum(len(samples) / rate for samples, rate in clips[::3]), []
    for name in LIVE_MODELS:
        model = gmpitch.load(name)
        trackers = {
            "whole": model.track,
            f"live, 20 ms at a time, {1000 * model.live(16000).delay:.0f} ms of delay": partial(_track_live, model),
            "beam 4": partial(model.track, beam=4),
            "top 5": partial(model.track, top_k=5),
        }
        seconds = measure_best_seconds(
            {mode: partial(map_clips, track, clips[::3]) for mode, track in trackers.items()}, 3
        )
        rows += [
            [name, mode, duration / seconds[mode], _compute_ffe(map_clips(trackers[mode], clips), references)]
            for mode in trackers
        ]
    print_table(["Model", "Decoding", "Times real time", "FFE"], rows)


def time_live_stream(manifest):
    """One minute at 16 kHz, so that starting and finishing hardly count."""
    clip = join_clips(read_clips(manifest), 60, 16000)
    calls = {name: partial(_track_live, gmpitch.load(name), *clip) for name in LIVE_MODELS}
    speeds = [60 / seconds for seconds in measure_best_seconds(calls, 5).values()]
    print_table(["Times real time", *calls], [["live, 20 ms at a time", *speeds]])


SECTIONS = {"models": time_models, "live": time_live_and_pruned, "live-stream": time_live_stream}
