"""Recordings as training data: their selection by speaker, and their split into training and dev clips."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from gmpitch.errors import Error, UsageError, prefix_errors
from gmpitch.formats.manifests import Recording, read_recordings
from gmpitch.inference.evidence import Evidence, concatenate_evidence
from gmpitch.learning.batches import Example, ExampleSource
from gmpitch.model.model import Model
from gmpitch.network.cpds.matched import Matched
from gmpitch.network.cpds.neural import Neural
from gmpitch.pitch.tracker import Tracker
from gmpitch.pitch.training.clips import Clip
from gmpitch.pitch.training.examples import build_evidence, build_example, build_labelled_evidence
from gmpitch.pitch.training.options import PitchTrainingOptions
from gmpitch.pitch.training.sampler import ExampleSampler
from gmpitch.pitch.training.validation import ValidationSet
from gmpitch.progress import Progress
from gmpitch.training.clip_loading import AugmentationPaths, group_by_speaker, load_augmentation_sources, load_clips
from gmpitch.training.dataset import Validator, get_data_name, split_held_out
from gmpitch.training.labellers import Labeller

T = TypeVar("T")

_MAX_CLIP_SECONDS = 20  # Longer recordings are divided, so that even a single one yields training and dev clips.
_MIN_VOICED_SECONDS = 0.1


class _Split(NamedTuple, Generic[T]):
    """The recordings or clips of the first talker, and those that a second talker is drawn from."""

    targets: list[T]
    partners: list[T]


class AudioDataset:
    """Recordings, labelled from their references or by the recipe's labeller.

    Args:
        model: The model to fit, which has audio features.
        data: The training recordings, as `read_recordings` takes them.
        dev: The dev recordings, or None to hold out a part of `data`.
        speakers: The talkers to enrol, or to learn from alone.
        augmentation_paths: The recordings that the recipe's effects draw from.
        seed: The seed of the held-out split and of EM's examples.
        progress: Receives progress reports.
        adapting: Whether a fitted model is being adapted. If no recording has a reference, EM then hides the pitch,
            and the `matched` CPDs of `model` are set to keep their values.
    """

    needs_second_fit = False

    def __init__(
        self,
        model: Model,
        data: Any,
        dev: Any,
        speakers: Sequence[str],
        augmentation_paths: AugmentationPaths,
        seed: int,
        progress: Progress,
        *,
        adapting: bool,
    ) -> None:
        options, tracker = model.components.training, _get_tracker(model)
        assert isinstance(options, PitchTrainingOptions)
        self.name = get_data_name(data)
        self._options, self._progress, self._rng = options, progress, np.random.default_rng(seed)

        recordings = _select_recordings(data, speakers, options, default_partners=[])
        dev_recordings = None if dev is None else _select_recordings(dev, speakers, options, recordings.partners)
        self._is_pitch_hidden = adapting and not any(recording.is_labelled for recording in recordings.targets)
        if self._is_pitch_hidden:
            _fix_matched_parameters(tracker)
        clips, dev_clips = self._load_splits(tracker, recordings, dev_recordings, speakers)

        sources = load_augmentation_sources(augmentation_paths, tracker.audio.rate, progress)
        self.sampler, dev_sampler = (
            ExampleSampler(options, *split, replace(sources, clips=[*split.targets, *split.partners]))
            for split in (clips, dev_clips)
        )
        self.dev_examples: list[Clip] = []
        if not self._is_pitch_hidden:
            self.dev_examples = list(dev_sampler.iterate_examples(np.random.default_rng(0), options.dev_examples))
        clip_summaries = [(len(clip.samples), np.nansum(clip.f0), clip.kind) for clip in self.sampler.sources.clips]
        source_counts = [len(items) for items in (sources.noises, sources.ambience, sources.music, sources.rooms)]
        self.fingerprint = str((clip_summaries, source_counts))

    def build_evidence(self, model: Model, *, include_separately_trained: bool) -> Evidence:
        """Return evidence for EM. It never needs the separately trained CPDs, since the pitch is labelled for those."""
        tracker = _get_tracker(model)
        if self._is_pitch_hidden:
            clips = self._progress.iterate("Features", self.sampler.clips)
            return concatenate_evidence([build_evidence(tracker, clip, tracker.observed_variables) for clip in clips])
        names = [name for name, cpd in tracker.feature_cpds.items() if not cpd.trained_separately]
        clips = self._progress.iterate("Features", self.sampler.iterate_examples(self._rng, self._options.examples))
        return concatenate_evidence([build_labelled_evidence(tracker, clip, names) for clip in clips])

    def build_examples(self, model: Model, cpd: Neural) -> tuple[ExampleSource, list[Example]]:
        """Return a source of freshly augmented training examples for `cpd`, and its fixed dev examples."""
        tracker = _get_tracker(model)
        dev_examples = [build_example(tracker, cpd, clip) for clip in self.dev_examples]
        return lambda rng: build_example(tracker, cpd, self.sampler.draw_example(rng)), dev_examples

    def create_validator(self, model: Model) -> Validator | None:
        """Compute the dev examples' features under the fitted `model`. Return None if the pitch is hidden."""
        if self._is_pitch_hidden:
            return None
        clips = self._progress.iterate("Dev features", self.dev_examples)
        objective: dict[str, float] = dict(self._options.objective.items())
        return _AudioValidator(ValidationSet(model.tracker, clips, objective))

    def _load_splits(
        self,
        tracker: Tracker,
        recordings: _Split[Recording],
        dev_recordings: _Split[Recording] | None,
        speakers: Sequence[str],
    ) -> tuple[_Split[Clip], _Split[Clip]]:
        """Return the training and the dev clips. A recording that is listed several times is read once."""
        groups = [*recordings, *(dev_recordings or ())]
        unique_recordings = list(dict.fromkeys(recording for group in groups for recording in group))
        clips_by_recording = self._load_recordings(tracker, unique_recordings)
        targets, partners, *dev_groups = (
            [clip for recording in group for clip in clips_by_recording[recording]] for group in groups
        )
        clips = _Split(targets, partners)
        if self._is_pitch_hidden:
            return clips, clips
        for speaker, group in zip(speakers if self._options.enrol else ["the data"], clips, strict=False):
            self._check_voiced_duration(speaker, group)
        if dev_groups:
            return clips, _Split(*dev_groups)
        targets, dev_targets = split_held_out(targets, self._options, self._rng)
        if recordings.partners == recordings.targets:
            return _Split(targets, targets), _Split(dev_targets, dev_targets)
        partners, dev_partners = split_held_out(partners, self._options, self._rng)
        return _Split(targets, partners), _Split(dev_targets, dev_partners)

    def _load_recordings(self, tracker: Tracker, recordings: Sequence[Recording]) -> dict[Recording, list[Clip]]:
        options, talker_count = self._options, len(tracker.grids)
        labeller = None if self._is_pitch_hidden else Labeller(options.labels, options.label_confidence)
        clips = dict(zip(recordings, load_clips(recordings, tracker.audio, labeller, self._progress), strict=True))
        for recording, clip in clips.items():
            if clip.f0.shape[1] < talker_count and not options.mix:
                raise Error(
                    f"{recording.audio}: the recipe tracks {talker_count} talkers and mixes none; "
                    "expected a reference for each"
                )
        return {recording: _divide_clip(clip) for recording, clip in clips.items()}

    def _check_voiced_duration(self, speaker: str, clips: Sequence[Clip]) -> None:
        voiced_seconds = sum((clip.f0 > 0).any(axis=1).sum() * clip.hop_length / clip.rate for clip in clips)
        required_seconds = max(self._options.least_seconds, _MIN_VOICED_SECONDS)
        if voiced_seconds < required_seconds:
            raise Error(
                f"{self.name}: too little speech: {speaker} has {voiced_seconds:.3g} s of voice, "
                f"and {required_seconds:g} s are needed"
            )


