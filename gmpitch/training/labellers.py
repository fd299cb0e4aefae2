"""Pitch labels from references, RAPT or models."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gmpitch.errors import prefix_errors
from gmpitch.formats.manifests import Recording
from gmpitch.model.model import Model, load
from gmpitch.pitch.track import Track
from gmpitch.pitch.training.options import DEFAULT_LABEL_CONFIDENCE
from gmpitch.pitch.training.reference_labels import compute_consensus_track, track_with_rapt


class Labeller:
    """Labels audio with the first tracker's pitch, in the frames where any others agree with it.

    Args:
        names: One tracker or several: "rapt", a shipped model's name or a model file. Models load on first use.
        min_confidence: A model's frames with no more confidence than this are left unlabelled.
    """

    def __init__(self, names: str | Sequence[str], min_confidence: float = DEFAULT_LABEL_CONFIDENCE) -> None:
        self.names = [names] if isinstance(names, str) else list(names)
        self.min_confidence = min_confidence
        self._models: dict[str, Model] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_models": {}}  # A worker process loads its own.

    def __call__(self, samples: np.ndarray, sample_rate: int, fmin: float | None, fmax: float | None) -> Track:
        """Return the labels of mono `samples`, searched from `fmin` to `fmax` Hz. Unlabelled frames are NaN."""
        tracks = [self._track_audio(name, samples, sample_rate, fmin, fmax) for name in self.names]
        if len(tracks) == 1:
            return tracks[0]
        return Track(tracks[0].times, np.where(np.isnan(compute_consensus_track(tracks).f0), np.nan, tracks[0].f0))

    def _track_audio(
        self, name: str, samples: np.ndarray, sample_rate: int, fmin: float | None, fmax: float | None
    ) -> Track:
        if name == "rapt":
            return track_with_rapt(samples, sample_rate, fmin, fmax)
        if name not in self._models:
            self._models[name] = load(name)
        track = self._models[name].track(samples, sample_rate, fmin=fmin, fmax=fmax, confidence=True)
        assert track.confidence is not None
        return Track(track.times, np.where(track.confidence > self.min_confidence, track.f0, np.nan))


def compute_labels(recording: Recording, samples: np.ndarray, sample_rate: int, labeller: Labeller) -> Track:
    """Return the reference of `recording` if it has one, or else `labeller`'s track of `samples` at `sample_rate`."""
    if recording.is_labelled:
        return recording.read_reference(len(samples) / sample_rate)
    with prefix_errors(recording.audio):
        return labeller(samples, sample_rate, recording.fmin, recording.fmax)
