"""The scaled forward-backward algorithm for a batch of small chains, with one chain in each vector lane.

The lane buffers have the chain on their last axis, of length LANES. A lane without a chain computes on uniform values.
"""

import math

import numpy as np

from gmpitch.runtime.compilation import inline_kernel, kernel
from gmpitch.runtime.simd import Vector, load, maximum, reduce_min, splat, store

LANES = 8
MIN_LOG_EMISSION = -300.0  # relative to the frame's best state; it keeps every normaliser above 1e-150
_MIN_PRODUCT = 1e-150
_TAYLOR_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(13, -1, -1))


@kernel
def run_forward_backward(
    scores: np.ndarray,
    tables: np.ndarray,
    table_indices: np.ndarray,
    first: np.ndarray,
    frame_lanes: np.ndarray,
    table_lanes: np.ndarray,
    posteriors: np.ndarray,
    counts: np.ndarray,
    log_likelihoods: np.ndarray,
) -> float:
    """Compute each chain's posteriors, expected transitions and log-likelihood. Return the smallest of `tables`.

    Args:
        scores: Log emission factors, shaped (frames, chains, states).
        tables: Transition matrices, shaped (tables, chains, states, states). A first frame follows state 0.
        table_indices: The table of each frame.
        first: Whether each frame starts a sequence.
        frame_lanes: A workspace, shaped (3, frames, states, LANES).
        table_lanes: A workspace, shaped (2, tables, states, states, LANES).
        posteriors: The output, shaped (chains, states, frames).
        counts: The output, shaped like `tables`.
        log_likelihoods: The output, shaped (chains,).
    """
    frame_count, chain_count, state_count = scores.shape
    emissions, alphas, betas = frame_lanes[0], frame_lanes[1], frame_lanes[2]
    transitions, transition_counts = table_lanes[0], table_lanes[1]
    min_transition = 1.0
    for start in range(0, chain_count, LANES):
        lane_count = min(LANES, chain_count - start)
        if lane_count < LANES:
            for offset in range(0, emissions.size, LANES):
                store(emissions, offset, splat(0.0))
            transitions[:] = 1 / state_count
        for lane in range(lane_count):
            for j in range(state_count):
                for t in range(frame_count):
                    emissions[t, j, lane] = scores[t, start + lane, j]
            for table in range(len(tables)):
                for i in range(state_count):
                    for j in range(state_count):
                        transitions[table, i, j, lane] = tables[table, start + lane, i, j]
                        min_transition = min(min_transition, tables[table, start + lane, i, j])
        store(betas, 0, _convert_scores(emissions))
        for lane in range(lane_count):
            log_likelihoods[start + lane] = betas[0, 0, lane]
        transition_counts[:] = 0.0
        _run_forward(emissions, transitions, table_indices, first, alphas, betas, log_likelihoods[start:])
        _run_backward(emissions, transitions, table_indices, first, alphas, betas, transition_counts)
        for lane in range(lane_count):
            for i in range(state_count):
                for t in range(frame_count):
                    posteriors[start + lane, i, t] = alphas[t, i, lane] * betas[t, i, lane]
                for table in range(len(tables)):
                    for j in range(state_count):
                        counts[table, start + lane, i, j] = transition_counts[table, i, j, lane]
    return min_transition


@inline_kernel
def _convert_scores(emissions: np.ndarray) -> Vector:
    """Replace each emissions[t, j] by exp(emissions[t, j] - their maximum over j). Return the sums of the maxima."""
    row, total = emissions.shape[1] * LANES, splat(0.0)
    for frame in range(0, emissions.size, row):
        best = load(emissions, frame)
        for offset in range(frame + LANES, frame + row, LANES):
            best = maximum(best, load(emissions, offset))
        total, best = total + best, maximum(best, splat(-1e300))
        for offset in range(frame, frame + row, LANES):
            store(emissions, offset, maximum(load(emissions, offset) - best, splat(MIN_LOG_EMISSION)))
    for offset in range(0, emissions.size, LANES):
        store(emissions, offset, _compute_exp(load(emissions, offset)))
    return total


