"""The k best paths, exactly.

Every path is the best one except for a few decisions, in each of which it took a worse term. The forward scores say
what each such deviation loses, so the next path is the cheapest further deviation from a path that is already found.
"""

import numpy as np

from gmpitch.errors import Error
from gmpitch.inference.block_pass import BlockPass, ForwardOptions
from gmpitch.inference.engine import Engine, raise_earliest_failure
from gmpitch.inference.errors import ZeroProbabilityError
from gmpitch.inference.evidence import Evidence
from gmpitch.inference.kernels.encoding import MAX_PRODUCT
from gmpitch.inference.kernels.traceback import trace_ranked_paths
from gmpitch.inference.paths import SequencePaths, assemble_paths
from gmpitch.inference.viterbi import ViterbiResult, decode_sequences

MAX_BYTES = 2**32


def rank_sequence_paths(engine: Engine, evidence: Evidence, k: int) -> list[SequencePaths]:
    """Find the `k` likeliest paths through each sequence of `evidence`, in one pass.

    Args:
        engine: The network, compiled for the evidence's pattern.
        evidence: Encoded sequences.
        k: The number of paths.

    Returns:
        One result for each rank, best first; fewer than `k` if no sequence has that many paths. A sequence that has no
        path of some rank has the states -1 and the log probability -inf there.

    Raises:
        ZeroProbabilityError: No path is compatible with a sequence.
        Error: The result needs more than `MAX_BYTES`.
    """
    if not len(evidence):
        return [decode_sequences(engine, evidence)]
    k = _limit_path_count(engine, evidence, k)
    sequences = engine.partition.create_block(evidence)
    scores = engine.compute_constant_scores(sequences)
    failures = engine.find_constant_failures(sequences, scores)
    boundaries = np.append(np.flatnonzero(sequences.first), len(sequences))
    sequence_indices = np.cumsum(sequences.first) - 1
    losses, states = np.zeros((1, len(boundaries) - 1)), dict[str, np.ndarray]()
    for component in engine.components:
        block_pass = BlockPass(component, ForwardOptions(MAX_PRODUCT), 0, len(sequences), None)
        try:
            for frames, block in engine.iterate_blocks(sequences):
                block_pass.load_frames(block)
                scores[frames] += block_pass.run_forward()
        except ZeroProbabilityError as failure:
            failures.append(failure)
            continue
        own_losses, own_states = _rank_component_paths(block_pass, boundaries, k)
        if states:
            losses, ranks, own_ranks = _combine_losses(losses, own_losses, k)
            states = _select_ranks(states, ranks[:, sequence_indices])
            states |= _select_ranks(own_states, own_ranks[:, sequence_indices])
        else:
            losses, states = own_losses, own_states
    raise_earliest_failure(failures, sequences.first)
    log_probs = sequences.sum_by_sequence(scores) - losses[losses.min(axis=1) < np.inf]
    paths = assemble_paths(engine.partition, sequences, states, log_probs)
    for path in paths:
        if (path.log_probs == -np.inf).any():
            is_missing = (path.log_probs == -np.inf)[sequence_indices]
            for column in path.states.values():
                column[is_missing] = -1
    return paths


def find_k_best_paths(engine: Engine, evidence: Evidence, k: int) -> list[ViterbiResult]:
    """Do what `rank_sequence_paths` does with the same arguments, and sum the sequences' log probabilities."""
    paths = rank_sequence_paths(engine, evidence, k)
    return [ViterbiResult(states, float(log_probs.sum())) for states, log_probs in paths]


def _limit_path_count(engine: Engine, evidence: Evidence, k: int) -> int:
    """Reduce `k` to the number of joint assignments, and refuse it if the paths would not fit in `MAX_BYTES`."""
    partition = engine.partition
    longest = int(np.diff(np.flatnonzero(evidence.first), append=len(evidence)).max())
    log_assignment_count = longest * sum(np.log(partition.state_counts[name]) for name in partition.hidden)
    if log_assignment_count < 40:
        k = min(k, round(np.exp(log_assignment_count)))
    frame_width = max((component.frame_width for component in engine.components), default=0)
    decision_count = max((len(component.plan.steps) + 1 for component in engine.components), default=0)
    byte_count = 8 * len(evidence) * (frame_width + k * (len(partition.state_counts) + decision_count))
    if byte_count > MAX_BYTES:
        raise Error(
            f"the {k} best paths of {len(evidence):,} frames need {byte_count / 2**30:.0f} GiB; "
            f"the limit is {MAX_BYTES >> 30} GiB"
        )
    return k


def _rank_component_paths(
    block_pass: BlockPass, boundaries: np.ndarray, k: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return each path's loss against the best, shaped (k, sequences), and the states, shaped (k, frames)."""
    component, frame_count = block_pass.component, block_pass.frame_count
    decision_count = frame_count * (len(component.plan.steps) + 1)
    paths = np.zeros((k, len(component.program.path_scopes), frame_count), np.int64)
    path_losses = np.full((k, len(boundaries) - 1), np.inf)
    workspaces = (
        np.full((k, decision_count), np.inf),
        np.zeros(decision_count, np.int64),
        np.zeros((3, k), np.int64),
        np.empty(2 << (k - 1).bit_length()),
    )
    arrays = (component.program.code, block_pass.table, block_pass.elements, boundaries, paths, path_losses)
    trace_ranked_paths(*arrays, *workspaces)
    return path_losses, component.split_path(paths)


def _combine_losses(left: np.ndarray, right: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `k` smallest sums of two sorted lists of losses for each sequence, and the ranks that form them."""
    # The pair of ranks (i, j) is beaten by (i + 1) * (j + 1) - 1 others, so only these pairs can be among the best k.
    counts = np.minimum(k // np.arange(1, len(left) + 1), len(right))
    left_ranks = np.repeat(np.arange(len(left)), counts)
    right_ranks = np.arange(len(left_ranks)) - (counts.cumsum() - counts)[left_ranks]
    sums = left[left_ranks] + right[right_ranks]
    order = np.argsort(sums, axis=0, kind="stable")[:k]
    return np.take_along_axis(sums, order, axis=0), left_ranks[order], right_ranks[order]


def _select_ranks(states: dict[str, np.ndarray], ranks: np.ndarray) -> dict[str, np.ndarray]:
    return {name: np.take_along_axis(columns, ranks, axis=0) for name, columns in states.items()}
