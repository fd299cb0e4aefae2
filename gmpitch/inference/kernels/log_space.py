"""Sum-product on logs, for evidence under which probabilities would underflow."""

from typing import Any

import numpy as np

from gmpitch.inference.kernels.encoding import (
    GRADIENTS,
    INNER_COUNT,
    MIN_LOG_PEAK,
    OUT_BUFFER,
    OUTER_COUNT,
    OUTGOING,
    ROW_BYTES,
    VALUES,
    X_BUFFER,
    Y_BUFFER,
    add_log_scales,
    find_maximum,
    get_row,
    get_step,
    locate_terms,
)
from gmpitch.runtime.compilation import inline_kernel, kernel
from gmpitch.runtime.simd import Pointer, as_int_pointer, exp, log, maximum

_MIN_LOG_RATIO = -50.0  # A term this far below the largest does not change a sum of float64 values.


@inline_kernel
def sum_log_terms(x: Pointer, y: Pointer, terms: Any) -> tuple[float, float]:
    """Return the largest of the `terms` that `locate_terms` describes, and the sum of exp(term - largest)."""
    x_start, y_start, x_terms, y_terms, low, high = terms
    peak, total = -np.inf, 0.0
    for term in range(low, high):
        peak = maximum(x[x_start + x_terms[term]] + y[y_start + y_terms[term]], peak)
    if high - low == 1 or peak == -np.inf:
        return peak, 1.0
    for term in range(low, high):
        log_ratio = x[x_start + x_terms[term]] + y[y_start + y_terms[term]] - peak
        if log_ratio == 0:
            total += 1.0
        elif log_ratio > _MIN_LOG_RATIO:
            total += exp(log_ratio)
    return peak, total


@kernel
def run_log_forward(
    program: np.ndarray, table: np.ndarray, scores: np.ndarray, start: int, stop: int, min_peak: float
) -> int:
    """Run every step for the frames from `start` to `stop`. The exponentials of each message sum to 1.

    Args:
        program: The steps.
        table: The buffer table, shaped (buffers, BUFFER_LENGTH).
        scores: Receives the log probability of each frame's evidence, given the frames before it.
        start: The first frame.
        stop: The frame after the last.
        min_peak: Replaces MIN_LOG_PEAK in frame `start`.

    Returns:
        The first frame whose message's maximum is at most MIN_LOG_PEAK, which is left unfinished; otherwise `stop`.
    """
    address, buffers = np.int64(program.ctypes.data), as_int_pointer(table.ctypes.data)
    state_count = table[OUTGOING, ROW_BYTES] // 8
    for frame in range(start, stop):
        for index in range(program[0]):
            step = get_step(address, index)
            x, y = get_row(buffers, step[X_BUFFER], VALUES, frame), get_row(buffers, step[Y_BUFFER], VALUES, frame)
            out = get_row(buffers, step[OUT_BUFFER], VALUES, frame)
            for element in range(step[OUTER_COUNT] * step[INNER_COUNT]):
                peak, total = sum_log_terms(x, y, locate_terms(address, step, element))
                out[element] = peak if total == 1 else peak + log(total)
        message = get_row(buffers, OUTGOING, VALUES, frame)
        peak, total = find_maximum(message, state_count), 0.0
        if not peak > min_peak:
            stop = frame
            break
        min_peak = MIN_LOG_PEAK
        for state in range(state_count):
            if message[state] - peak > _MIN_LOG_RATIO:
                total += exp(message[state] - peak)
        log_total = log(total)
        for state in range(state_count):
            message[state] = (message[state] - peak) - log_total
        scores[frame] = peak + log_total
    add_log_scales(buffers, len(table), scores, start, stop)
    return stop


@kernel
def run_log_backward(program: np.ndarray, table: np.ndarray, is_last: np.ndarray) -> None:
    """Add to each buffer's GRADIENTS, if it has any, the posterior probabilities of its values.

    Each element's posterior is divided among its terms in proportion to their forward scores. No large logs cancel, so
    the posteriors of a frame sum to 1 whatever their scale.

    Args:
        program: The steps.
        table: The buffer table after the forward pass, shaped (buffers, BUFFER_LENGTH).
        is_last: For each frame, whether later evidence is to be ignored.
    """
    address, buffers = np.int64(program.ctypes.data), as_int_pointer(table.ctypes.data)
    for frame in range(len(is_last) - 1, -1, -1):
        if is_last[frame]:
            message = get_row(buffers, OUTGOING, VALUES, frame)
            posterior = get_row(buffers, OUTGOING, GRADIENTS, frame)
            for state in range(table[OUTGOING, ROW_BYTES] // 8):
                posterior[state] = exp(message[state])
        for index in range(program[0] - 1, -1, -1):
            step = get_step(address, index)
            x, y = get_row(buffers, step[X_BUFFER], VALUES, frame), get_row(buffers, step[Y_BUFFER], VALUES, frame)
            x_posterior = get_row(buffers, step[X_BUFFER], GRADIENTS, frame)
            y_posterior = get_row(buffers, step[Y_BUFFER], GRADIENTS, frame)
            out_posterior = get_row(buffers, step[OUT_BUFFER], GRADIENTS, frame)
            for element in range(step[OUTER_COUNT] * step[INNER_COUNT]):
                if out_posterior[element] < 1e-300:
                    continue
                terms = locate_terms(address, step, element)
                peak, total = sum_log_terms(x, y, terms)
                x_start, y_start, x_terms, y_terms, low, high = terms
                for term in range(low, high):
                    x_index, y_index = x_start + x_terms[term], y_start + y_terms[term]
                    probability = out_posterior[element] / total * exp(x[x_index] + y[y_index] - peak)
                    if table[step[X_BUFFER], GRADIENTS]:
                        x_posterior[x_index] += probability
                    if table[step[Y_BUFFER], GRADIENTS]:
                        y_posterior[y_index] += probability
