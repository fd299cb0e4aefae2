"""Errors of a track against a reference, in percent. F0 is in Hz, and frames whose reference is NaN are not scored."""

from collections.abc import Sequence

import numpy as np

GROSS_ERROR_THRESHOLD = 0.2
_F1_TOLERANCE_CENTS = 50
# The name of each error in the number of pitches, with the true and the estimated number.
COUNT_ERRORS = {
    f"E{true_count}{estimated_count}": (true_count, estimated_count)
    for true_count in range(3)
    for estimated_count in range(3)
    if true_count != estimated_count
}


def get_correct_frame_mask(estimate: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return where `estimate` has the voicing of `reference`, which has the same shape, and no gross error."""
    return np.where(reference > 0, _compute_deviation(estimate, reference) <= GROSS_ERROR_THRESHOLD, ~(estimate > 0))


def match_columns(estimate: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return `estimate`, shaped (frames, 2), in the column order with the least squared error against `reference`."""
    return min(estimate, estimate[:, ::-1], key=lambda candidate: np.nansum((candidate - reference) ** 2))


def score_tracks(estimates: Sequence[np.ndarray], references: Sequence[np.ndarray]) -> dict[str, float]:
    """Return `score_one_talker` or `score_two_talkers` of `estimates`, according to the shape of `references`."""
    return (score_one_talker if references[0].ndim == 1 else score_two_talkers)(estimates, references)


def score_one_talker(estimates: Sequence[np.ndarray], references: Sequence[np.ndarray]) -> dict[str, float]:
    """Return GPE, VDE, FFE and F1 over the frames of all recordings.

    Args:
        estimates: Each recording's F0, shaped (frames,).
        references: The true F0 at the same times.
    """
    estimate, reference = np.concatenate(estimates), np.concatenate(references)
    is_scored = ~np.isnan(reference)
    estimate, reference = estimate[is_scored], reference[is_scored]
    is_estimate_voiced, is_reference_voiced = estimate > 0, reference > 0
    are_both_voiced = is_estimate_voiced & is_reference_voiced
    gross_count = (_compute_deviation(estimate, reference)[are_both_voiced] > GROSS_ERROR_THRESHOLD).sum()
    voicing_error_count = (is_estimate_voiced != is_reference_voiced).sum()
    cents = 1200 * np.log2(estimate[are_both_voiced] / reference[are_both_voiced])
    true_positive_count = (abs(cents) < _F1_TOLERANCE_CENTS).sum()
    return {
        "GPE": _compute_percentage(gross_count, are_both_voiced.sum()),
        "VDE": _compute_percentage(voicing_error_count, len(reference)),
        "FFE": _compute_percentage(gross_count + voicing_error_count, len(reference)),
        "F1": _compute_percentage(2 * true_positive_count, is_estimate_voiced.sum() + is_reference_voiced.sum()),
    }


def score_two_talkers(estimates: Sequence[np.ndarray], references: Sequence[np.ndarray]) -> dict[str, float]:
    """Return Wohlmayr, Stark and Pernkopf's E_total and its parts, averaged over the mixtures that have scored frames.

    Args:
        estimates: Each mixture's F0, shaped (frames, 2), in either column order.
        references: The true F0 at the same times.
    """
    pairs = list(zip(estimates, references, strict=True))
    scored_pairs = [(estimate, reference) for estimate, reference in pairs if _get_scored_frame_mask(reference).any()]
    scores = [_score_mixture(estimate, reference) for estimate, reference in scored_pairs or pairs]
    return {name: float(np.mean([score[name] for score in scores])) for name in scores[0]}


def _score_mixture(estimate: np.ndarray, reference: np.ndarray) -> dict[str, float]:
    is_scored = _get_scored_frame_mask(reference)
    reference = reference[is_scored]
    estimate = match_columns(estimate[is_scored], reference)
    true_counts, estimated_counts = (reference > 0).sum(axis=1), (estimate > 0).sum(axis=1)
    error_masks = {
        name: (true_counts == true_count) & (estimated_counts == estimated_count)
        for name, (true_count, estimated_count) in COUNT_ERRORS.items()
    }
    deviations = _compute_deviation(estimate, reference)
    is_gross = (true_counts == estimated_counts)[:, None] & (estimate > 0) & (deviations > GROSS_ERROR_THRESHOLD)
    matches_other_talker = _compute_deviation(estimate, reference[:, ::-1]) <= GROSS_ERROR_THRESHOLD
    error_masks["E_Perm"] = (is_gross & matches_other_talker).any(axis=1)
    error_masks["E_Gross"] = (is_gross & ~matches_other_talker).any(axis=1)
    parts = {name: _compute_percentage(mask.sum(), len(reference)) for name, mask in error_masks.items()}
    fine_deviations = [column[column <= GROSS_ERROR_THRESHOLD] for column in deviations.T]
    parts["E_Fine"] = sum(float(100 * column.mean()) for column in fine_deviations if len(column))
    return {"E_total": sum(parts.values()), **parts}


def _get_scored_frame_mask(reference: np.ndarray) -> np.ndarray:
    return ~np.isnan(reference).any(axis=1)


def _compute_deviation(estimate: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the absolute error relative to `reference`, which is infinite unless both are voiced."""
    are_both_voiced = (estimate > 0) & (reference > 0)
    deviations = np.full(are_both_voiced.shape, np.inf)
    return np.divide(abs(estimate - reference), reference, out=deviations, where=are_both_voiced)


def _compute_percentage(count: float, total: float) -> float:
    return float(100 * count / total) if total else float("nan")
