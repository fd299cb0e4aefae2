"""The `Track` class, and the times of a track's frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmpitch.errors import UsageError
from gmpitch.pitch.notes import Note

MAX_GLIDE_RATIO = 1.2  # Adjacent frames whose F0 differs by a larger ratio are a jump, which is never interpolated.
DEFAULT_HOP_SECONDS = 0.01
_FRAME_FIELDS = ("f0", "confidence", "voicing", "level", "candidates")


@dataclass(frozen=True, eq=False)
class Track:
    """A pitch track. With several talkers, every array but `times` has an axis of talkers after that of frames.

    Attributes:
        times: Frame centres in seconds, shaped (frames,).
        f0: F0 in Hz, shaped (frames,) or (frames, talkers). 0 is unvoiced, and NaN is unknown.
        confidence: The probability that a frame has the right voicing and is within 20%, if it was requested.
        voicing: The original voicing flags of a track whose unvoiced gaps were filled.
        level: The signal's level in dB, with an arbitrary reference, if the track was computed from audio.
        candidates: Alternative pitches, if they were requested, shaped (frames, candidates, 2): a frequency in Hz and
            its posterior probability. The first has frequency 0, for unvoiced. Unused entries are NaN.
        speakers: The name of each column, if known.
    """

    times: np.ndarray
    f0: np.ndarray
    confidence: np.ndarray | None = None
    voicing: np.ndarray | None = None
    level: np.ndarray | None = None
    candidates: np.ndarray | None = None
    speakers: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, frames: slice | np.ndarray) -> "Track":
        return replace(self.map_frames(lambda values: values[frames]), times=self.times[frames])

    @property
    def voiced(self) -> np.ndarray:
        """Voicing flags, shaped like `f0`."""
        return self.f0 > 0 if self.voicing is None else self.voicing

    @property
    def columns(self) -> np.ndarray:
        """`f0` shaped (frames, talkers)."""
        return self.f0[:, None] if self.f0.ndim == 1 else self.f0

    @property
    def hop(self) -> float:
        """The median time between frames, in seconds."""
        return float(np.median(np.diff(self.times))) if len(self) > 1 else DEFAULT_HOP_SECONDS

    def map_frames(self, transform: Callable[[np.ndarray], np.ndarray]) -> "Track":
        """Return a copy in which `transform` has been applied to every per-frame array but `times`."""
        arrays: dict[str, Any] = {name: transform(values) for name, values in self._get_frame_arrays().items()}
        return replace(self, **arrays)

    def split_columns(self) -> list["Track"]:
        """Return a one-talker track for each column."""
        if self.f0.ndim == 1:
            return [self]
        return [self._select_column(index) for index in range(self.f0.shape[1])]

    def at(self, times: ArrayLike) -> np.ndarray:
        """Return F0 in Hz at arbitrary `times` in seconds, as `resample` computes it, shaped like `times`."""
        contour = Track(self.times, self.f0).resample(np.asarray(times, float).ravel())
        return contour.f0.reshape(np.shape(times) + self.f0.shape[1:])

    def resample(self, times: np.ndarray, outside: float = 0.0) -> "Track":
        """Return this track at other times.

        F0 is interpolated linearly between voiced frames, unless they are a jump. All else is the nearest frame's.

        Args:
            times: Seconds, shaped (frames,).
            outside: The F0 of times that are more than a hop beyond either end of the track.
        """
        if not len(self):
            return Track(times, np.full(times.shape + self.f0.shape[1:], outside), speakers=self.speakers)
        positions = np.interp(times, self.times, np.arange(len(self))).round(9)
        left_indices, nearest_indices = positions.astype(int), np.ceil(positions - 0.5).astype(int)
        left_f0, right_f0 = self.columns[left_indices], self.columns[np.minimum(left_indices + 1, len(self) - 1)]
        is_glide = (left_f0 < right_f0 * MAX_GLIDE_RATIO) & (right_f0 < left_f0 * MAX_GLIDE_RATIO)
        interpolated_f0 = left_f0 + (right_f0 - left_f0) * (positions - left_indices)[:, None]
        f0 = np.where(is_glide, interpolated_f0, self.columns[nearest_indices])
        margin = self.hop * (1 + 1e-6)
        f0[(times < self.times[0] - margin) | (times > self.times[-1] + margin)] = outside
        return replace(self[nearest_indices], times=times, f0=f0.reshape(times.shape + self.f0.shape[1:]))

    def filled(self) -> "Track":
        """Return a copy with unvoiced gaps interpolated in log frequency and the ends held. `voiced` is unchanged."""
        columns = self.columns.astype(float)
        for f0 in columns.T:
            if (voiced := f0 > 0).any():
                f0[~voiced] = np.exp(np.interp(self.times[~voiced], self.times[voiced], np.log(f0[voiced])))
        return replace(self, f0=columns.reshape(self.f0.shape), voicing=self.voiced)

    def segment_notes(self, *, tuning: float | None = None, model: Any = None) -> list[Note]:
        """Return the notes of a one-talker track, in time order.

        Args:
            tuning: The offset of the scale from 440 Hz in cents, for naming the notes. By default it is estimated.
            model: A model of the `notes` recipe, or its path; by default the shipped one.
        """
        # Models are loaded in a higher layer, so this goes through the package's public function.
        return import_module("gmpitch").segment_notes(self, tuning=tuning, model=model)

    def __repr__(self) -> str:
        voiced_columns = [f0[f0 > 0] for f0 in self.columns.T]
        summaries = [
            f"{len(f0) / len(self):.0%} voiced, median {np.median(f0):.1f} Hz" if len(f0) else "unvoiced"
            for f0 in voiced_columns
        ]
        return f"<Track of {len(self)} frames, {1000 * self.hop:.4g} ms apart: {'; '.join(summaries)}>"

    def _get_frame_arrays(self) -> dict[str, np.ndarray]:
        return {name: values for name in _FRAME_FIELDS if (values := getattr(self, name)) is not None}

    def _select_column(self, index: int) -> "Track":
        return replace(self.map_frames(lambda values: values[:, index]), speakers=self.speakers[index : index + 1])


def concatenate_tracks(tracks: Sequence[Track]) -> Track:
    """Join `tracks` that are consecutive in time and have the same fields."""
    if len(tracks) == 1:
        return tracks[0]
    names = ["times", *tracks[0]._get_frame_arrays()]
    arrays: dict[str, Any] = {name: np.concatenate([getattr(track, name) for track in tracks]) for name in names}
    return replace(tracks[0], **arrays)


def stack_tracks(tracks: Sequence[Track]) -> Track:
    """Join `tracks` that have the same times and fields, as the columns of one track."""
    if len(tracks) == 1:
        return tracks[0]
    columns = [column for track in tracks for column in track.split_columns()]
    names = tracks[0]._get_frame_arrays()
    arrays: dict[str, Any] = {name: np.stack([getattr(column, name) for column in columns], axis=1) for name in names}
    speakers = tuple(speaker for track in tracks for speaker in track.speakers)
    has_distinct_speakers = len(set(speakers)) == len(columns)
    return Track(tracks[0].times, **arrays, speakers=speakers if has_distinct_speakers else ())


@lru_cache(maxsize=16)
def parse_hop(hop: float | str | Fraction) -> Fraction:
    """Return `hop`, in seconds, as an exact fraction: 0.0125 is 1/80, and 256 / 22050 is 128/11025.

    Raises:
        UsageError: `hop` is not a number from 0.0001 to 10.
    """
    try:
        fraction = Fraction(hop).limit_denominator(1_000_000)
    except (ValueError, TypeError, ZeroDivisionError, OverflowError):
        fraction = Fraction(0)
    if not Fraction(1, 10_000) <= fraction <= 10:
        raise UsageError(f"found the hop {hop}; expected 0.0001 to 10 seconds, such as 0.01 or 256/22050")
    return fraction


def compute_frame_times(duration: Fraction, hop: Fraction, frames: str = "centred") -> np.ndarray:
    """Return the frame centres of a recording, in seconds.

    Args:
        duration: The recording's length in seconds.
        hop: Seconds between frames.
        frames: "centred" puts a frame at each multiple of `hop`. "tiled" frames lie half a hop later, and there is
            one fewer.

    Raises:
        UsageError: `frames` is neither.
    """
    if frames not in ("centred", "centered", "tiled"):
        raise UsageError(f"found frames={frames!r}; expected 'centred' or 'tiled'")
    hop_count = duration // hop
    positions = np.arange(hop_count) + 0.5 if frames == "tiled" else np.arange(hop_count + 1.0)
    return positions * hop.numerator / hop.denominator
