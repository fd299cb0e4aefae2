"""The interface between a model's queries and an inference method."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from gmpitch.inference.evidence import Evidence
from gmpitch.inference.forward_backward import Posteriors
from gmpitch.inference.viterbi import ViterbiResult
from gmpitch.network.graph import Network


class Inference(Protocol):
    """Answers queries on encoded evidence of any number of sequences.

    Results cover the sequences end to end, and scores are summed over them.
    """

    network: Network
    is_approximate: bool

    def __init__(self, network: Network) -> None: ...

    def decode(self, evidence: Evidence, beam: float | None, top_k: int | None) -> ViterbiResult:
        """Find the best path, keeping only states within `beam` nats of the best, and only `top_k` of them."""

    def sample_paths(self, evidence: Evidence, path_count: int, rng: np.random.Generator) -> list[ViterbiResult]:
        """Draw `path_count` paths from the posterior of `evidence` with `rng`."""

    def compute_marginals(self, evidence: Evidence, queries: Sequence[Any]) -> Posteriors:
        """Compute the posteriors of `queries` given `evidence`: names or, if exact, also tuples of references."""

    def compute_log_likelihood(self, evidence: Evidence) -> float:
        """Compute the log probability of `evidence`, or a lower bound if the method is approximate."""
