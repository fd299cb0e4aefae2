"""The loops for a single chain whose message fits in one vector: 2 to 8 states.

At that size, interpreting a program costs more than its arithmetic. The program has two steps,

    predicted[t, j] = sum over k of message[t - 1, k] * transitions[t, k, j]
    message[t, j] = predicted[t, j] * emissions[t, j]

and these kernels fill the same buffers as the general ones, so that every other kernel can read their results.
"""

from typing import Any

import numpy as np

from gmpitch.inference.kernels.encoding import (
    GRADIENTS,
    INCOMING,
    LANE_COUNT,
    LOG_SCALES,
    MAX_LOG_DRIFT,
    MIN_LOG_PEAK,
    MIN_MESSAGE_SUM,
    OUTGOING,
    ROW_BYTES,
    ROW_INDICES,
    START_ROW,
    VALUES,
)
from gmpitch.runtime.compilation import inline_kernel, kernel
from gmpitch.runtime.simd import (
    as_float_pointer,
    as_int_pointer,
    load,
    log,
    mask_tail,
    maximum,
    minimum,
    reduce_max,
    reduce_sum,
    splat,
    store,
)

TRANSITIONS, PREDICTED, EMISSIONS = range(3, 6)  # the buffers that `compile_program` gives such a program
WORKSPACE_LENGTH = 2 * LANE_COUNT**2 + LANE_COUNT

# A gradient is at most 1 / its state's probability, so this caps only states below MIN_PROBABILITY.
_MAX_GRADIENT = 1e210


@inline_kernel
def _get_buffer(table: np.ndarray, buffer: int) -> Any:
    """Return pointers to the values, the row indices and the log scales of `buffer`."""
    values, log_scales = as_float_pointer(table[buffer, VALUES]), as_float_pointer(table[buffer, LOG_SCALES])
    return values, as_int_pointer(table[buffer, ROW_INDICES]), log_scales


@kernel
def run_max_product(
    table: np.ndarray, is_last: np.ndarray, scores: np.ndarray, start: int, stop: int, min_peak: float
) -> int:
    """Do what `forward.run_max_product` does with the same arguments, without pruning."""
    state_count = table[OUTGOING, ROW_BYTES] // 8
    messages, message_rows, _ = _get_buffer(table, INCOMING)
    transitions, transition_rows, transition_scales = _get_buffer(table, TRANSITIONS)
    emissions, emission_rows, emission_scales = _get_buffer(table, EMISSIONS)
    predicted, outgoing = as_float_pointer(table[PREDICTED, VALUES]), as_float_pointer(table[OUTGOING, VALUES])
    for frame in range(start, stop):
        source, row = message_rows[frame] * state_count, transition_rows[frame] * state_count * state_count
        totals = load(transitions, row) + messages[source]
        for state in range(1, LANE_COUNT):  # The constant bound lets LLVM unroll the loop.
            if state == state_count:
                break
            totals = maximum(totals, load(transitions, row + state * state_count) + messages[source + state])
        store(predicted, frame * state_count, totals)
        totals = totals + mask_tail(load(emissions, emission_rows[frame] * state_count), state_count, -np.inf)
        store(outgoing, frame * state_count, totals)
        peak = reduce_max(totals)
        score = transition_scales[transition_rows[frame]] + emission_scales[emission_rows[frame]]
        if not abs(peak) <= MAX_LOG_DRIFT or is_last[frame]:
            if not peak > (min_peak if frame == start else MIN_LOG_PEAK):
                return frame
            store(outgoing, frame * state_count, totals - peak)
            score += peak
        scores[frame] = score
    return stop


@kernel
def run_sum_product(
    table: np.ndarray,
    is_last: np.ndarray,
    scores: np.ndarray,
    normalisers: np.ndarray,
    stop: int,
    floor: float,
    tolerance: float,
) -> int:
    """Do what `forward.run_sum_product` does, but normalise less often: a division delays the next frame.

    A message keeps a sum from 1 / `tolerance` to `tolerance`, with a normaliser of 1, unless it is the last of the
    block or `is_last` marks it. The `scores` of a sequence still add up to its log-likelihood.
    """
    state_count = table[OUTGOING, ROW_BYTES] // 8
    messages, message_rows, _ = _get_buffer(table, INCOMING)
    transitions, transition_rows, transition_scales = _get_buffer(table, TRANSITIONS)
    emissions, emission_rows, emission_scales = _get_buffer(table, EMISSIONS)
    predicted, outgoing = as_float_pointer(table[PREDICTED, VALUES]), as_float_pointer(table[OUTGOING, VALUES])
    min_total = 1 / tolerance
    for frame in range(stop):
        source, row = message_rows[frame] * state_count, transition_rows[frame] * state_count * state_count
        totals = load(transitions, row) * messages[source] + floor
        for state in range(1, LANE_COUNT):
            if state == state_count:
                break
            totals = totals + load(transitions, row + state * state_count) * messages[source + state]
        store(predicted, frame * state_count, totals)
        totals = totals * mask_tail(load(emissions, emission_rows[frame] * state_count), state_count, 0.0) + floor
        total, normaliser = reduce_sum(totals), 1.0
        score = transition_scales[transition_rows[frame]] + emission_scales[emission_rows[frame]]
        if not min_total < total < tolerance or is_last[frame] or frame == stop - 1:
            if not total > MIN_MESSAGE_SUM:
                return frame
            totals, normaliser = totals * (1 / total), total
            score += log(total)
        store(outgoing, frame * state_count, totals)
        scores[frame], normalisers[frame] = score, normaliser
    return stop


