"""The lower and the upper voice of each frame, and the contour evidence that links them from frame to frame."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gmpitch.audio.features.feature import POWER_FLOOR
from gmpitch.pitch.networks.two_speaker_options import TwoSpeakerOptions
from gmpitch.pitch.speakers.options import ContourOptions, FaintVoiceOptions

_SYLLABLE_SECONDS, _LOUD_QUANTILE = 0.2, 0.9


@dataclass(frozen=True)
class Voices:
    """A segment of a recording, before speaker assignment.

    Attributes:
        f0: The lower and the upper voice in Hz, shaped (frames, 2); 0 is unvoiced.
        embeddings: Their speaker embeddings, shaped (steps, 2, size).
        stride: The frames in a step.
        is_speaking: Shaped (frames, 2): whether each talker is in a turn that the user gave.
        weights: The weight of each frame's embeddings, shaped (frames,); by default 1.
        first_frame: The index of the segment's first frame in the recording.
    """

    f0: np.ndarray
    embeddings: np.ndarray
    stride: int
    is_speaking: np.ndarray
    weights: np.ndarray | None = None
    first_frame: int = 0

    def __len__(self) -> int:
        return len(self.f0)

    def slice_frames(self, start: int, stop: int) -> "Voices":
        """Return the frames from `start`, a multiple of the stride, up to `stop`."""
        embeddings = self.embeddings[start // self.stride : stop // self.stride + 1]
        f0, weights = self.f0[start:stop], None if self.weights is None else self.weights[start:stop]
        return Voices(f0, embeddings, self.stride, self.is_speaking[start:stop], weights, self.first_frame + start)


def extract_embeddings(evidence: np.ndarray, architecture: TwoSpeakerOptions, first_frame: int) -> np.ndarray:
    """Return the anchor frames' embeddings, shaped (steps, 2, size), from the `evidence` of frames `first_frame` on."""
    rows = evidence[(architecture.anchor_frame - first_frame) % architecture.stride :: architecture.stride]
    return rows[:, -architecture.extra_outputs :].astype(np.float16).reshape(-1, 2, architecture.embedding_size)


def compute_level_weights(f0: np.ndarray, power: np.ndarray, hop: float, options: FaintVoiceOptions) -> np.ndarray:
    """Return each frame's weight, from the loudest voiced frame near it, so that a syllable's ends count in full.

    Args:
        f0: A whole recording's voices, shaped (frames, 2).
        power: Its power, shaped (frames,).
        hop: The time between frames, in seconds.
        options: The levels and the least weight.
    """
    is_voiced, radius = f0.any(axis=1), round(_SYLLABLE_SECONDS / hop)
    if not is_voiced.any():
        return np.ones(len(f0))
    peaks = sliding_window_view(np.pad(power * is_voiced, radius), 2 * radius + 1).max(axis=1)
    loud_power = np.quantile(power[is_voiced], _LOUD_QUANTILE)
    levels = 10 * (np.log10(loud_power + POWER_FLOOR) - np.log10(peaks + POWER_FLOOR))
    return np.maximum(np.interp(levels, options.levels, (1, 0)), options.min_weight)


def swap_columns(columns: np.ndarray, is_swapped: np.ndarray) -> np.ndarray:
    """Reverse axis 1 of `columns`, shaped (frames, 2, ...), in the frames where `is_swapped`."""
    return np.where(is_swapped.reshape(-1, *[1] * (columns.ndim - 1)), columns[:, ::-1], columns)


def sort_by_pitch(f0: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Reorder two talkers' `f0`, shaped (frames, 2), as the lower (or only) voice and the upper.

    Returns:
        The reordered pitches, which are both NaN where either is; and whether each frame is swapped.
    """
    is_swapped = (f0[:, 1] > 0) & ((f0[:, 1] < f0[:, 0]) | (f0[:, 0] == 0))
    return np.where(np.isnan(f0).any(axis=1, keepdims=True), np.nan, swap_columns(f0, is_swapped)), is_swapped


def compute_swap_scores(f0: np.ndarray, times: np.ndarray, hop: float, options: ContourOptions) -> np.ndarray:
    """Return the log odds, from the contours alone, that the two chains exchange talkers before each frame.

    Args:
        f0: The frames that have a voice, in Hz, shaped (frames, 2).
        times: Their times in seconds.
        hop: The time between consecutive frames of the recording.
        options: The costs.
    """
    is_voiced, log_f0 = f0 > 0, np.log(np.maximum(f0, 1))

    def compute_cost(previous_chains: list[int]) -> np.ndarray:
        change = (log_f0[1:] - log_f0[:-1, previous_chains]) / (options.drift * hop)
        jump_costs = np.minimum(1.5 * np.log1p(change**2), options.jump_cost)  # Student's t, 2 degrees of freedom
        return np.where(is_voiced[1:] == is_voiced[:-1, previous_chains], jump_costs, options.edge_cost).sum(axis=1)

    gaps = np.diff(times) - hop
    first_chain = (~is_voiced[:, 0]).astype(int)
    interval = abs(np.diff(log_f0[np.arange(len(f0)), first_chain]))
    switch_costs = np.maximum(options.switch_cost - options.switch_slope * interval, options.min_switch_cost)
    switch_costs[gaps >= options.pause - hop / 2] = options.pause_cost
    gap_scores = np.where(np.diff(first_chain) == 0, -switch_costs, switch_costs)
    scores = np.where(gaps > hop / 2, gap_scores, compute_cost([0, 1]) - compute_cost([1, 0]))
    return np.append(0.0, scores)[: len(f0)]
