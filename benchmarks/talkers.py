"""Figure 4 of Liu and Wang on any corpus: each system on every pair of some speakers, as tables and a plot.

    python benchmarks/talkers.py TRAIN.csv TEST.csv --interferers OTHERS.csv --speakers A B C D --out runs/talkers

Whatever is finished in --out is kept, and an interrupted training resumes, so the command can simply be run again.
"""

import argparse
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from pathlib import Path

import numpy as np
import soundfile
from conversation_sets import ENROLMENT_SECONDS
from peers import track_with_praat, track_with_rapt, track_with_swiftf0
from report import print_table
from speed_tracking import join_clips

import gmpitch
from gmpitch.formats.manifests import read_recordings
from gmpitch.formats.recipes import parse_setting
from gmpitch.pitch.metrics import score_two_talkers
from gmpitch.pitch.training.reference_labels import compute_consensus_track
from gmpitch.runtime.parallel import map_parallel
from gmpitch.training.clip_loading import group_by_speaker

ONE_TALKER_SYSTEMS = ("sd-dnn", "rsd-dnn")
ENROLLED_SYSTEM = "two-voices"  # It is not trained, but enrolled from ENROLMENT_SECONDS of each talker.
REFERENCE_KINDS = ("RAPT", "reliable")


def list_enrolments(system, pair):
    """Return the speakers of each model that must be trained for `system` and `pair`."""
    if system == ENROLLED_SYSTEM:
        return []
    return [(speaker,) for speaker in pair] if system in ONE_TALKER_SYSTEMS else [pair]


def take_first_minutes(recordings, minutes):
    seconds = np.cumsum([soundfile.info(recording.audio).duration for recording in recordings])
    return recordings[: np.searchsorted(seconds, 60 * minutes, "right")]


def read_enrolments(manifest, pair, rate):
    """Return the start of each speaker's training speech, at the sample `rate`."""
    groups = group_by_speaker(read_recordings(manifest), pair)
    clips = [[recording.read_samples() for recording in take_first_minutes(group, 1)] for group in groups]
    return [join_clips(own_clips, ENROLMENT_SECONDS, rate)[0] for own_clips in clips]


def train_model(arguments, job):
    """Train the model of `job`, a system and its speakers, unless it exists; and return its path."""
    system, speakers = job
    path = arguments.out / f"{system}-{'-'.join(speakers)}.safetensors"
    if not path.exists():
        groups = group_by_speaker(read_recordings(arguments.train), speakers)
        recordings = [recording for group in groups for recording in take_first_minutes(group, arguments.speech)]
        if system in ONE_TALKER_SYSTEMS:  # As in the paper, no test partner is among the interferers.
            interferers = read_recordings(arguments.interferers)
            recordings += [recording for recording in interferers if recording.speaker not in arguments.speakers]
        settings = {} if system == "gmm-fhmm" else dict(map(parse_setting, arguments.set))
        model = gmpitch.learn(system, recordings, speakers=speakers, settings=settings, checkpoint=f"{path}.checkpoint")
        model.save(path)
        print(f"trained {path}", flush=True)
    return path


def write_consensus_reference(recording, path):
    """Return `recording` with a reference, at `path`, of the frames where RAPT, Praat and SwiftF0 agree."""
    trackers = track_with_rapt, track_with_praat, track_with_swiftf0
    gmpitch.write_track(compute_consensus_track([track(*recording.read_samples()) for track in trackers]), path)
    return replace(recording, references=(path,))


def write_mixtures(arguments, pair):
    """Return the same mixtures of `pair` with each kind of reference."""
    mixtures = {}
    for kind in REFERENCE_KINDS:
        directory = arguments.out / "mixtures" / f"{'-'.join(pair)}-{kind}-{arguments.ratio:g}"
        if not (directory / "manifest.csv").exists():
            recordings = [
                replace(recording, references=())
                for recording in read_recordings(arguments.test)
                if recording.speaker in pair
            ]
            if kind == "reliable":
                paths = [directory / "agreed" / f"{index}.csv" for index in range(len(recordings))]
                recordings = list(map(write_consensus_reference, recordings, paths))
            gmpitch.mix(recordings, directory, pair, count=arguments.count, ratio=arguments.ratio)
        mixtures[kind] = read_recordings(directory / "manifest.csv")
    return mixtures