class _AudioValidator:
    """Adapts a `ValidationSet`, which scores trackers, to the `Validator` interface, which scores models."""

    def __init__(self, validation_set: ValidationSet) -> None:
        self._validation_set = validation_set

    def compute_error(self, model: Model) -> float:
        return self._validation_set.compute_error(model.tracker)

    def fit_calibration(self, model: Model) -> dict[str, Any]:
        return self._validation_set.fit_calibration(model.tracker)


def _get_tracker(model: Model) -> Tracker:
    """Return the tracker of a model that may not be fitted yet, which `Model.tracker` refuses."""
    assert model.components.tracker is not None
    return model.components.tracker


def _fix_matched_parameters(tracker: Tracker) -> None:
    """Without labels, EM would shrink the unvoiced state's variance to fit silence, and call the rest voiced."""
    for cpd in tracker.feature_cpds.values():
        if isinstance(cpd, Matched) and not cpd.missing_parameters:
            cpd.options = cpd.options.model_copy(update={"fixed": cpd.parameter_names})


def _select_recordings(
    data: Any, speakers: Sequence[str], options: PitchTrainingOptions, default_partners: list[Recording]
) -> _Split[Recording]:
    """Read the list `data`, and select by `speakers`. `default_partners` serve if it has no other speaker to mix in."""
    recordings = read_recordings(data)
    if not speakers and any(len(recording.references) == 2 for recording in recordings):
        return _Split(recordings, [])  # They are mixtures already.
    with prefix_errors(get_data_name(data)):
        if len(set(speakers)) < len(speakers) or options.enrol not in (0, len(speakers)):
            names = (
                ", ".join(dict.fromkeys(recording.speaker for recording in recordings if recording.speaker))[:200]
                or "none named"
            )
            raise UsageError(f"this recipe enrols {options.enrol}; give `speakers=` for each, once (speakers: {names})")
        groups = group_by_speaker(recordings, speakers)
        if options.enrol == 2:
            return _Split(*groups)
        targets = [recording for group in groups for recording in group] or recordings
        if not options.mix:
            return _Split(targets, [])
        if not options.enrol:
            return _Split(targets, targets)
        partners = [recording for recording in recordings if recording.speaker != targets[0].speaker]
        partners = partners or default_partners
        if not partners:
            raise Error(f"there is no speaker besides {speakers[0]!r} to mix in as the interferer")
        return _Split(targets, partners)


def _divide_clip(clip: Clip) -> list[Clip]:
    """Return `clip` in equal parts of at most `_MAX_CLIP_SECONDS`, none of them empty."""
    part_count = math.ceil(len(clip.f0) / clip.count_frames(_MAX_CLIP_SECONDS))
    frame_count = math.ceil(len(clip.f0) / part_count)
    parts = [clip.slice_frames(start, frame_count) for start in range(0, len(clip.f0), frame_count)]
    return [part for part in parts if len(part.samples)]
