"""The E-step of a network whose only hidden variable is one small chain, for one fit or a batch of them.

On a few hundred frames an E-step costs little more than its Python calls. This one makes a third as many as the
engine's, and runs each fit of a batch in its own vector lane. The CPDs supply their scores and statistics as usual.
"""

from collections.abc import Sequence

import numpy as np

from gmpitch.inference.evidence import Evidence
from gmpitch.learning.chain_kernel import LANES, count_symbols, run_forward_backward
from gmpitch.network.cpd import CPD, ContinuousCPD, DiscreteCPD, Statistics
from gmpitch.network.graph import Network
from gmpitch.network.variable import VariableRef

MAX_CHAIN_STATES = 16
_MIN_LOG_TRANSITION = -100.0  # With this floor and the kernel's on emissions, no message underflows or overflows.
# If every transition is at least this likely, the floors change no result by more than rounding error.
_MIN_EXACT_TRANSITION = 1e-30


def find_chain(network: Network, evidence: Evidence) -> tuple[DiscreteCPD, list[CPD]] | None:
    """Return the CPDs of the hidden chain and of its observed children, or None if `ChainEStep` does not apply."""
    hidden = [cpd for name, cpd in network.discrete.items() if name not in evidence.values]
    if len(hidden) != 1:
        return None
    chain, name = hidden[0], hidden[0].variable.name
    children = [
        cpd
        for child, cpd in network.cpds.items()
        if child in evidence.values and any(parent.name == name for parent in cpd.variable.parents)
    ]
    if not children or not all(map(_is_plain_factor, (chain, *children))):
        return None
    is_chain = chain.state_count <= MAX_CHAIN_STATES and chain.variable.parents in ((), (VariableRef(name, 1),))
    are_emissions = all(
        cpd.variable.parents == (VariableRef(name),)
        and cpd.variable.name not in network.parent_names
        and not (isinstance(cpd, DiscreteCPD) and cpd.variable.covariates)
        for cpd in children
    )
    return (chain, children) if is_chain and are_emissions and not chain.has_declared_zeros else None


def _is_plain_factor(cpd: CPD) -> bool:
    """Return whether `cpd` can be batched, and nothing in the recipe adds to or changes its scores."""
    variable, options = cpd.variable, cpd.options
    is_constrained = variable.is_static or variable.final_states or variable.observed is not None
    return cpd.supports_batching and options.weight == 1 and not options.offsets and not is_constrained


class ChainEStep:
    """Computes expectations for the CPDs that `find_chain` returns, or for batches of them.

    Args:
        chain: The hidden variable's CPD.
        emissions: The CPDs of its observed children.
        evidence: The encoded training data.

    Attributes:
        is_exact: Whether the floors on scores had no effect on the last result.
    """

    def __init__(self, chain: DiscreteCPD, emissions: Sequence[CPD], evidence: Evidence) -> None:
        self._chain, self._emissions, self._values = chain, emissions, evidence.values
        self._first = np.array(evidence.first)
        frame_count, state_count, self._fit_count = len(evidence), chain.state_count, chain.fit_count
        # Each frame has its own transition matrix, or else there is one for later frames and one for first frames.
        self._table_indices = np.arange(frame_count) if chain.variable.covariates else self._first.astype(np.int64)
        table_count = frame_count if chain.variable.covariates else 2
        self._tables = np.empty((table_count, self._fit_count, state_count, state_count))
        self._frame_lanes = np.empty((3, frame_count, state_count, LANES))
        self._table_lanes = np.empty((2, table_count, state_count, state_count, LANES))
        self.is_exact = True

    def compute_expectations(self) -> tuple[np.ndarray, dict[str, Statistics]]:
        """Return each fit's log-likelihood, and each CPD's statistics by variable."""
        scores, *other_scores = map(self._compute_scores, self._emissions)
        scores = sum(other_scores, scores).reshape(len(self._first), self._fit_count, -1)
        self._load_tables()
        posteriors, counts = np.empty((*scores.shape[1:], len(scores))), np.empty(self._tables.shape)
        log_likelihoods = np.empty(self._fit_count)
        inputs = (scores, self._tables, self._table_indices, self._first, self._frame_lanes, self._table_lanes)
        self.is_exact = run_forward_backward(*inputs, posteriors, counts, log_likelihoods) >= _MIN_EXACT_TRANSITION
        posterior = posteriors.reshape(-1, len(scores)).T
        statistics = {cpd.variable.name: self._compute_emission_statistics(cpd, posterior) for cpd in self._emissions}
        statistics[self._chain.variable.name] = self._compute_chain_statistics(counts)
        return log_likelihoods, statistics

    def _compute_scores(self, cpd: CPD) -> np.ndarray:
        """Compute the log factor of the observed child `cpd`, shaped (frames, fits x states)."""
        values = self._values[cpd.variable.name]
        if isinstance(cpd, ContinuousCPD):
            return cpd.log_factors(values)[0].reshape(len(values), -1)
        assert isinstance(cpd, DiscreteCPD)
        table = cpd.get_table().reshape(-1, cpd.state_count).T
        log_table = np.zeros((len(table) + 1, table.shape[1]))  # A missing value, -1, selects the extra row.
        with np.errstate(divide="ignore"):
            np.log(table, out=log_table[:-1])
        return log_table.take(values, axis=0)

    def _compute_emission_statistics(self, cpd: CPD, posterior: np.ndarray) -> Statistics:
        values = self._values[cpd.variable.name]
        if isinstance(cpd, ContinuousCPD):
            return cpd.statistics(values, posterior)
        assert isinstance(cpd, DiscreteCPD)
        counts = np.zeros((posterior.shape[1], cpd.state_count))
        count_symbols(np.ascontiguousarray(values), np.ascontiguousarray(posterior.T), counts)
        return {"probs": counts.reshape(*cpd.variable.parent_shape, -1)}

    def _load_tables(self) -> None:
        """Write the chain's current probabilities into `_tables`, shaped (tables, fits, states, states)."""
        chain, tables, shape = self._chain, self._tables, (self._fit_count, -1, self._chain.state_count)
        if chain.variable.covariates:
            log_tables = chain.compute_log_tables(self._values[chain.covariate_key])
            tables[:] = np.exp(np.maximum(log_tables, _MIN_LOG_TRANSITION)).reshape(len(tables), *shape)
            return
        tables[0] = chain.get_table().reshape(shape)
        tables[1] = chain.get_initial_table().reshape(shape) if chain.has_initial else tables[0]

    def _compute_chain_statistics(self, counts: np.ndarray) -> Statistics:
        """Convert `counts` (tables, fits, states, states) to the statistics of the hidden variable's CPD."""
        chain = self._chain
        if not chain.batch_axis_count:
            counts = counts[:, 0]
        if not chain.variable.has_lagged_parent:
            counts = counts.sum(axis=-2)
        if chain.variable.covariates:
            return chain.statistics(self._values[chain.covariate_key], counts)
        if chain.has_initial:
            return {"probs": counts[0], "initial": counts[1, ..., 0, :]}
        return {"probs": counts.sum(axis=0)}
