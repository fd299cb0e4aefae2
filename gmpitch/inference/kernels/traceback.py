"""Paths through the scores that a forward pass kept: the best, the k best, and random draws.

No back-pointers are stored. A traceback undoes each step of a frame by choosing one term of one element.

A path is an integer array shaped (rows, frames). Row 0 holds the joint state of the outgoing message, and a step with
a PATH_ROW records there the joint state of the variables that it sums.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gmpitch.inference.kernels.encoding import (
    INCOMING,
    KIND,
    OUT_BUFFER,
    OUTGOING,
    PATH_ROW,
    ROW_BYTES,
    SPARSE,
    START_ROW,
    TERM_STATES,
    VALUES,
    X_BUFFER,
    Y_BUFFER,
    Address,
    find_maximum,
    get_indices,
    get_row,
    get_row_index,
    get_step,
    locate_terms,
)
from gmpitch.inference.kernels.log_space import sum_log_terms
from gmpitch.runtime.compilation import inline_kernel, kernel
from gmpitch.runtime.simd import Pointer, as_float_pointer, as_int_pointer, exp, log


def _create_frame_traceback(choose_term: Callable[..., int]) -> Callable[..., int]:
    """Build the traceback of one frame around `choose_term(x, y, terms, total, step_index, context)`."""

    @inline_kernel
    def trace_frame(
        program: Address,
        buffers: Pointer,
        frame: int,
        state: int,
        elements: Pointer,
        path: int,
        stride: int,
        context: Any,
    ) -> int:
        """Undo `frame` from `state` of its message, or from a state to be chosen if that is -1.

        `elements` receives the chosen element of each buffer. `path` is the address of the frame's column in a path
        whose rows are `stride` bytes apart. The result is the state in the frame before, or -1 if there is none.
        """
        step_count = as_int_pointer(program)[0]
        elements[INCOMING], elements[OUTGOING] = 0, state
        for index in range(step_count if state < 0 else step_count - 1, -1, -1):
            step = get_step(program, index)
            element = 0 if index == step_count else elements[step[OUT_BUFFER]]
            terms = locate_terms(program, step, element)
            x_start, y_start, x_terms, y_terms, term, high = terms
            if high - term > 1:
                x, y = get_row(buffers, step[X_BUFFER], VALUES, frame), get_row(buffers, step[Y_BUFFER], VALUES, frame)
                # Normalisation has changed the totals of the last step.
                total = get_row(buffers, step[OUT_BUFFER], VALUES, frame)[element] if index < step_count - 1 else np.inf
                term = choose_term(x, y, terms, total, index, context)
            elements[step[X_BUFFER]], elements[step[Y_BUFFER]] = x_start + x_terms[term], y_start + y_terms[term]
            if step[PATH_ROW] > 0:
                summed_state = get_indices(program, step[TERM_STATES])[term] if step[KIND] == SPARSE else term
                as_int_pointer(path + step[PATH_ROW] * stride)[0] = summed_state
        as_int_pointer(path)[0] = elements[OUTGOING]
        return -1 if get_row_index(buffers, INCOMING, frame) == START_ROW else elements[INCOMING]

    return trace_frame


@inline_kernel
def _choose_best_term(x: Pointer, y: Pointer, terms: Any, total: float, step_index: int, context: int) -> int:
    """Return the first largest term. Under max-product, the search ends at the term that attains `total`."""
    x_start, y_start, x_terms, y_terms, low, high = terms
    best_term, best_score = low, -np.inf
    for term in range(low, high):
        score = x[x_start + x_terms[term]] + y[y_start + y_terms[term]]
        if score >= total:
            return term
        if score > best_score:
            best_term, best_score = term, score
    return best_term


_trace_best_frame = _create_frame_traceback(_choose_best_term)


@kernel
def trace_best_path(
    program: np.ndarray,
    table: np.ndarray,
    elements: np.ndarray,
    path: np.ndarray,
    offset: int,
    start: int,
    stop: int,
    state: int,
) -> int:
    """Follow the best path from frame `stop` - 1 back to frame `start`, through any number of sequences.

    Args:
        program: The steps.
        table: The buffer table after a forward pass on logs.
        elements: Receives the path's element of each buffer in frame `start`.
        path: Receives frame t in column `offset` + t.
        offset: The column of frame 0.
        start: The first frame.
        stop: The frame after the last.
        state: The state in frame `stop` - 1, or -1 for the best one.

    Returns:
        The state in frame `start` - 1, or -1 if frame `start` begins a sequence.
    """
    address, buffers = np.int64(program.ctypes.data), as_int_pointer(table.ctypes.data)
    chosen = as_int_pointer(elements.ctypes.data)
    for frame in range(stop - 1, start - 1, -1):
        column = np.int64(path.ctypes.data) + 8 * (offset + frame)
        state = _trace_best_frame(address, buffers, frame, state, chosen, column, path.strides[0], 0)
    return state


@kernel
def merge_survivors(
    program: np.ndarray,
    table: np.ndarray,
    elements: np.ndarray,
    survivors: np.ndarray,
    start: int,
    stop: int,
    margin: float,
) -> int:
    """Follow a set of states back from frame `stop` - 1 until one is left, or frame `start` has been undone.

    Args:
        program: The steps.
        table: The buffer table after max-product.
        elements: Workspace, with one element for each buffer.
        survivors: Shaped (2, states + 1). Row 0 is `[count, states...]`, and is updated; row 1 is zeroed workspace.
            A count of 0 selects the states within `margin` of the best in frame `stop` - 1.
        start: The first frame to undo.
        stop: The frame after the one that the survivors are in.
        margin: In nats.

    Returns:
        The frame that the survivors are now in. A single survivor of -1 stands for the best state of that frame.
    """
    address, buffers = np.int64(program.ctypes.data), as_int_pointer(table.ctypes.data)
    chosen, count, frame = as_int_pointer(elements.ctypes.data), survivors[0, 0], stop - 1
    if count == 0:
        message, state_count = get_row(buffers, OUTGOING, VALUES, frame), table[OUTGOING, ROW_BYTES] // 8
        threshold = find_maximum(message, state_count) - margin
        for state in range(state_count):
            survivors[0, 1 + count] = state
            count += message[state] > threshold
    unused_path = np.int64(survivors.ctypes.data)
    while count > 1 and frame >= start:
        previous_count, count = count, 0
        for index in range(previous_count):
            state = _trace_best_frame(address, buffers, frame, survivors[0, 1 + index], chosen, unused_path, 0, 0)
            survivors[0, 1 + count] = state
            count += 1 - survivors[1, 1 + state]
            survivors[1, 1 + state] = 1
        for index in range(count):
            survivors[1, 1 + survivors[0, 1 + index]] = 0
        frame -= 1
    survivors[0, 0] = count
    return frame


@inline_kernel
def _choose_ranked_term(x: Pointer, y: Pointer, terms: Any, total: float, step_index: int, context: Any) -> int:
    """Return the term whose rank is `ranks[step_index]`, 0 being the best, and note what the next rank would lose."""
    x_start, y_start, x_terms, y_terms, low, high = terms
    ranks, losses = context
    chosen_term, chosen_score = -1, np.inf
    for rank in range(ranks[step_index] + 2):
        next_term, next_score = -1, -np.inf
        for term in range(low, high):
            score = x[x_start + x_terms[term]] + y[y_start + y_terms[term]]
            if next_score < score and (score < chosen_score or (score == chosen_score and term > chosen_term)):
                next_term, next_score = term, score
        if rank <= ranks[step_index]:
            chosen_term, chosen_score = next_term, next_score
        else:
            losses[step_index] = chosen_score - next_score
    return chosen_term


_trace_ranked_frame = _create_frame_traceback(_choose_ranked_term)


@inline_kernel
def _queue_deviation(
    losses: np.ndarray, low: int, high: int, path_loss: float, rank: int, tree: np.ndarray, candidates: np.ndarray
) -> None:
    """Enter the cheapest deviation from path `rank`, among decisions `low` to `high`, in the tournament `tree`."""
    best_loss = np.inf
    for decision in range(low, high):
        if losses[rank, decision] < best_loss:
            best_loss, candidates[rank] = losses[rank, decision], decision
    node = len(tree) // 2 + rank
    tree[node] = path_loss + best_loss
    while node > 1:
        node //= 2
        tree[node] = min(tree[2 * node], tree[2 * node + 1])


@kernel
def trace_ranked_paths(
    program: np.ndarray,
    table: np.ndarray,
    elements: np.ndarray,
    boundaries: np.ndarray,
    paths: np.ndarray,
    path_losses: np.ndarray,
    losses: np.ndarray,
    ranks: np.ndarray,
    links: np.ndarray,
    tree: np.ndarray,
) -> None:
    """Find the k best paths of each sequence.

    A decision is one step of one frame, the end step included. Each path after the first deviates from a path already
    found: it takes the next worse term in one decision, at or before that path's own last deviation.

    Args:
        program: The steps.
        table: The buffer table after max-product.
        elements: Workspace, with one element for each buffer.
        boundaries: The first frame of each sequence, and then the number of frames.
        paths: Receives the paths, shaped (k, rows, frames).
        path_losses: Filled with inf, shaped (k, sequences). Receives each path's log score below the best.
        losses: Workspace filled with inf, shaped (k, decisions): what one more deviation would lose.
        ranks: Zeroed workspace, shaped (decisions,).
        links: Workspace shaped (3, k): each path's parent, its last deviation, and its cheapest next one.
        tree: Workspace whose length is twice a power of two that is at least k.
    """
    address, buffers = np.int64(program.ctypes.data), as_int_pointer(table.ctypes.data)
    chosen, frame_decisions, leaf_count = as_int_pointer(elements.ctypes.data), program[0] + 1, len(tree) // 2
    parents, deviations, candidates = links[0], links[1], links[2]
    for sequence in range(len(boundaries) - 1):
        start, stop = boundaries[sequence], boundaries[sequence + 1]
        low = start * frame_decisions
        tree[:] = np.inf
        path_losses[0, sequence], deviations[0] = 0.0, stop * frame_decisions - 1
        for rank in range(len(paths)):
            if rank > 0:
                if tree[1] == np.inf:
                    break
                node = 1
                while node < leaf_count:
                    node = 2 * node + (tree[2 * node + 1] < tree[2 * node])
                parent = node - leaf_count
                path_losses[rank, sequence], parents[rank], deviations[rank] = tree[1], parent, candidates[parent]
                losses[parent, candidates[parent]] = np.inf
                parent_loss = path_losses[parent, sequence]
                _queue_deviation(losses, low, deviations[parent] + 1, parent_loss, parent, tree, candidates)
            ancestor = rank
            while ancestor > 0:
                ranks[deviations[ancestor]] += 1
                ancestor = parents[ancestor]
            state = -1
            for frame in range(stop - 1, start - 1, -1):
                frame_ranks = as_int_pointer(np.int64(ranks.ctypes.data) + 8 * frame * frame_decisions)
                frame_losses = np.int64(losses.ctypes.data) + rank * losses.strides[0] + 8 * frame * frame_decisions
                column = np.int64(paths.ctypes.data) + rank * paths.strides[0] + 8 * frame
                context = frame_ranks, as_float_pointer(frame_losses)
                state = _trace_ranked_frame(address, buffers, frame, state, chosen, column, paths.strides[1], context)
                for step_index in range(frame_decisions):
                    frame_ranks[step_index] = 0
            _queue_deviation(losses, low, deviations[rank] + 1, path_losses[rank, sequence], rank, tree, candidates)


@inline_kernel
def _draw_term(x: Pointer, y: Pointer, terms: Any, total: float, step_index: int, context: Any) -> int:
    """Draw a term in proportion to its score, and multiply `probability[0]` by the probability of that draw."""
    x_start, y_start, x_terms, y_terms, low, high = terms
    is_log, uniforms, probability = context
    peak, total = 0.0, 0.0
    if is_log:
        peak, total = sum_log_terms(x, y, terms)
    else:
        for term in range(low, high):
            total += x[x_start + x_terms[term]] * y[y_start + y_terms[term]]
    remainder, drawn_term, drawn_weight = uniforms[step_index] * total, low, 0.0
    for term in range(low, high):
        x_value, y_value = x[x_start + x_terms[term]], y[y_start + y_terms[term]]
        weight = exp(x_value + y_value - peak) if is_log else x_value * y_value
        if weight > 0:
            remainder, drawn_term, drawn_weight = remainder - weight, term, weight
            if remainder < 0:
                break
    probability[0] *= drawn_weight / total
    return drawn_term


_trace_random_frame = _create_frame_traceback(_draw_term)


@kernel
def trace_random_path(
    program: np.ndarray,
    table: np.ndarray,
    elements: np.ndarray,
    uniforms: np.ndarray,
    path: np.ndarray,
    log_posteriors: np.ndarray,
    offset: int,
    state: int,
    is_log: bool,
) -> int:
    """Draw a path from the posterior, backwards through all the frames of a block.

    Args:
        program: The steps.
        table: The buffer table after sum-product.
        elements: Workspace, with one element for each buffer.
        uniforms: Random numbers from [0, 1), shaped (frames, steps + 1).
        path: Receives frame t in column `offset` + t.
        log_posteriors: Element `offset` + t is increased by the log probability of the draws in frame t.
        offset: The column of frame 0.
        state: The state in the last frame, or -1 if it is to be drawn.
        is_log: Whether the buffers hold logs.

    Returns:
        The state before frame 0, or -1 if that frame begins a sequence.
    """
    address, buffers = np.int64(program.ctypes.data), as_int_pointer(table.ctypes.data)
    chosen = as_int_pointer(elements.ctypes.data)
    for frame in range(len(uniforms) - 1, -1, -1):
        earlier_total = log_posteriors[offset + frame]
        probability = as_float_pointer(np.int64(log_posteriors.ctypes.data) + 8 * (offset + frame))
        probability[0] = 1.0
        context = is_log, as_float_pointer(np.int64(uniforms.ctypes.data) + frame * uniforms.strides[0]), probability
        column = np.int64(path.ctypes.data) + 8 * (offset + frame)
        state = _trace_random_frame(address, buffers, frame, state, chosen, column, path.strides[0], context)
        log_posteriors[offset + frame] = earlier_total + log(probability[0])
    return state