@inline_kernel
def _compute_exp(x: Vector) -> Vector:
    """Compute exp(x) as exp(x / 512)^512, to 1e-11 for x from MIN_LOG_EMISSION to 0. The C library's is scalar."""
    reduced, result = x * (1 / 512), splat(0.0)
    for coefficient in _TAYLOR_COEFFICIENTS:
        result = result * reduced + coefficient
    for _ in range(9):
        result = result * result
    return result


@inline_kernel
def _run_forward(
    emissions: np.ndarray,
    transitions: np.ndarray,
    table_indices: np.ndarray,
    first: np.ndarray,
    alphas: np.ndarray,
    workspace: np.ndarray,
    log_likelihoods: np.ndarray,
) -> None:
    """alphas[t, j] = emissions[t, j] sum over i of alphas[t - 1, i] transitions[i, j], normalised over j.

    `emissions` is divided by the normalisers too, and their logs are added to `log_likelihoods`.
    """
    frame_count, state_count = emissions.shape[:2]
    row = state_count * LANES
    product = splat(1.0)
    for t in range(frame_count):
        table, total = table_indices[t] * state_count * row, splat(0.0)
        for j in range(state_count):
            if first[t]:
                alpha = load(transitions, table + j * LANES)
            else:
                alpha = splat(0.0)
                for i in range(state_count):
                    previous = load(alphas, (t - 1) * row + i * LANES)
                    alpha = alpha + previous * load(transitions, table + i * row + j * LANES)
            alpha = alpha * load(emissions, t * row + j * LANES)
            store(alphas, t * row + j * LANES, alpha)
            total = total + alpha
        scale = splat(1.0) / total
        for offset in range(t * row, (t + 1) * row, LANES):
            store(alphas, offset, load(alphas, offset) * scale)
            store(emissions, offset, load(emissions, offset) * scale)
        product = product * total
        if reduce_min(product) < _MIN_PRODUCT or t == frame_count - 1:
            store(workspace, 0, product)
            for lane in range(min(LANES, len(log_likelihoods))):
                log_likelihoods[lane] += math.log(workspace[0, 0, lane])
            product = splat(1.0)


@inline_kernel
def _run_backward(
    emissions: np.ndarray,
    transitions: np.ndarray,
    table_indices: np.ndarray,
    first: np.ndarray,
    alphas: np.ndarray,
    betas: np.ndarray,
    counts: np.ndarray,
) -> None:
    """betas[t - 1, i] = sum over j of transitions[i, j] emissions[t, j] betas[t, j].

    Each term, times alphas[t - 1, i], is added to `counts`.
    """
    frame_count, state_count = emissions.shape[:2]
    row = state_count * LANES
    for t in range(frame_count - 1, -1, -1):
        if t == frame_count - 1 or first[t + 1]:
            betas[t] = 1.0
        table = table_indices[t] * state_count * row
        for i in range(1 if first[t] else state_count):
            alpha = splat(1.0) if first[t] else load(alphas, (t - 1) * row + i * LANES)
            beta = splat(0.0)
            for j in range(state_count):
                cell, offset = table + i * row + j * LANES, t * row + j * LANES
                term = load(transitions, cell) * load(emissions, offset) * load(betas, offset)
                store(counts, cell, load(counts, cell) + alpha * term)
                beta = beta + term
            if not first[t]:
                store(betas, (t - 1) * row + i * LANES, beta)


@kernel
def count_symbols(symbols: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    """counts[j, symbols[t]] += weights[j, t], except where the symbol is missing."""
    for j in range(len(weights)):
        for t in range(len(symbols)):
            if symbols[t] >= 0:
                counts[j, symbols[t]] += weights[j, t]
