"""Random segmentations: guesses at a hidden variable's states, from which EM's starting values are estimated.

A guess cuts one random feature of the data, averaged over a window of random length, at random quantiles. The features
are levels, deviations and products with covariates, so the guesses cover states that differ in mean, in variance or in
slope, and that last from one frame to a large part of the data.
"""

import numpy as np

from gmpitch.inference.covariates import compute_sequence_positions
from gmpitch.inference.evidence import Evidence
from gmpitch.network.graph import Network

_MAX_COLUMNS = 8  # of each variable's dimensions, covariates or symbol codes
_UNSMOOTHED_SHARE = 0.3


def compute_features(network: Network, evidence: Evidence, names: list[str], rng: np.random.Generator) -> np.ndarray:
    """Compute features of the observed variables `names`, shaped (features, frames), each with mean 0 and variance 1.

    Args:
        network: The network that declares the variables.
        evidence: The encoded data.
        names: The variables to read.
        rng: Chooses among the columns of a large variable, and the codes of a discrete variable's states.
    """
    features = [np.zeros((0, len(evidence)))]
    for name in names:
        column = evidence.values[name]
        if name in network.discrete:
            state_count = network.get_state_count(name)
            codes = rng.standard_normal((min(2 * state_count - 3, _MAX_COLUMNS) if state_count > 1 else 0, state_count))
            features.append(np.where(column < 0, np.nan, codes[:, column]))
            continue
        cpd = network.continuous[name]
        values, covariates = cpd.split_covariates(column.reshape(len(column), -1))
        values = values[:, rng.permutation(values.shape[1])[:_MAX_COLUMNS]].T
        levels = _convert_to_ranks(np.concatenate([np.cos(values), np.sin(values)]) if cpd.is_circular else values)
        features.append(levels)
        if cpd.variable.covariates:
            features.append(_compute_regression_features(values, covariates, rng))
        elif not cpd.is_integer:
            features.append(abs(levels))
    stacked = np.concatenate(features)
    stacked[np.isnan(stacked)] = 0
    stacked -= stacked.mean(axis=1, keepdims=True)
    return stacked / np.maximum(stacked.std(axis=1, keepdims=True), 1e-100)


def draw_segmentations(features: np.ndarray, state_count: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` guesses of `state_count` states with `rng` from `features` (features, frames): (count, frames)."""
    feature_count, frame_count = features.shape
    scores = 1e-3 * rng.random((count, frame_count))  # The noise breaks ties.
    if feature_count:
        mixing = rng.standard_normal((count, feature_count)) * rng.uniform(0, 0.6, (count, 1)) ** 2
        mixing[np.arange(count), (np.arange(count) + rng.integers(feature_count)) % feature_count] = 1
        scores += mixing @ features
    exponents = np.maximum(rng.permutation(count) + rng.random(count) - _UNSMOOTHED_SHARE * count, 0)
    half_widths = (max(frame_count / 16, 1) ** (exponents / (count * (1 - _UNSMOOTHED_SHARE))) + 0.5).astype(int)
    half_widths[exponents == 0] = 0
    starts = np.maximum(np.arange(frame_count) - half_widths[:, None], 0)
    stops = np.minimum(np.arange(frame_count) + half_widths[:, None] + 1, frame_count)
    sums, rows = np.zeros((count, frame_count + 1)), np.arange(count)[:, None]
    np.cumsum(scores, axis=1, out=sums[:, 1:])
    scores = (sums[rows, stops] - sums[rows, starts]) / (stops - starts)
    shares = rng.gamma(2.0, size=(count, state_count)).cumsum(axis=1)
    thresholds = np.sort(scores)[rows, (shares[:, :-1] / shares[:, -1:] * (frame_count - 1)).astype(int)]
    groups = np.zeros(scores.shape, np.int64)
    for threshold in thresholds.T:
        groups += scores > threshold[:, None]
    return rng.random((count, state_count)).argsort(axis=1)[rows, groups]


def segment_evenly(first: np.ndarray, state_count: int) -> np.ndarray:
    """Divide each sequence that `first` marks into `state_count` equal parts in order: a left-to-right flat start."""
    lengths = np.diff(np.flatnonzero(first), append=len(first))
    return compute_sequence_positions(first) * state_count // np.repeat(lengths, lengths)


def _convert_to_ranks(values: np.ndarray) -> np.ndarray:
    """Replace each row of `values` by its ranks from -1 to 1, which outliers do not dominate. NaN stays NaN."""
    ranks = np.empty(values.shape)
    for row, row_ranks in zip(values, ranks, strict=True):
        is_missing = np.isnan(row)
        ordered = np.sort(row[~is_missing])
        row_ranks[:] = (ordered.searchsorted(row) + ordered.searchsorted(row, "right")) / max(len(ordered), 1) - 1
        row_ranks[is_missing] = np.nan
    return ranks


def _compute_regression_features(values: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Compute the ranks of one regression's residuals, their magnitudes, and their products with the covariates."""
    is_complete = ~(np.isnan(values).any(axis=0) | np.isnan(covariates).any(axis=1))
    if not is_complete.any():
        return np.zeros((0, len(covariates)))
    values = values - values[:, is_complete].mean(axis=1, keepdims=True)
    covariates = covariates - covariates[is_complete].mean(axis=0)
    coefficients = np.linalg.lstsq(covariates[is_complete], values.T[is_complete])[0]
    residuals = _convert_to_ranks(values - (covariates @ coefficients).T)
    chosen = _convert_to_ranks(covariates.T[rng.permutation(covariates.shape[1])[:_MAX_COLUMNS]])
    return np.concatenate([residuals, abs(residuals), chosen * residuals[np.arange(len(chosen)) % len(residuals)]])
