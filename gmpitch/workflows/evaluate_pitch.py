"""Pitch errors of trackers against references."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gmpitch.errors import Error
from gmpitch.formats.files import PathLike, register_inputs
from gmpitch.formats.manifests import Recording, read_recordings
from gmpitch.model.model import Model
from gmpitch.pitch.metrics import score_tracks
from gmpitch.pitch.training.reference_labels import track_with_rapt
from gmpitch.progress import NO_PROGRESS, Progress
from gmpitch.runtime.parallel import map_parallel
from gmpitch.workflows.model_names import ResultRow, name_models
from gmpitch.workflows.reference_check import is_copy_of_estimate
from gmpitch.workflows.tracking_task import TrackingTask


class _Comparison(NamedTuple):
    """A recording's reference F0, and each tracker's F0 at the reference's times."""

    reference: np.ndarray
    estimates: dict[str, np.ndarray]


@dataclass(frozen=True)
class _ComparisonTask:
    """Runs every tracker on one recording. None stands for RAPT."""

    trackers: Mapping[str, TrackingTask | None]

    def __call__(self, recording: Recording) -> _Comparison:
        samples, sample_rate = recording.read_samples()
        reference = recording.read_reference(len(samples) / sample_rate)
        estimates = {}
        for name, task in self.trackers.items():
            track = task(recording) if task else track_with_rapt(samples, sample_rate, recording.fmin, recording.fmax)
            if track.columns.shape[1] != reference.columns.shape[1]:
                raise Error(
                    f"{recording.audio}: {name} tracks {track.columns.shape[1]} talkers, "
                    f"and the reference has {reference.columns.shape[1]}"
                )
            estimates[name] = track.at(reference.times)
            if task and is_copy_of_estimate(recording.references, reference, estimates[name]):
                raise Error(
                    f"{recording.references[0]}: this reference is the model's own output ({name}), so it would show "
                    "no errors; use references from another source"
                )
        return _Comparison(reference.f0, estimates)


def evaluate(
    models: Model | Sequence[Model] | Mapping[str, Model],
    data: PathLike | Sequence[Recording],
    *,
    rapt: bool = False,
    reference_hop: float | None = None,
    reference_offset: float = 0.0,
    jobs: int | None = 1,
    progress: Progress = NO_PROGRESS,
    **options: Any,
) -> list[ResultRow]:
    """Score trackers against references. On mixtures, two models that each enrol one talker are scored as one.

    Args:
        models: One tracker, several, or a mapping from names to trackers.
        data: A manifest, or a directory with a reference beside each recording.
        rapt: Whether to score RAPT too.
        reference_hop: The seconds between frames, for references without times and without a manifest's `hop`.
        reference_offset: The time of their first frame, in seconds.
        jobs: The number of processes; None for one on each core.
        progress: Receives the progress.
        **options: The options of `Model.track`.

    Returns:
        For each model, a row for each speaker and one for all, with errors in percent. One talker gets GPE, VDE, FFE
        and F1; two talkers get E_total and its parts.

    Raises:
        Error: If a recording or a reference cannot be read, or a reference is a model's own output.
    """
    recordings = [
        replace(recording, hop=reference_hop, offset=reference_offset)
        if reference_hop and not recording.hop
        else recording
        for recording in read_recordings(data)
    ]
    register_inputs(path for recording in recordings for path in recording.references)
    named_models = name_models(models)
    if len(recordings[0].references) == 2:
        named_models = _combine_enrolled_pair(named_models)
    trackers: dict[str, TrackingTask | None] = {
        name: TrackingTask(model, options) for name, model in named_models.items()
    }
    if rapt:
        trackers["RAPT"] = None
    results = map_parallel(_ComparisonTask(trackers), recordings, jobs)
    groups = _group_comparisons(recordings, list(progress.iterate("Tracking", results, len(recordings))))
    return [_score_group(name, speaker, comparisons) for name in trackers for speaker, comparisons in groups]


def _combine_enrolled_pair(models: dict[str, Model]) -> dict[str, Model]:
    """Return one two-talker model if `models` are two that each enrol one talker; otherwise `models`."""
    if len(models) != 2 or any(len(model.speakers) != 1 for model in models.values()):
        return models
    return {" + ".join(models): Model([data for model in models.values() for data in model.model_data])}


def _group_comparisons(
    recordings: Sequence[Recording], comparisons: list[_Comparison]
) -> list[tuple[str, list[_Comparison]]]:
    """Return each speaker's comparisons, if there are several speakers, and then all of them."""
    by_speaker: dict[str, list[_Comparison]] = {}
    for recording, comparison in zip(recordings, comparisons, strict=True):
        if recording.speaker:
            by_speaker.setdefault(recording.speaker, []).append(comparison)
    speakers = sorted(by_speaker) if len(by_speaker) > 1 else []
    return [*((speaker, by_speaker[speaker]) for speaker in speakers), ("all", comparisons)]


def _score_group(name: str, speaker: str, comparisons: Sequence[_Comparison]) -> ResultRow:
    estimates = [comparison.estimates[name] for comparison in comparisons]
    references = [comparison.reference for comparison in comparisons]
    return {"model": name, "speaker": speaker, "files": len(comparisons), **score_tracks(estimates, references)}
