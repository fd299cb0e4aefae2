"""F1 within 50 cents on speech, singing and instruments: clean, in a scene, in a room, and all with a microphone."""

import pickle
from functools import partial

import numpy as np
from conditions import SCENE_CONDITIONS, SceneRenderer
from materials import SAMPLE_RATE, load_corpora, normalise_peak
from peers import track_with_praat, track_with_swiftf0
from report import print_table

from gmpitch.pitch.metrics import get_correct_frame_mask, score_one_talker
from gmpitch.pitch.track import Track

SWIFTF0_THRESHOLDS = np.arange(0.05, 1, 0.05)
CONFIDENCE_CENTRES = (0.6, 0.7, 0.8, 0.9)
CALIBRATION_BIN_COUNT = 20


def load_or_compute(cache_directory, name, compute):
    """The result of `compute()`, which is kept as `name` in `cache_directory` if there is one."""
    if cache_directory is None:
        return compute()
    path = cache_directory / f"{name}.pickle"
    if not path.exists():
        cache_directory.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


def render_cells(corpus_directory, data_directory, split):
    """Each corpus in each condition, by (corpus name, condition)."""
    renderer, cells = SceneRenderer(data_directory, split), {}
    for corpus_index, (name, corpus) in enumerate(load_corpora(corpus_directory, data_directory, split).items()):
        for condition_index, condition in enumerate(SCENE_CONDITIONS):
            rng = np.random.default_rng([corpus_index, condition_index])
            clips = corpus.clips if condition == "clean" else corpus.clips * corpus.repeat_count
            cells[name, condition] = corpus._replace(
                clips=[
                    clip._replace(samples=normalise_peak(renderer.render_clip(clip, condition, index, rng)))
                    for index, clip in enumerate(clips)
                ]
            )
    return cells


def track_cells(cells, track_samples):
    """For each cell, a track of each clip by `track_samples(samples, sample_rate, fmin, fmax)`."""
    return {
        key: [track_samples(clip.samples, SAMPLE_RATE, *corpus.frequency_range) for clip in corpus.clips]
        for key, corpus in cells.items()
    }


def track_with_model(model, samples, sample_rate, fmin, fmax):
    return model.track(samples, sample_rate, fmin=fmin, fmax=fmax, confidence=True)


def sample_at_references(corpus, tracks):
    """The tracks at the times of the corpus's references."""
    return [track.resample(clip.reference.times) for track, clip in zip(tracks, corpus.clips, strict=True)]


def score_cells(cells, tracks):
    """The F1 of each cell."""
    return {
        key: score_one_talker(
            [track.f0 for track in sample_at_references(corpus, tracks[key])],
            [clip.reference.f0 for clip in corpus.clips],
        )["F1"]
        for key, corpus in cells.items()
    }


def average_scores(cells, scores, kinds=None, conditions=SCENE_CONDITIONS):
    """The mean F1 over `kinds` (all by default) and `conditions`. A kind's corpora count equally."""
    kinds = kinds or dict.fromkeys(corpus.kind for corpus in cells.values())
    return np.mean(
        [
            np.mean([scores[key] for key, corpus in cells.items() if corpus.kind == kind and key[1] in conditions])
            for kind in kinds
        ]
    )


def apply_threshold(tracks, threshold):
    return {
        key: [Track(track.times, np.where(track.confidence >= threshold, track.f0, 0)) for track in cell_tracks]
        for key, cell_tracks in tracks.items()
    }


def score_peers(cells):
    """The scores of SwiftF0, at the one threshold that is best for these cells, and of Praat."""
    tracks = track_cells(cells, partial(track_with_swiftf0, threshold=0))
    scores = {threshold: score_cells(cells, apply_threshold(tracks, threshold)) for threshold in SWIFTF0_THRESHOLDS}
    best_threshold = max(scores, key=lambda threshold: average_scores(cells, scores[threshold]))
    return {
        f"SwiftF0 at {best_threshold:.2f}": scores[best_threshold],
        "Praat": score_cells(cells, track_cells(cells, track_with_praat)),
    }


def measure_calibration(cells, tracks, condition):
    """The percentage of correct frames around each of CONFIDENCE_CENTRES, and the expected calibration error."""
    confidences, outcomes = [], []
    for key in [key for key in cells if key[1] == condition]:
        for track, clip in zip(sample_at_references(cells[key], tracks[key]), cells[key].clips, strict=True):
            is_scored = ~np.isnan(clip.reference.f0)
            confidences.append(track.confidence[is_scored])
            outcomes.append(get_correct_frame_mask(track.f0, clip.reference.f0)[is_scored])
    confidence, is_correct = np.concatenate(confidences), np.concatenate(outcomes)
    bins = (confidence * CALIBRATION_BIN_COUNT).astype(int)
    calibration_error = abs(np.bincount(bins, confidence - is_correct)).sum() / len(bins)
    accuracies = [is_correct[abs(confidence - centre) <= 0.05].mean() for centre in CONFIDENCE_CENTRES]
    return [100 * value for value in (*accuracies, calibration_error)]


def report_scenes(models, arguments):
    load = partial(load_or_compute, arguments.cache and arguments.cache / arguments.split)
    cells = load("audio", partial(render_cells, arguments.corpus, arguments.data, arguments.split))
    tracks = {name: track_cells(cells, partial(track_with_model, model)) for name, model in models.items()}
    peer_scores = load("peers", partial(score_peers, cells))
    scores = {name: score_cells(cells, model_tracks) for name, model_tracks in tracks.items()} | peer_scores

    kinds = list(dict.fromkeys(corpus.kind for corpus in cells.values()))
    swiftf0_error = 100 - average_scores(cells, next(iter(peer_scores.values())))
    rows = []
    for name, cell_scores in scores.items():
        by_condition = [average_scores(cells, cell_scores, conditions=[condition]) for condition in SCENE_CONDITIONS]
        by_kind = [average_scores(cells, cell_scores, [kind]) for kind in kinds]
        mean = average_scores(cells, cell_scores)
        rows.append([name, *by_condition, *by_kind, mean, f"{(100 - mean) / swiftf0_error:.3f}"])
    print_table(["F1", *SCENE_CONDITIONS, *kinds, "mean", "errors / SwiftF0's"], rows)
    print_table(
        ["F1", *scores], [[" ".join(key), *(cell_scores[key] for cell_scores in scores.values())] for key in cells]
    )
    print_table(
        ["Percent correct at a confidence of", *map(str, CONFIDENCE_CENTRES), "calibration error"],
        [
            [f"{name}, {condition}", *measure_calibration(cells, tracks[name], condition)]
            for name in models
            for condition in SCENE_CONDITIONS
        ],
    )
