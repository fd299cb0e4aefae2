"""The features of the speaker network. Its sequence has one element for each voice of each frame, lower voice first."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from gmpitch.pitch.networks.two_speaker_options import TwoSpeakerOptions
from gmpitch.pitch.speakers.options import SpeakerOptions
from gmpitch.pitch.speakers.voices import Voices, compute_swap_scores

CONTOUR, TURNS = "contour", "turns"
_RAW_PREFIX = "raw_"  # An embedding under this name has no weight, and is missing outside the anchor frames.


class VoiceSequence(NamedTuple):
    """`frames` and `chains` locate each element in `Voices.f0`, and the `features` are shaped (elements, size)."""

    frames: np.ndarray
    chains: np.ndarray
    embedding_sum: np.ndarray
    features: dict[str, np.ndarray]


class SpeakerFeatures:
    """Computes the features that the variables of the `speakers` section can name.

    Args:
        options: That section.
        architecture: The network that gives the embeddings.
        hop: The time between frames, in seconds.
        embedding_weight: The weight of one frame's embedding against the contour.

    Attributes:
        sizes: Each feature's size, by name.
    """

    def __init__(
        self, options: SpeakerOptions, architecture: TwoSpeakerOptions, hop: float, embedding_weight: float
    ) -> None:
        self._options, self._architecture, self._hop = options, architecture, hop
        self._embedding_weight = embedding_weight
        self._columns = architecture.embedding_columns
        self.sizes = {CONTOUR: 4, TURNS: 2, "classifier": 2, "pitch": 1, "time": 1, "overlap": 1, "weight": 1}
        for name, span in self._columns.items():
            self.sizes |= dict.fromkeys((name, _RAW_PREFIX + name), span.stop - span.start)

    def compute_sequence(self, voices: Voices, names: Collection[str]) -> VoiceSequence:
        """Return the elements of a segment that has at least one voiced frame, with at least the features `names`."""
        frames, chains = np.nonzero(voices.f0 > 0)
        is_first_voice = np.diff(frames, prepend=-1) > 0
        is_overlapping = self._flag_overlaps(voices, frames, is_first_voice)
        anchors = np.flatnonzero(frames % voices.stride == self._architecture.anchor_frame)
        raw = voices.embeddings[frames[anchors] // voices.stride, chains[anchors]].astype(np.float32)
        is_voiceprint = np.arange(raw.shape[1]) < self._architecture.voiceprint
        weights = np.where(is_voiceprint, [[self._options.solo_weight], [1.0]], [[1.0], [self._options.overlap_weight]])
        level_weights = np.ones((len(frames), 1)) if voices.weights is None else voices.weights[frames, None]
        weighted = raw * (weights * self._embedding_weight * voices.stride)[is_overlapping[anchors].astype(int)]
        weighted *= level_weights[anchors]

        def expand_anchors(values: np.ndarray, fill_value: float) -> np.ndarray:
            rows = np.full((len(frames), values.shape[1]), fill_value, np.float32)
            rows[anchors] = values
            return rows

        features = {
            "classifier": expand_anchors(weighted[:, :1] * [0.5, -0.5] * self._architecture.enrolled, 0),
            CONTOUR: self._compute_links(voices, frames, chains, is_first_voice),
            TURNS: voices.is_speaking[frames] - 1.0,
            "pitch": voices.f0[frames, chains, None],
            "time": (voices.first_frame + frames[:, None]) * self._hop,
            "overlap": is_overlapping[:, None].astype(float),
            "weight": level_weights,
        }
        for name, span in self._columns.items():
            if name in names:
                features[name] = expand_anchors(weighted[:, span], 0)
            if _RAW_PREFIX + name in names:
                features[_RAW_PREFIX + name] = expand_anchors(raw[:, span], np.nan)
        return VoiceSequence(frames, chains, weighted.sum(axis=0), features)

    def _flag_overlaps(self, voices: Voices, frames: np.ndarray, is_first_voice: np.ndarray) -> np.ndarray:
        """Return whether the talkers overlap around each element, and do not just take turns."""
        counts = np.append(0, np.cumsum(voices.f0[frames[is_first_voice]].all(axis=1)))
        positions, radius = np.cumsum(is_first_voice) - 1, round(self._options.overlap_context / self._hop)
        nearby_counts = counts.take(positions + radius, mode="clip") - counts.take(positions - radius, mode="clip")
        return nearby_counts > round(self._options.min_overlap / self._hop)

    def _compute_links(
        self, voices: Voices, frames: np.ndarray, chains: np.ndarray, is_first_voice: np.ndarray
    ) -> np.ndarray:
        """Return log scores shaped (elements, previous element's talker, this element's talker)."""
        voiced_frames = frames[is_first_voice]
        swap_scores = compute_swap_scores(
            voices.f0[voiced_frames], voiced_frames * self._hop, self._hop, self._options.contour
        )
        # The two voices of one frame cannot be the same talker.
        swapped = np.full(len(frames), -np.inf)
        swapped[is_first_voice] = swap_scores
        is_same_chain = np.diff(chains, prepend=chains[0]) == 0
        same_talker, other_talker = np.where(is_same_chain, 0, swapped), np.where(is_same_chain, swapped, 0)
        return np.stack([same_talker, other_talker, other_talker, same_talker], axis=1).reshape(-1, 2, 2)
