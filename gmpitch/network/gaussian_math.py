"""Densities, moments and samples of a set of Gaussian components.

`covariances` holds either variances (components, size) or full matrices (components, size, size). A NaN in `values`
(frames, size) is a dimension that is integrated out. The regression functions take a `design` matrix (frames, terms),
whose first column is 1, and `coefficients` (components, size, terms), whose product is each frame's mean.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from gmpitch.network.cpd import Statistics
from gmpitch.runtime.compilation import allocate_padded, kernel
from gmpitch.runtime.simd import load, splat, store

_LANES = 8
_CHUNK_VALUES = 2**16  # The residuals of a chunk of frames stay in the processor's cache.


@kernel
def _pack_diagonal(means: np.ndarray, variances: np.ndarray, packed: np.ndarray) -> None:
    """Write the mean, 1 / sqrt(2 variance) and log normaliser of _LANES components at a time.

    `packed` is zeros shaped (groups, size, 3, _LANES).
    """
    for k in range(len(means)):
        for d in range(means.shape[1]):
            packed[k // _LANES, d, 0, k % _LANES] = means[k, d]
            packed[k // _LANES, d, 1, k % _LANES] = 1 / math.sqrt(2 * variances[k, d])
            packed[k // _LANES, d, 2, k % _LANES] = -0.5 * math.log(2 * math.pi * variances[k, d])


@kernel
def _score_diagonal(values: np.ndarray, packed: np.ndarray, out: np.ndarray) -> None:
    """out[t, k] = sum of log N(values[t, d]; component k of `packed`) over the d that are not NaN. `out` is padded."""
    size, component_count = values.shape[1], out.shape[1]
    for t in range(len(values)):
        for group in range(len(packed)):
            log_normalisers = squares = splat(0.0)
            for d in range(size):
                if not math.isnan(values[t, d]):
                    offset = (group * size + d) * 3 * _LANES
                    distance = (load(packed, offset) - values[t, d]) * load(packed, offset + _LANES)
                    squares = squares + distance * distance
                    log_normalisers = log_normalisers + load(packed, offset + 2 * _LANES)
            store(out, t * component_count + group * _LANES, log_normalisers - squares)


@kernel
def _accumulate_diagonal_moments(values: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out[n, d, k] = sum over t of weights[t, k] (values[t, d] - out[3, d, k])^n for n = 0, 1, 2, skipping NaN.

    `weights` is padded. `out` starts at 0, except for the means in out[3], and its last axis is a multiple of _LANES.
    """
    component_count, (size, stride) = weights.shape[1], out.shape[1:]
    for start in range(0, len(values), 64):
        for k in range(0, component_count, _LANES):
            for d in range(size):
                centres = load(out, (3 * size + d) * stride + k)
                counts = firsts = seconds = splat(0.0)
                for t in range(start, min(start + 64, len(values))):
                    if not math.isnan(values[t, d]):
                        weight = load(weights, t * component_count + k)
                        distance = splat(values[t, d]) - centres
                        weighted = weight * distance
                        counts, firsts, seconds = counts + weight, firsts + weighted, seconds + weighted * distance
                offset = d * stride + k
                store(out, offset, load(out, offset) + counts)
                store(out, offset + size * stride, load(out, offset + size * stride) + firsts)
                store(out, offset + 2 * size * stride, load(out, offset + 2 * size * stride) + seconds)


