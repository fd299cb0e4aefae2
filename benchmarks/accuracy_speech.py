"""Speech with laryngograph references: clean, degraded, whispered, and as a quiet passage in a long recording."""

import numpy as np
from conditions import create_speech_degradations
from materials import SAMPLE_RATE, normalise_peak, read_clips
from peers import PEERS
from report import print_table
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter

from gmpitch.pitch.metrics import score_one_talker

WHISPER_ORDER, WHISPER_WINDOW_LENGTH = 18, 400
QUIET_GAIN = 10 ** (-30 / 20)
PASSAGE_CLIP_COUNT = 6


def read_speech(arguments):
    return read_clips(arguments.corpus / ("fda-test.csv" if arguments.split == "test" else "mocha-dev.csv"))


def collect_trackers(models, peer_names):
    """Functions from samples to a track, by name. The models keep their whole range, as they do by default."""
    trackers = {name: lambda samples, model=model: model.track(samples, SAMPLE_RATE) for name, model in models.items()}
    return trackers | {name: lambda samples, name=name: PEERS[name](samples, SAMPLE_RATE) for name in peer_names}


def score_clips(track_samples, signals, clips):
    estimates = [track_samples(signal).at(clip.reference.times) for signal, clip in zip(signals, clips, strict=True)]
    return score_one_talker(estimates, [clip.reference.f0 for clip in clips])


def report_clean_speech(models, arguments):
    clips = read_speech(arguments)
    signals = [normalise_peak(clip.samples) for clip in clips]
    trackers = collect_trackers(models, arguments.peers)
    scores = {name: score_clips(track_samples, signals, clips) for name, track_samples in trackers.items()}
    print_table(["Clean speech", "GPE", "VDE", "FFE", "F1"], [[name, *row.values()] for name, row in scores.items()])


def report_degraded_speech(models, arguments):
    clips, rng = read_speech(arguments), np.random.default_rng(0)
    conditions = {
        name: [normalise_peak(degrade(clip.samples, rng)) for clip in clips]
        for name, degrade in create_speech_degradations(arguments.data, arguments.split).items()
    }
    rows = [
        [name, *(score_clips(track_samples, signals, clips)["FFE"] for signals in conditions.values())]
        for name, track_samples in collect_trackers(models, arguments.peers).items()
    ]
    print_table(["FFE", *conditions], rows)


def synthesise_whisper(samples, rng):
    """White noise through each frame's linear-prediction filter."""
    window, whisper = np.hanning(WHISPER_WINDOW_LENGTH), np.zeros(len(samples))
    emphasised = lfilter([1, -0.95], 1, samples)
    for start in range(0, len(samples) - len(window), len(window) // 2):
        frame = emphasised[start : start + len(window)] * window
        correlations = np.correlate(frame, frame, "full")[len(frame) - 1 :][: WHISPER_ORDER + 1]
        correlations[0] = correlations[0] * 1.0001 + 1e-12
        predictor = solve_toeplitz(correlations[:-1], correlations[1:])
        grain = lfilter([1], np.append(1, -predictor), rng.standard_normal(2 * len(window)))[len(window) :]
        whisper[start : start + len(window)] += grain / grain.std() * frame.std() * np.sqrt(window)
    return whisper


def report_whisper(models, arguments):
    rng = np.random.default_rng(0)
    signals = [normalise_peak(synthesise_whisper(clip.samples, rng)) for clip in read_speech(arguments)[::2]]
    rows = [
        [name, 100 * np.concatenate([track_samples(signal).voiced for signal in signals]).mean()]
        for name, track_samples in collect_trackers(models, arguments.peers).items()
    ]
    print_table(["Noise-excited speech", "percent of frames voiced"], rows)


def report_quiet_passage(models, arguments):
    """Each passage is scored alone, and 30 dB down between the passage before it and the one after."""
    clips = read_speech(arguments)
    passages = [clips[start : start + PASSAGE_CLIP_COUNT] for start in range(0, len(clips), PASSAGE_CLIP_COUNT)]
    signals = [normalise_peak(np.concatenate([clip.samples for clip in passage])) for passage in passages]
    rows = []
    for name, model in models.items():
        alone, quiet, references = [], [], []
        for index in range(1, len(passages) - 1, 2):
            before, signal, after = signals[index - 1 : index + 2]
            before = before[len(before) % (SAMPLE_RATE // 10) :]  # so that both tracks have the same frames
            starts = np.cumsum([0, *(len(clip.samples) / SAMPLE_RATE for clip in passages[index])])
            times = np.concatenate(
                [clip.reference.times + start for clip, start in zip(passages[index], starts[:-1], strict=True)]
            )
            recording = np.concatenate([before, signal * QUIET_GAIN, after])
            alone.append(model.track(signal, SAMPLE_RATE).at(times))
            quiet.append(model.track(recording, SAMPLE_RATE).at(times + len(before) / SAMPLE_RATE))
            references += [clip.reference.f0 for clip in passages[index]]
        pairs = ((alone, references), (quiet, references), (quiet, alone))
        rows.append([name, *(score_one_talker(*pair)["FFE"] for pair in pairs)])
    print_table(["Quiet passage", "FFE alone", "FFE 30 dB down", "percent of frames that differ"], rows)
