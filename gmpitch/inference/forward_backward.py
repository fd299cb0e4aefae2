"""Sum-product: the likelihood, and filtered and smoothed posteriors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gmpitch.inference.block_pass import BackwardPass, ForwardOptions
from gmpitch.inference.component import ConnectedComponent
from gmpitch.inference.engine import Engine, Query, raise_earliest_failure
from gmpitch.inference.errors import UnderflowError, ZeroProbabilityError
from gmpitch.inference.evidence import Evidence
from gmpitch.inference.history import ForwardHistory
from gmpitch.inference.kernels.encoding import LOG_SUM_PRODUCT, SUM_PRODUCT
from gmpitch.inference.partition import Block
from gmpitch.network.variable import VariableRef

MAX_HISTORY_BYTES = 2**28
_TOLERANCE = 1e20  # the factor by which a message's sum may differ from 1, where nothing reads it directly


class Posteriors(NamedTuple):
    """The posteriors of some variables.

    Attributes:
        marginals: For each variable, probabilities shaped (frames, states).
        log_likelihood: The log probability of the evidence.
    """

    marginals: dict[Any, np.ndarray]
    log_likelihood: float

    @property
    def is_approximate(self) -> bool:
        """Whether mean field computed this, instead of exact inference."""
        return False


def iterate_forward_passes(
    engine: Engine, sequences: Block, scores: np.ndarray, *, keep: bool = True, normalise: bool = False
) -> Iterator[ForwardHistory]:
    """Run sum-product for each component in turn: on probabilities, or on logs where those would underflow.

    Args:
        engine: The compiled network.
        sequences: The evidence.
        scores: The constant factors' log score in each frame. The components' scores are added, so that the scores of a
            sequence sum to its log-likelihood.
        keep: Whether the passes will be read.
        normalise: Whether every message must sum to 1.

    Raises:
        ZeroProbabilityError: No path is compatible with a sequence.
    """
    failures = engine.find_constant_failures(sequences, scores)
    for component in engine.components:
        try:
            history, own_scores = _run_with_fallback(engine, component, sequences, keep, normalise)
        except ZeroProbabilityError as failure:
            failures.append(failure)
            continue
        scores += own_scores
        if not failures:
            yield history
    raise_earliest_failure(failures, sequences.first)


def _run_with_fallback(
    engine: Engine, component: ConnectedComponent, sequences: Block, keep: bool, normalise: bool
) -> tuple[ForwardHistory, np.ndarray]:
    tolerance = _TOLERANCE if component.is_underflow_safe and not normalise else 1.0
    with suppress(UnderflowError):
        return _run_forward(engine, component, sequences, ForwardOptions(SUM_PRODUCT, tolerance=tolerance), keep)
    return _run_forward(engine, component, sequences, ForwardOptions(LOG_SUM_PRODUCT), keep)


def _run_forward(
    engine: Engine, component: ConnectedComponent, sequences: Block, options: ForwardOptions, keep: bool
) -> tuple[ForwardHistory, np.ndarray]:
    history, scores = ForwardHistory(component, options, MAX_HISTORY_BYTES), np.empty(len(sequences))
    needs_bounds, upper_message = options.semiring == SUM_PRODUCT and not component.is_underflow_safe, None
    for frames, block in engine.iterate_blocks(sequences):
        block_pass = history.load_block(block)
        if block is not sequences:
            block.log_factors.clear()
        if needs_bounds:
            upper_message = block_pass.run_bounded_forward(upper_message)
        else:
            block_pass.run_forward()
        scores[frames] = block_pass.scores
        if not keep:
            history.discard_before(frames.stop)
    return history, scores


def iterate_backward_passes(
    history: ForwardHistory, requested: Mapping[int, np.ndarray | None], *, smoothed: bool = True
) -> Iterator[tuple[slice, Block, BackwardPass]]:
    """Yield the frames, the evidence and the backward pass of each block of `history`, from the last.

    Args:
        history: The forward passes.
        requested: As for `BackwardPass`.
        smoothed: Whether a frame's posterior is given the later frames too.
    """
    gradient = None
    for block_pass, (block,) in history.iterate_backwards():
        is_last = block_pass.is_last if smoothed else np.ones(len(block), bool)
        backward_pass = BackwardPass(block_pass, is_last, gradient, requested)
        gradient = backward_pass.incoming_gradient.copy()
        yield slice(block_pass.start, block_pass.start + len(block)), block, backward_pass


def compute_sequence_log_likelihoods(engine: Engine, evidence: Evidence) -> np.ndarray:
    """Return the log of the weighted sum over all paths for each sequence of `evidence`, shaped (sequences,).

    Raises:
        ZeroProbabilityError: No path is compatible with a sequence.
    """
    sequences = engine.partition.create_block(evidence)
    scores = engine.compute_constant_scores(sequences)
    for _ in iterate_forward_passes(engine, sequences, scores, keep=False):
        pass
    return sequences.sum_by_sequence(scores)


def compute_log_likelihood(engine: Engine, evidence: Evidence) -> float:
    """Return the sum of `compute_sequence_log_likelihoods(engine, evidence)`."""
    return float(compute_sequence_log_likelihoods(engine, evidence).sum())


def compute_sequence_marginals(
    engine: Engine, evidence: Evidence, queries: Sequence[Query], *, smoothed: bool = True, is_complete: bool = True
) -> tuple[dict[Any, np.ndarray], np.ndarray]:
    """Compute posteriors for any number of sequences, in one pass.

    Args:
        engine: The network, compiled with `queries` among its query variables.
        evidence: Encoded sequences.
        queries: Variable names, and scopes whose joint posterior is requested.
        smoothed: Whether each frame is given its whole sequence, or only the evidence up to it.
        is_complete: Whether the sequences must end in their `final` states.

    Returns:
        By query, probabilities shaped (frames, states) or (frames, *scope); and the log-likelihoods, shaped
        (sequences,). A variable's probabilities are 0 where it is absent. In a scope, it is in state 0 there.

    Raises:
        ZeroProbabilityError: No path is compatible with a sequence.
    """
    partition = engine.partition
    sequences = partition.create_block(evidence, is_complete=is_complete)
    scopes = {query: (VariableRef(query),) if isinstance(query, str) else query for query in queries}
    marginals = {
        query: np.empty((len(sequences), *(partition.state_counts[ref.name] for ref in scope)))
        for query, scope in scopes.items()
    }
    scores = engine.compute_constant_scores(sequences)
    for history in iterate_forward_passes(engine, sequences, scores, normalise=not smoothed):
        _read_component_marginals(engine, history, marginals, smoothed)
    for query, probabilities in marginals.items():
        if query in partition.known:
            probabilities[:] = sequences.known[scopes[query][0]][:, None] == np.arange(probabilities.shape[1])
        elif query in engine.query_factors and not engine.query_factors[query].hidden:
            for frames, block in engine.iterate_blocks(sequences):
                probabilities[frames] = _expand_query_posterior(engine, query, block, np.ones((len(block), 1)))
        if query in engine.network.absent:
            probabilities[sequences.get_initial_mask(engine.network.absent[scopes[query][0].name])] = 0
    return marginals, sequences.sum_by_sequence(scores)


def compute_marginals(
    engine: Engine, evidence: Evidence, queries: Sequence[Query], *, smoothed: bool = True
) -> Posteriors:
    """Do what `compute_sequence_marginals` does with the same arguments, and sum the log-likelihoods."""
    marginals, log_likelihoods = compute_sequence_marginals(engine, evidence, queries, smoothed=smoothed)
    return Posteriors(marginals, float(log_likelihoods.sum()))


def _read_component_marginals(
    engine: Engine, history: ForwardHistory, marginals: dict[Query, np.ndarray], smoothed: bool
) -> None:
    """Fill the `marginals` that the component of `history` answers."""
    component = history.component
    axes = {
        ref.name: axis for axis, ref in enumerate(component.plan.interface) if not ref.lag and ref.name in marginals
    }
    potentials = {
        query: index
        for query, factor in engine.query_factors.items()
        for index, potential in enumerate(component.potentials)
        if query in marginals and factor in potential.factors
    }
    if not smoothed and not potentials:
        for block_pass, _ in history.iterate_backwards() if axes else ():
            is_log = history.options.semiring == LOG_SUM_PRODUCT
            joint = np.exp(block_pass.messages) if is_log else block_pass.messages
            _write_interface_marginals(component, joint, axes, marginals, block_pass.start)
    elif axes or potentials:
        requested = dict.fromkeys(potentials.values())
        for frames, block, backward_pass in iterate_backward_passes(history, requested, smoothed=smoothed):
            if axes and len(component.plan.interface) == 1:
                backward_pass.compute_interface_posterior(out=marginals[component.plan.interface[0].name][frames])
            elif axes:
                joint = backward_pass.compute_interface_posterior()
                _write_interface_marginals(component, joint, axes, marginals, frames.start)
            for query, index in potentials.items():
                posterior = backward_pass.compute_frame_posterior(index)
                marginals[query][frames] = _expand_query_posterior(engine, query, block, posterior)


def _write_interface_marginals(
    component: ConnectedComponent,
    joint: np.ndarray,
    axes: Mapping[str, int],
    marginals: Mapping[Query, np.ndarray],
    start: int,
) -> None:
    """Sum the interface's `joint` posterior onto each of `axes`, for the frames of `marginals` from `start`."""
    joint = joint.reshape(-1, *component.interface_shape)
    for name, axis in axes.items():
        other_axes = tuple(other for other in range(1, joint.ndim) if other != axis + 1)
        marginals[name][start : start + len(joint)] = joint.sum(axis=other_axes) if other_axes else joint


def _expand_query_posterior(engine: Engine, query: Query, block: Block, posterior: np.ndarray) -> np.ndarray:
    """Convert the `posterior` of a query factor's row to the query's result.

    A summed variable is in its observed state, or else has the distribution that its parents' posterior predicts.
    """
    posterior = engine.query_factors[query].expand_posterior(block, posterior)
    if not isinstance(query, str) or query not in engine.partition.summed:
        return posterior
    table_factor = next(factor for factor in engine.factors if factor.name == query)
    predicted, labels = table_factor.predict_states(block, posterior), block.known[VariableRef(query)][:, None]
    return np.where(labels < 0, predicted, labels == np.arange(predicted.shape[1]))