def score_mixtures(arguments, job):
    """Return every mixture's E_total, by kind of reference. `job` is a pair, its models' paths and its mixtures."""
    pair, paths, mixtures = job
    model, clips = gmpitch.load(*paths or [ENROLLED_SYSTEM]), [item.read_samples() for item in mixtures["RAPT"]]
    enrolments = None if paths else read_enrolments(arguments.train, pair, clips[0][1])
    tracks, errors = [model.track(*clip, enrol=enrolments) for clip in clips], {}
    for kind, recordings in mixtures.items():
        errors[kind] = []
        for track, recording in zip(tracks, recordings, strict=True):
            reference = recording.read_reference(track.times[-1])
            errors[kind].append(score_two_talkers([track.at(reference.times)], [reference.f0])["E_total"])
    return errors


def plot_errors(errors, pairs, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4), layout="constrained")
    for axes, kind in zip(figure.subplots(1, 2, sharey=True), REFERENCE_KINDS, strict=True):
        for index, (system, errors_by_pair) in enumerate(errors.items()):
            values = np.array([errors_by_pair[pair][kind] for pair in pairs])
            positions = np.arange(len(pairs)) + 0.13 * (index - (len(errors) - 1) / 2)
            axes.errorbar(positions, values.mean(axis=1), values.std(axis=1), fmt="o", capsize=3, label=system)
        axes.set_xticks(range(len(pairs)), ["\n".join(pair) for pair in pairs])
        axes.set(title=f"Against {kind} references", ylabel="E_total: mean and deviation over mixtures", ylim=0)
        axes.grid(axis="y", alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=100)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--interferers", required=True)
    parser.add_argument("--speakers", nargs="+", required=True)
    parser.add_argument("--systems", nargs="+", default=["spd-dnn", "sd-dnn", "rsd-dnn", "gmm-fhmm"])
    parser.add_argument("--set", action="append", default=[], help="for neural systems, such as train.neural.steps=9")
    parser.add_argument("--count", type=int, default=20, help="mixtures for each pair")
    parser.add_argument("--ratio", type=float, default=0.0, help="dB between the talkers in the test mixtures")
    parser.add_argument("--speech", type=float, default=np.inf, help="the most minutes to enrol each talker from")
    parser.add_argument("--jobs", type=int, default=1, help="trainings at once")
    parser.add_argument("--out", type=Path, required=True)
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    arguments.out.mkdir(parents=True, exist_ok=True)
    pairs = list(combinations(arguments.speakers, 2))
    cases = list(product(arguments.systems, pairs))

    def run_jobs(task, jobs):
        return dict(zip(jobs, map_parallel(partial(task, arguments), list(jobs), arguments.jobs), strict=True))

    mixtures = run_jobs(write_mixtures, pairs)
    trainings = dict.fromkeys((system, names) for system, pair in cases for names in list_enrolments(system, pair))
    paths = run_jobs(train_model, trainings)
    jobs = [
        (pair, [paths[system, names] for names in list_enrolments(system, pair)], mixtures[pair])
        for system, pair in cases
    ]
    errors = {system: {} for system in arguments.systems}
    for (system, pair), result in zip(
        cases, map_parallel(partial(score_mixtures, arguments), jobs, arguments.jobs), strict=True
    ):
        errors[system][pair] = result
    for kind in REFERENCE_KINDS:
        means = {system: [np.mean(errors[system][pair][kind]) for pair in pairs] for system in errors}
        rows = [[system, *values, np.mean(values)] for system, values in means.items()]
        print_table([f"E_total, {kind} references", *map(" + ".join, pairs), "mean"], rows)
    plot_errors(errors, pairs, arguments.out / "talkers.png")


if __name__ == "__main__":
    main()
