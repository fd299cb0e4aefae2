"""Mean field behind the interfaces of a model's queries and of EM's E-step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gmpitch.inference.evidence import Evidence
from gmpitch.inference.forward_backward import Posteriors
from gmpitch.inference.mean_field.posterior import FactorisedPosterior
from gmpitch.inference.viterbi import ViterbiResult
from gmpitch.network.cpd import Statistics
from gmpitch.network.graph import Network

_SWEEPS_PER_E_STEP = 1
# The posterior can stay in an optimum that only the early parameters favoured.
_RESTART_CALLS = (4, 8, 16, 32, 64, 128)


class ApproximatePath(ViterbiResult):
    """A path that mean field found or drew. It need not be the best, but `log_prob` is its exact log probability."""

    is_approximate = True


class ApproximatePosteriors(Posteriors):
    """Mean-field marginals, whose `log_likelihood` is a lower bound."""

    is_approximate = True


class MeanFieldInference:
    """The `Inference` of a posterior in which the chains of `network` are independent."""

    is_approximate = True

    def __init__(self, network: Network) -> None:
        self.network = network

    def decode(self, evidence: Evidence, beam: float | None, top_k: int | None) -> ViterbiResult:
        posterior = FactorisedPosterior(self.network, evidence)
        posterior.maximise_bound()
        return ApproximatePath(*posterior.find_best_path(beam, top_k))

    def sample_paths(self, evidence: Evidence, path_count: int, rng: np.random.Generator) -> list[ViterbiResult]:
        posterior = FactorisedPosterior(self.network, evidence)
        posterior.maximise_bound()
        return [ApproximatePath(*path) for path in posterior.sample_paths(path_count, rng)]

    def compute_marginals(self, evidence: Evidence, queries: Sequence[Any]) -> Posteriors:
        posterior = FactorisedPosterior(self.network, evidence, queries)
        bound = posterior.maximise_bound()
        return ApproximatePosteriors({name: posterior.compute_marginal(name) for name in queries}, bound)

    def compute_log_likelihood(self, evidence: Evidence) -> float:
        return FactorisedPosterior(self.network, evidence).maximise_bound()


class MeanFieldEStep:
    """The E-step of variational EM on `network`. It resumes from its last posterior, so the bound never falls."""

    def __init__(self, network: Network) -> None:
        self._network, self._call_count = network, 0
        self._posterior: FactorisedPosterior | None = None

    def compute_expectations(self, evidence: Evidence) -> tuple[float, dict[str, Statistics]]:
        posterior = self._get_posterior(evidence)
        self._call_count += 1
        if self._call_count in _RESTART_CALLS:
            posterior.select_best_start()
        return posterior.maximise_bound(_SWEEPS_PER_E_STEP), posterior.compute_statistics()

    def compute_objective(self, evidence: Evidence) -> float:
        return self._get_posterior(evidence).maximise_bound()

    def refresh_parameters(self) -> None:
        if self._posterior is not None:
            self._posterior.refresh_parameters()

    def count_operations(self, evidence: Evidence) -> int:
        return _SWEEPS_PER_E_STEP * self._get_posterior(evidence).count_operations()

    def _get_posterior(self, evidence: Evidence) -> FactorisedPosterior:
        if self._posterior is None or self._posterior.evidence is not evidence:
            self._posterior = FactorisedPosterior(self._network, evidence)
        return self._posterior
