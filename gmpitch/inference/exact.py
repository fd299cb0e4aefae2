"""Exact inference behind the interface that a model's queries use."""

from collections.abc import Sequence

import numpy as np

from gmpitch.inference.engine import EngineCache, Query
from gmpitch.inference.evidence import Evidence
from gmpitch.inference.forward_backward import Posteriors, compute_log_likelihood, compute_marginals
from gmpitch.inference.k_best import find_k_best_paths
from gmpitch.inference.path_sampling import sample_posterior_paths
from gmpitch.inference.viterbi import ViterbiResult, find_best_path
from gmpitch.network.graph import Network


class ExactInference:
    """The `Inference` of the compiled engines of `network`. It also ranks paths, and filters."""

    is_approximate = False

    def __init__(self, network: Network) -> None:
        self.network = network
        self.engines = EngineCache(network)

    def decode(self, evidence: Evidence, beam: float | None, top_k: int | None) -> ViterbiResult:
        return find_best_path(self.engines(evidence.pattern(self.network)), evidence, beam=beam, top_k=top_k)

    def rank_paths(self, evidence: Evidence, path_count: int) -> list[ViterbiResult]:
        """Find the `path_count` best paths through `evidence`, best first."""
        return find_k_best_paths(self.engines(evidence.pattern(self.network)), evidence, path_count)

    def sample_paths(self, evidence: Evidence, path_count: int, rng: np.random.Generator) -> list[ViterbiResult]:
        draws = sample_posterior_paths(self.engines(evidence.pattern(self.network)), evidence, path_count, rng)
        return [ViterbiResult(draw.states, float(draw.log_probs.sum())) for draw in draws]

    def compute_marginals(self, evidence: Evidence, queries: Sequence[Query], *, smoothed: bool = True) -> Posteriors:
        """Unless `smoothed`, each frame is given only the evidence up to it."""
        engine = self.engines(evidence.pattern(self.network), tuple(queries))
        return compute_marginals(engine, evidence, queries, smoothed=smoothed)

    def compute_log_likelihood(self, evidence: Evidence) -> float:
        return compute_log_likelihood(self.engines(evidence.pattern(self.network)), evidence)
