"""The E-step's interface, its exact implementation, and the executors that decide where it runs."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from gmpitch.inference.engine import Engine, EngineCache
from gmpitch.inference.evidence import Evidence
from gmpitch.inference.expectation import compute_expected_statistics
from gmpitch.inference.forward_backward import compute_log_likelihood
from gmpitch.learning.chain_e_step import ChainEStep, find_chain
from gmpitch.network.cpd import Statistics
from gmpitch.network.graph import Network

_MAX_CHAIN_SCORES = 6000  # Beyond this many frames times states, the engine's kernels repay its extra Python calls.

# The log-likelihood or its lower bound, and each variable's expected statistics.
Expectations = tuple[float, dict[str, Statistics]]
# Applies a task to each shard of the data, and returns the results.
ShardMapper = Callable[[Callable[[Evidence], Expectations]], Sequence[Expectations]]
# Splits the data into shards, in this process or on a cluster.
ShardExecutor = Callable[[Evidence], ShardMapper]


class EStep(Protocol):
    """The inference that EM runs on one network, whose parameters the M-step replaces. It can be pickled."""

    def compute_expectations(self, evidence: Evidence) -> Expectations:
        """Compute the objective and the expected statistics of `evidence`."""

    def compute_objective(self, evidence: Evidence) -> float:
        """Compute only the objective of `evidence`."""

    def refresh_parameters(self) -> None:
        """Read the network's parameters again."""

    def count_operations(self, evidence: Evidence) -> int:
        """Estimate the multiplications that one frame of `evidence` needs."""


EStepFactory = Callable[[Network], EStep]


class ExactEStep:
    """The forward-backward algorithm on `network`: by its compiled engines, or for a short chain by `ChainEStep`."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._engines = EngineCache(network)
        self._chain_evidence: Evidence | None = None
        self._chain_e_step: ChainEStep | None = None

    def __reduce__(self) -> tuple[type, tuple[Network]]:
        return ExactEStep, (self._network,)

    def compute_expectations(self, evidence: Evidence) -> Expectations:
        return self._run_chain(evidence) or compute_expected_statistics(self._get_engine(evidence), evidence)

    def compute_objective(self, evidence: Evidence) -> float:
        expectations = self._run_chain(evidence)
        return expectations[0] if expectations else compute_log_likelihood(self._get_engine(evidence), evidence)

    def refresh_parameters(self) -> None:
        self._engines.refresh_parameters()

    def count_operations(self, evidence: Evidence) -> int:
        return sum(component.operation_count for component in self._get_engine(evidence).components)

    def _get_engine(self, evidence: Evidence) -> Engine:
        return self._engines(evidence.pattern(self._network))

    def _run_chain(self, evidence: Evidence) -> Expectations | None:
        """Return the result of `ChainEStep`, or None unless it is the faster way and gives the exact answer."""
        if evidence is not self._chain_evidence:
            self._chain_evidence, self._chain_e_step = evidence, self._create_chain_e_step(evidence)
        if self._chain_e_step is None:
            return None
        log_likelihoods, statistics = self._chain_e_step.compute_expectations()
        log_likelihood = log_likelihoods.item()
        if self._chain_e_step.is_exact and log_likelihood > -np.inf:
            return log_likelihood, statistics
        self._chain_e_step = None
        return None

    def _create_chain_e_step(self, evidence: Evidence) -> ChainEStep | None:
        if (chain_cpds := find_chain(self._network, evidence)) is None:
            return None
        chain, emissions = chain_cpds
        scored_count = sum(
            not self._network.cpds[name].is_input for name in evidence.values if name in self._network.cpds
        )
        is_short = len(evidence) * chain.state_count <= _MAX_CHAIN_SCORES
        return ChainEStep(chain, emissions, evidence) if is_short and scored_count == len(emissions) else None


def run_locally(evidence: Evidence) -> ShardMapper:
    """The `ShardExecutor` that keeps all of `evidence` in this process, as one shard."""
    return lambda task: [task(evidence)]
