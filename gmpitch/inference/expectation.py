"""EM's E-step: the log-likelihood, and each CPD's expected statistics."""

import numpy as np

from gmpitch.inference.block_pass import convert_gradient
from gmpitch.inference.engine import Engine
from gmpitch.inference.evidence import Evidence
from gmpitch.inference.factors import ContinuousFactor, Factor, TableFactor
from gmpitch.inference.forward_backward import iterate_backward_passes, iterate_forward_passes
from gmpitch.inference.history import ForwardHistory
from gmpitch.inference.kernels.packing import add_rows
from gmpitch.inference.partition import Block
from gmpitch.network.cpd import Statistics
from gmpitch.runtime.compilation import allocate_padded

_CONSTANT_BLOCK_FRAMES = 2**14


def add_statistics(totals: dict[str, Statistics], name: str, statistics: Statistics) -> None:
    """Add the `statistics` of the CPD `name` to its running sums in `totals`."""
    if statistics:
        sums = totals.setdefault(name, {})
        for key, values in statistics.items():
            sums[key] = sums[key] + values if key in sums else values


def compute_expected_statistics(engine: Engine, evidence: Evidence) -> tuple[float, dict[str, Statistics]]:
    """Run the E-step on encoded `evidence`, and return the log-likelihood and the statistics of each trainable CPD.

    Raises:
        ZeroProbabilityError: No path is compatible with a sequence.
    """
    log_likelihoods, statistics = compute_sequence_statistics(engine, evidence)
    return float(log_likelihoods.sum()), statistics


def compute_sequence_statistics(engine: Engine, evidence: Evidence) -> tuple[np.ndarray, dict[str, Statistics]]:
    """Do what `compute_expected_statistics` does, but return each sequence's log-likelihood, shaped (sequences,)."""
    engine = engine.training_engine or engine
    sequences, collector = engine.partition.create_block(evidence), _StatisticsCollector()
    scores = np.zeros(len(sequences))
    if engine.constants:
        for start in range(0, len(sequences), _CONSTANT_BLOCK_FRAMES):
            frames = slice(start, start + _CONSTANT_BLOCK_FRAMES)
            block = sequences[frames]
            for factor in engine.constants:
                scores[frames] += collector.score_constant_factor(factor, block)
    for history in iterate_forward_passes(engine, sequences, scores):
        collector.add_component(history)
    return sequences.sum_by_sequence(scores), collector.get_statistics()


class _StatisticsCollector:
    """Sums statistics over blocks. Table factors count the uses of their entries, which are converted at the end."""

    def __init__(self) -> None:
        self._totals: dict[str, Statistics] = {}
        self._counts: dict[TableFactor, np.ndarray] = {}

    def get_statistics(self) -> dict[str, Statistics]:
        for factor, counts in self._counts.items():
            add_statistics(self._totals, factor.name, factor.convert_counts(counts))
        return self._totals

    def score_constant_factor(self, factor: Factor, block: Block) -> np.ndarray:
        """Count the frames of `block` for a factor whose variables are all known, and return their log scores."""
        if not (factor.is_trainable and isinstance(factor, ContinuousFactor)) or factor.is_neutral:
            if factor.is_trainable:
                self._add_posterior(factor, block, np.ones((len(block), 1)))
            return factor.compute_log_values(block)[:, 0]
        is_scored = factor.select_scored_frames(block)
        frames = slice(None) if is_scored is None else is_scored
        scores, states = np.zeros(len(block)), factor.compute_given_states(block)[frames]
        if len(states):
            log_likelihoods, statistics = factor.cpd.score_labelled_frames(block.values[factor.name][frames], states)
            scores[frames] = factor.apply_weight(log_likelihoods)
            add_statistics(self._totals, factor.name, statistics)
        return scores

    def add_component(self, history: ForwardHistory) -> None:
        """Run the backward pass of one component, and add the statistics of its trainable factors."""
        component, semiring = history.component, history.options.semiring
        trainable: dict[int, list[Factor]] = {}
        requested: dict[int, np.ndarray | None] = {}
        for index, potential in enumerate(component.potentials):
            if factors := [factor for factor in potential.factors if factor.is_trainable]:
                trainable[index], requested[index] = factors, None
                if potential.table is not None:
                    shape = component.get_packed_table(index, semiring).values.shape
                    requested[index] = allocate_padded(shape, zeros=True)
        if not requested:
            return
        for _, block, backward_pass in iterate_backward_passes(history, requested):
            for index, gradient in requested.items():
                if gradient is None:
                    posterior = backward_pass.compute_frame_posterior(index)
                    for factor in trainable[index]:
                        self._add_posterior(factor, block, posterior)
        for index, gradient in requested.items():
            if gradient is not None:
                packed = component.get_packed_table(index, semiring)
                counts = convert_gradient(component, index, semiring, packed, gradient)
                for factor in trainable[index]:
                    assert isinstance(factor, TableFactor)
                    self._add_table_counts(factor, counts, component.potentials[index].is_constant)

    def _add_posterior(self, factor: Factor, block: Block, posterior: np.ndarray) -> None:
        if isinstance(factor, TableFactor):
            add_rows(self._get_counts(factor), np.ascontiguousarray(factor.get_row_indices(block)), posterior)
        else:
            add_statistics(self._totals, factor.name, factor.compute_statistics(block, posterior))

    def _add_table_counts(self, factor: TableFactor, counts: np.ndarray, is_constant: bool) -> None:
        """Record the `counts` of a potential's table: the factor's own, or its `constant_rows` if `is_constant`."""
        if not is_constant or factor.constant_rows == [0, 1]:
            self._counts[factor] = counts
        else:
            add_rows(self._get_counts(factor), np.array(factor.constant_rows), counts)

    def _get_counts(self, factor: TableFactor) -> np.ndarray:
        if factor not in self._counts:
            self._counts[factor] = np.zeros(factor.table.shape)
        return self._counts[factor]
