"""One run of expectation-maximisation from one set of starting values."""

from functools import partial

import numpy as np

from gmpitch.inference.evidence import Evidence
from gmpitch.inference.expectation import add_statistics
from gmpitch.learning.e_step import EStep, EStepFactory, Expectations, ShardMapper
from gmpitch.network.cpd import CPD, Statistics
from gmpitch.network.graph import Network
from gmpitch.progress import NO_PROGRESS, Progress


class EMRun:
    """A run that can be continued. Its network is always the one on which the last objective was measured.

    Args:
        network: The starting values. The run replaces the parameters of this network.
        evidence: The encoded training data.
        map_shards: Applies the E-step to each shard of `evidence`.
        create_e_step: Builds the E-step for `network`.

    Attributes:
        objective: The weighted log-likelihood plus the smoothing prior, at each iteration.
        converged: Whether the last iteration gained less than the tolerance.
    """

    def __init__(
        self, network: Network, evidence: Evidence, map_shards: ShardMapper, create_e_step: EStepFactory
    ) -> None:
        self.network = network
        self.objective: list[float] = []
        self.converged = False
        self._frame_count = len(evidence)
        self._map_shards = map_shards
        self._cpds = list_trainable_cpds(network, evidence)
        self._e_step = create_e_step(network)
        self._statistics: dict[str, Statistics] = {}

    @property
    def gain(self) -> float:
        """The last iteration's increase of the objective."""
        return self.objective[-1] - self.objective[-2] if len(self.objective) > 1 else np.inf

    @property
    def is_collapsed(self) -> bool:
        """Whether a density has shrunk onto a few points, which makes the objective meaningless."""
        return any(cpd.is_collapsed for cpd in self._cpds)

    def iterate(
        self, iterations: int, tolerance: float, *, is_final: bool = False, progress: Progress = NO_PROGRESS
    ) -> None:
        """Take EM steps.

        Args:
            iterations: The largest number of steps.
            tolerance: The gain in nats per frame below which the run has converged, or 0 to take every step.
            is_final: Whether the run will not be continued, so that its last E-step needs no statistics.
            progress: Receives each iteration's objective.
        """
        for iteration in range(1 if self.objective else 0, iterations + 1):
            if self.objective:
                for name, statistics in self._statistics.items():
                    self.network.cpds[name].maximise(statistics)
                self._e_step.refresh_parameters()
            self._run_e_step(needs_statistics=iteration < iterations or not is_final)
            self.converged = bool(tolerance and self.gain < tolerance * self._frame_count)
            total = iteration if self.converged or iteration == iterations else None
            progress.update("EM", iteration, total, f"{self.objective[-1] / self._frame_count:.5f} nats a frame")
            if self.converged:
                break

    def _run_e_step(self, *, needs_statistics: bool) -> None:
        objective = sum(cpd.options.weight * cpd.compute_log_prior() for cpd in self._cpds if cpd.options.weight)
        self._statistics = {}
        for shard_objective, shard_statistics in self._map_shards(
            partial(_evaluate_shard, self._e_step, needs_statistics)
        ):
            objective += shard_objective
            for name, statistics in shard_statistics.items():
                add_statistics(self._statistics, name, statistics)
        self.objective.append(float(objective))


def list_trainable_cpds(network: Network, evidence: Evidence) -> list[CPD]:
    """List the discrete CPDs of `network`, and those of the continuous variables that `evidence` names."""
    return [cpd for name, cpd in network.cpds.items() if name in network.discrete or name in evidence.values]


def _evaluate_shard(e_step: EStep, needs_statistics: bool, evidence: Evidence) -> Expectations:
    return e_step.compute_expectations(evidence) if needs_statistics else (e_step.compute_objective(evidence), {})
