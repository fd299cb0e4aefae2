"""Starting values for EM on the speaker network, from 2-means on whole segments of contour.

EM on every frame is too slow to run from many starts. A segment is about a syllable, so there are few of them, and
all the starts advance together in one matrix product.
"""

from collections.abc import Sequence

import numpy as np

from gmpitch.pitch.speakers.cpd import SpeakerCPD, fit_unit_means
from gmpitch.pitch.speakers.features import CONTOUR, VoiceSequence

_MIN_LINK_NATS = 3.0  # A segment ends where the contour is less certain than this of the next element's talker.
_PART_COUNT, _ITERATION_COUNT = 12, 12
_MAX_IMBALANCE = 1 - 1e-5  # An imbalance of 1, up to rounding, means that one talker has every contour.
_SHARPNESS = 3.0  # Soft assignments, relative to the typical logit, escape local optima that hard ones stay in.


def find_starting_sums(sequences: Sequence[VoiceSequence], cpds: Sequence[SpeakerCPD]) -> list[np.ndarray]:
    """Return the best split that is found: for each of `cpds`, both talkers' sums of embeddings, shaped (2, size)."""
    segments = np.concatenate([_sum_segments(sequence, cpds) for sequence in sequences], axis=1)
    weights = np.array([cpd.options.weight for cpd in cpds], np.float32)
    max_similarities = np.array([cpd.options.max_similarity for cpd in cpds], np.float32)
    contours = segments.reshape(len(cpds), -1, segments.shape[-1])
    totals, differences = contours.sum(axis=1, keepdims=True), segments[:, :, 0] - segments[:, :, 1]
    lengths = np.square(contours).sum(axis=(0, 2))
    second_sums = _create_seeds(lengths) @ contours
    for _ in range(_ITERATION_COUNT):
        sums = np.stack([totals - second_sums, second_sums], axis=2)  # (cpds, seeds, 2, size)
        means = weights[:, None, None, None] * fit_unit_means(sums, max_similarities[:, None, None, None])
        logits = ((means[:, :, 0] - means[:, :, 1]) @ differences.swapaxes(1, 2)).sum(axis=0)
        signs = np.tanh(_SHARPNESS * logits / (abs(logits).mean(axis=1, keepdims=True) + 1e-9))
        # A seed stops before one talker has every contour. The other's mean would then be rounding error.
        is_split = abs(np.sign(logits) @ (lengths[::2] - lengths[1::2])) < _MAX_IMBALANCE * lengths.sum()
        second_sums = np.where(is_split[:, None], (totals - signs @ differences) / 2, second_sums)
    best_index = np.argmax((means.sum(axis=2) * totals).sum(axis=(0, 2)) + abs(logits).sum(axis=1))
    return [cpd_sums[best_index, :, : cpd.size].astype(float) for cpd, cpd_sums in zip(cpds, sums, strict=True)]


def _sum_segments(sequence: VoiceSequence, cpds: Sequence[SpeakerCPD]) -> np.ndarray:
    """Return the embeddings' sums along both contours of each segment: (cpds, segments, 2, size), zero-padded."""
    links = sequence.features[CONTOUR]
    change_logits = links[:, 0, 1] - links[:, 0, 0]
    segment_indices = np.cumsum(np.append(False, abs(change_logits[1:]) < _MIN_LINK_NATS))
    contour_indices = 2 * segment_indices + np.cumsum(change_logits > 0) % 2
    order = np.argsort(contour_indices, kind="stable")
    used_indices, starts = np.unique(contour_indices[order], return_index=True)
    sums = np.zeros((len(cpds), 2 * segment_indices[-1] + 2, max(cpd.size for cpd in cpds)), np.float32)
    for cpd, cpd_sums in zip(cpds, sums, strict=True):
        cpd_sums[used_indices, : cpd.size] = np.add.reduceat(sequence.features[cpd.feature][order], starts)
    return sums.reshape(len(cpds), -1, 2, sums.shape[-1])


def _create_seeds(lengths: np.ndarray) -> np.ndarray:
    """Return which contours start as the second talker, shaped (seeds, contours), given their sums' squared `lengths`.

    The recording is cut into equal parts. Each part is a seed, and so is its longest contour, for talkers who overlap.
    """
    part_count = min(_PART_COUNT, len(lengths))
    is_in_part = np.arange(len(lengths)) * part_count // len(lengths) == np.arange(part_count)[:, None]
    is_longest = np.arange(len(lengths)) == (is_in_part * lengths).argmax(axis=1)[:, None]
    return np.vstack([is_in_part, is_longest]).astype(np.float32)
