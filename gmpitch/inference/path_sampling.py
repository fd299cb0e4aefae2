"""Draws from the posterior over paths: forward filtering, then backward sampling."""

import numpy as np

from gmpitch.errors import Error
from gmpitch.inference.engine import Engine
from gmpitch.inference.evidence import Evidence
from gmpitch.inference.forward_backward import iterate_forward_passes
from gmpitch.inference.history import ForwardHistory
from gmpitch.inference.k_best import MAX_BYTES
from gmpitch.inference.kernels.encoding import LOG_SUM_PRODUCT
from gmpitch.inference.kernels.traceback import trace_random_path
from gmpitch.inference.paths import SequencePaths, assemble_paths


def sample_posterior_paths(
    engine: Engine, evidence: Evidence, count: int, rng: np.random.Generator
) -> list[SequencePaths]:
    """Draw independent paths through each sequence of `evidence`, in one pass.

    Args:
        engine: The network, compiled for the evidence's pattern.
        evidence: Encoded sequences.
        count: The number of draws.
        rng: The random generator.

    Raises:
        ZeroProbabilityError: No path is compatible with a sequence.
        Error: The result needs more than `MAX_BYTES`.
    """
    byte_count = 8 * count * max(len(evidence), 100) * (len(engine.partition.state_counts) + 1)
    if byte_count > MAX_BYTES:
        raise Error(
            f"{count:,} paths of {len(evidence):,} frames need {byte_count / 2**30:.0f} GiB; "
            f"the limit is {MAX_BYTES >> 30} GiB"
        )
    sequences = engine.partition.create_block(evidence)
    scores = engine.compute_constant_scores(sequences)
    log_posteriors, states = np.zeros((count, len(sequences))), dict[str, np.ndarray]()
    for history in iterate_forward_passes(engine, sequences, scores):
        states |= _draw_component_paths(history, log_posteriors, rng)
    log_probs = sequences.sum_by_sequence(scores) + sequences.sum_by_sequence(log_posteriors)
    return assemble_paths(engine.partition, sequences, states, log_probs)


def _draw_component_paths(
    history: ForwardHistory, log_posteriors: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return states shaped (draws, frames), and add their log posterior probabilities to `log_posteriors`."""
    component, (count, frame_count) = history.component, log_posteriors.shape
    paths = np.empty((count, len(component.program.path_scopes), frame_count), np.int64)
    is_log, states = history.options.semiring == LOG_SUM_PRODUCT, [-1] * count
    for block_pass, _ in history.iterate_backwards():
        arrays = (component.program.code, block_pass.table, block_pass.elements)
        for draw in range(count):
            uniforms = rng.random((block_pass.frame_count, len(component.plan.steps) + 1))
            outputs = (paths[draw], log_posteriors[draw])
            states[draw] = trace_random_path(*arrays, uniforms, *outputs, block_pass.start, states[draw], is_log)
    return component.split_path(paths)
