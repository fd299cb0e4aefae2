"""Recordings loaded at a model's sample rate: labelled clips, and the sources of augmentation."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from gmpitch.audio.framing import resample_signal
from gmpitch.audio.options import AudioOptions
from gmpitch.errors import Error, format_unknown_name
from gmpitch.formats.files import PathLike, register_inputs
from gmpitch.formats.manifests import Recording, normalise_speaker_name, read_recordings
from gmpitch.pitch.training.clips import SPEECH_KIND, Clip
from gmpitch.pitch.training.rooms import ImpulseResponse, align_impulse_response
from gmpitch.pitch.training.sources import AugmentationSources
from gmpitch.progress import Progress
from gmpitch.runtime.parallel import ErrorCapturingTask, map_parallel
from gmpitch.training.labellers import Labeller, compute_labels

T = TypeVar("T")

_MIN_PARALLEL_RECORDINGS = 200  # Fewer are read in less time than worker processes take to start.


class AugmentationPaths(NamedTuple):
    """The manifests or directories of the recordings that effects draw from, as `learn` names them."""

    noise: PathLike | None = None
    ambience: PathLike | None = None
    music: PathLike | None = None
    rooms: PathLike | None = None


def load_clip(recording: Recording, audio: AudioOptions, labeller: Labeller | None) -> Clip:
    """Read a recording at the rate and hop of `audio`. Without a `labeller`, every frame is unlabelled."""
    samples, sample_rate = recording.read_samples()
    resampled = resample_signal(samples, sample_rate, audio.rate)
    times = np.arange(len(resampled) // audio.hop_length + 1) * audio.hop
    f0 = np.full((len(times), 1), np.nan)
    if labeller:
        f0 = compute_labels(recording, samples, sample_rate, labeller).resample(times, outside=np.nan).columns
    return Clip(resampled, audio.rate, audio.hop_length, f0, recording.speaker, kind=recording.kind or SPEECH_KIND)


def load_clips(
    recordings: Sequence[Recording], audio: AudioOptions, labeller: Labeller | None, progress: Progress
) -> list[Clip]:
    """Apply `load_clip`, with `audio` and `labeller`, to each of `recordings`, and report to `progress`."""
    return list(_map_recordings(partial(load_clip, audio=audio, labeller=labeller), recordings, progress))


def load_augmentation_sources(paths: AugmentationPaths, sample_rate: int, progress: Progress) -> AugmentationSources:
    """Read the recordings of `paths` at `sample_rate`, leaving out silent ones. The result has no `clips` yet.

    Impulse responses with the same speaker, which in a directory is the subdirectory, belong to one room.
    """

    def load_signals(path: PathLike | None) -> list[tuple[Recording, np.ndarray]]:
        recordings = read_recordings(path) if path else []
        signals = _map_recordings(partial(_load_signal, sample_rate=sample_rate), recordings, progress)
        return [(recording, signal) for signal, recording in zip(signals, recordings, strict=True) if signal.any()]

    rooms: dict[object, list[ImpulseResponse]] = {}
    for recording, signal in load_signals(paths.rooms):
        rooms.setdefault(recording.speaker or recording.audio, []).append(align_impulse_response(signal, sample_rate))
    noises, ambience, music = (
        [signal for _, signal in load_signals(path)] for path in (paths.noise, paths.ambience, paths.music)
    )
    return AugmentationSources([], noises, ambience, music, list(rooms.values()))


def group_by_speaker(recordings: Sequence[Recording], speakers: Sequence[str]) -> list[list[Recording]]:
    """Return the recordings of each of `speakers`, all of whom must have some."""
    speakers = list(map(normalise_speaker_name, speakers))
    known_speakers = dict.fromkeys(recording.speaker for recording in recordings if recording.speaker)
    unknown_speakers = [speaker for speaker in speakers if speaker not in known_speakers]
    if unknown_speakers:
        raise Error(format_unknown_name("speaker", unknown_speakers[0], known_speakers))
    return [[recording for recording in recordings if recording.speaker == speaker] for speaker in speakers]


def _load_signal(recording: Recording, sample_rate: int) -> np.ndarray:
    return resample_signal(*recording.read_samples(), sample_rate)


def _map_recordings(task: Callable[[Recording], T], recordings: Sequence[Recording], progress: Progress) -> Iterator[T]:
    """Yield `task` of each recording in order, and raise the first error."""
    if not recordings:
        return
    register_inputs(path for recording in recordings for path in recording.references)
    jobs = None if len(recordings) >= _MIN_PARALLEL_RECORDINGS else 1
    for result in progress.iterate(
        "Reading", map_parallel(ErrorCapturingTask(task), recordings, jobs), len(recordings)
    ):
        if isinstance(result, Error):
            raise result
        yield result