def compute_log_density(values: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Compute the log densities of `values` under each component, shaped (frames, components)."""
    return create_density_function(means, covariances)(values)


def create_density_function(means: np.ndarray, covariances: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return `compute_log_density` as a function of `values`, with what is the same for all frames computed once."""
    if covariances.ndim == 3:
        return partial(_compute_full_log_density, means, covariances)
    packed = np.zeros((math.ceil(len(means) / _LANES), means.shape[1], 3, _LANES))
    _pack_diagonal(np.ascontiguousarray(means, float), np.ascontiguousarray(covariances, float), packed)
    return partial(_compute_diagonal_log_density, packed, len(means))


def _compute_full_log_density(means: np.ndarray, covariances: np.ndarray, values: np.ndarray) -> np.ndarray:
    return compute_regression_log_density(values, np.ones((len(values), 1)), means[..., None], covariances)


def _compute_diagonal_log_density(packed: np.ndarray, component_count: int, values: np.ndarray) -> np.ndarray:
    out = allocate_padded((len(values), component_count))
    _score_diagonal(np.ascontiguousarray(values, float), packed, out)
    return out


def compute_moments(values: np.ndarray, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> Statistics:
    """Compute the moments of `values` about each component's own mean, under `weights` (frames, components).

    Returns:
        `count` and `first`, shaped like `means`, and `second`, shaped like `covariances`.
    """
    if covariances.ndim == 3:
        sums = compute_regression_moments(values, np.ones((len(values), 1)), weights, means[..., None], covariances)
        return {"count": sums["gram"][..., 0, 0], "first": sums["cross"][..., 0], "second": sums["second"]}
    component_count, size = means.shape
    out = np.zeros((4, size, math.ceil(component_count / _LANES) * _LANES))
    out[3, :, :component_count] = means.T
    padded_weights = allocate_padded(weights.shape, zeros=True)
    padded_weights[...] = weights
    _accumulate_diagonal_moments(np.ascontiguousarray(values, float), padded_weights, out)
    moments = out[..., :component_count].mT
    return {"count": moments[0], "first": moments[1], "second": moments[2]}


def compute_regression_log_density(
    values: np.ndarray, design: np.ndarray, coefficients: np.ndarray, covariances: np.ndarray
) -> np.ndarray:
    """Compute the log densities of `values` about each component's regression, shaped (frames, components)."""
    out = np.zeros((len(coefficients), len(values)))
    for is_present, chunks in _iterate_residuals(values, design, coefficients):
        if covariances.ndim == 3:
            factors = np.linalg.cholesky(covariances[:, is_present][:, :, is_present])
            whitening, deviations = np.linalg.inv(factors), np.einsum("kdd->kd", factors)
        else:
            deviations = np.sqrt(covariances[:, is_present])
        log_normalisers = -np.log(deviations * math.sqrt(2 * math.pi)).sum(axis=1, keepdims=True)
        for frames, residuals in chunks:
            if covariances.ndim == 3:
                residuals = whitening @ residuals
            else:
                residuals *= 1 / deviations[..., None]
            out[:, frames] = log_normalisers - 0.5 * np.einsum("kdt,kdt->kt", residuals, residuals)
    return out.T


def compute_regression_moments(
    values: np.ndarray, design: np.ndarray, weights: np.ndarray, coefficients: np.ndarray, covariances: np.ndarray
) -> Statistics:
    """Compute the moments of `design` and of the residuals of `values`, under `weights` (frames, components).

    Returns:
        `gram` (components, size, terms, terms), the design's products with itself over each dimension's frames;
        `cross` (components, size, terms), its products with the residuals; and `second`, shaped like `covariances`.
    """
    gram = np.zeros((*coefficients.shape, design.shape[1]))
    cross, second = np.zeros(coefficients.shape), np.zeros(covariances.shape)
    for is_present, chunks in _iterate_residuals(values, design, coefficients):
        for frames, residuals in chunks:
            terms, frame_weights = design[frames], np.ascontiguousarray(weights[frames].T)[:, None]
            weighted = residuals * frame_weights
            chunk_gram = _compute_weighted_gram(terms, frame_weights[:, 0])[:, None]
            chunk_cross = (weighted.reshape(-1, len(terms)) @ terms).reshape(*weighted.shape[:2], -1)
            if covariances.ndim == 2:
                gram[:, is_present] += chunk_gram
                cross[:, is_present] += chunk_cross
                second[:, is_present] += np.einsum("kdt,kdt->kd", weighted, residuals)
                continue
            chunk_second = weighted @ residuals.mT
            if residuals.shape[1] < values.shape[1]:
                # The missing dimensions are regressed on the present ones, and keep their conditional covariance.
                present_rows = covariances[:, is_present]
                gain = np.linalg.solve(present_rows[:, :, is_present], present_rows).mT
                conditional_covariances = covariances - gain @ present_rows
                chunk_cross = gain @ chunk_cross
                chunk_second = gain @ chunk_second @ gain.mT + chunk_gram[..., :1, 0] * conditional_covariances
            gram += chunk_gram
            cross += chunk_cross
            second += chunk_second
    return {"gram": gram, "cross": cross, "second": second}


def draw_noise(covariances: np.ndarray, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw zero-mean noise from `rng` for each index in `components`, shaped (len(components), size)."""
    noise = rng.standard_normal((len(components), covariances.shape[1]))
    if covariances.ndim == 2:
        return noise * np.sqrt(covariances)[components]
    for component in np.unique(components):
        noise[components == component] @= np.linalg.cholesky(covariances[component]).T
    return noise


def compute_marginal_cdf(values: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Compute each dimension's cumulative distribution, given `means` that broadcast to (frames, components, size)."""
    from scipy.special import ndtr

    variances = covariances if covariances.ndim == 2 else np.einsum("kdd->kd", covariances)
    return ndtr((values[:, None] - means) / np.sqrt(variances))


def _compute_weighted_gram(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute the products of `terms` (frames, terms) with themselves under each row of `weights` (rows, frames)."""
    columns, term_count = np.ascontiguousarray(terms.T), terms.shape[1]
    if term_count > len(weights):
        return (columns * weights[:, None]) @ terms
    # One large matrix product is much faster than many small ones.
    return (weights @ (columns[:, None] * columns).reshape(-1, len(terms)).T).reshape(-1, term_count, term_count)


FrameIndex = np.ndarray | slice


def _iterate_residuals(
    values: np.ndarray, design: np.ndarray, coefficients: np.ndarray
) -> Iterator[tuple[FrameIndex, Iterator[tuple[FrameIndex, np.ndarray]]]]:
    """For each pattern of present dimensions, yield its index and its chunks of frames.

    A chunk is the frames' index and their residuals, shaped (components, present dimensions, frames). Subtracting each
    component's own mean first keeps the precision independent of the distance between the components.
    """
    chunk_length = max(16, _CHUNK_VALUES // (len(coefficients) * max(coefficients.shape[1:])))

    def iterate_chunks(is_present: FrameIndex, frames: np.ndarray | None) -> Iterator[tuple[FrameIndex, np.ndarray]]:
        present_coefficients = coefficients[:, is_present]
        for start in range(0, len(values) if frames is None else len(frames), chunk_length):
            chunk = slice(start, start + chunk_length) if frames is None else frames[start : start + chunk_length]
            means = present_coefficients
            if design.shape[1] > 1:
                means = (means.reshape(-1, design.shape[1]) @ design[chunk].T).reshape(*means.shape[:2], -1)
            yield chunk, np.ascontiguousarray(values[chunk][:, is_present].T) - means

    is_present = ~np.isnan(values)
    if is_present.all():
        yield slice(None), iterate_chunks(slice(None), None)
        return
    packed = np.ascontiguousarray(np.packbits(is_present, axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0] if packed.shape[1] > 1 else packed[:, 0]
    order = np.argsort(keys, kind="stable")
    for frames in np.split(order, np.flatnonzero(keys[order][1:] != keys[order][:-1]) + 1):
        if is_present[frames[0]].any():
            yield is_present[frames[0]], iterate_chunks(is_present[frames[0]], frames)