@kernel
def run_backward(table: np.ndarray, is_last: np.ndarray, normalisers: np.ndarray, workspace: int) -> None:
    """Do what `backward.run_backward` does with the same arguments. PREDICTED needs no gradients."""
    state_count = table[OUTGOING, ROW_BYTES] // 8
    messages, message_rows, _ = _get_buffer(table, INCOMING)
    transitions, transition_rows, _ = _get_buffer(table, TRANSITIONS)
    emissions, emission_rows, _ = _get_buffer(table, EMISSIONS)
    predicted, message_gradients = as_float_pointer(table[PREDICTED, VALUES]), table[INCOMING, GRADIENTS]
    outgoing_gradients = as_float_pointer(table[OUTGOING, GRADIENTS])
    transition_gradients, emission_gradients = table[TRANSITIONS, GRADIENTS], table[EMISSIONS, GRADIENTS]
    # The transitions in use and their gradient, transposed so that a vector spans the source states.
    transposed, transposed_gradient = as_float_pointer(workspace), as_float_pointer(workspace + 8 * LANE_COUNT**2)
    gradient, zeros = as_float_pointer(workspace + 16 * LANE_COUNT**2), splat(0.0)
    for target in range(LANE_COUNT):
        store(transposed, target * LANE_COUNT, zeros)
        store(transposed_gradient, target * LANE_COUNT, zeros)
    store(gradient, 0, load(outgoing_gradients, (len(is_last) - 1) * state_count))
    transposed_row = -1
    for frame in range(len(is_last) - 1, -1, -1):
        row = transition_rows[frame] * state_count * state_count
        if row != transposed_row:
            transposed_row = row
            for source in range(state_count):
                for target in range(LANE_COUNT):
                    transposed[target * LANE_COUNT + source] = transitions[row + source * state_count + target]
        if is_last[frame]:
            store(gradient, 0, splat(1.0))
        scale, emission = 1 / normalisers[frame], emission_rows[frame] * state_count
        sources, source_gradients = load(messages, message_rows[frame] * state_count), zeros
        for target in range(LANE_COUNT):
            if target == state_count:
                break
            element, scaled = frame * state_count + target, minimum(gradient[target] * scale, _MAX_GRADIENT)
            outgoing_gradients[element] = gradient[target]
            if emission_gradients:
                as_float_pointer(emission_gradients)[emission + target] += scaled * predicted[element]
            scaled, column = scaled * emissions[emission + target], target * LANE_COUNT
            source_gradients = source_gradients + load(transposed, column) * scaled
            if transition_gradients:
                store(transposed_gradient, column, load(transposed_gradient, column) + sources * scaled)
        store(gradient, 0, source_gradients)
        if transition_gradients and (frame == 0 or transition_rows[frame - 1] != transition_rows[frame]):
            for target in range(state_count):
                for source in range(state_count):
                    element = row + source * state_count + target
                    as_float_pointer(transition_gradients)[element] += transposed_gradient[target * LANE_COUNT + source]
                store(transposed_gradient, target * LANE_COUNT, zeros)
    for state in range(state_count):
        as_float_pointer(message_gradients)[message_rows[0] * state_count + state] = gradient[state]


@kernel
def trace_best_path(table: np.ndarray, path: np.ndarray, offset: int, start: int, stop: int, state: int) -> int:
    """Do what `traceback.trace_best_path` does with the same arguments."""
    state_count = table[OUTGOING, ROW_BYTES] // 8
    messages, message_rows, _ = _get_buffer(table, INCOMING)
    transitions, transition_rows, _ = _get_buffer(table, TRANSITIONS)
    predicted, outgoing = as_float_pointer(table[PREDICTED, VALUES]), as_float_pointer(table[OUTGOING, VALUES])
    for frame in range(stop - 1, start - 1, -1):
        if state < 0:
            state = 0
            for other in range(1, state_count):
                if outgoing[frame * state_count + other] > outgoing[frame * state_count + state]:
                    state = other
        path[0, offset + frame] = state
        source, best_score = message_rows[frame] * state_count, predicted[frame * state_count + state]
        column = transition_rows[frame] * state_count * state_count + state
        # Counting the sources before the first that attains the maximum needs no unpredictable branch.
        is_searching, state = 1, 0
        for other in range(LANE_COUNT - 1):
            if other == state_count - 1:
                break
            is_searching &= messages[source + other] + transitions[column + other * state_count] < best_score
            state += is_searching
        if message_rows[frame] == START_ROW:
            state = -1
    return state
