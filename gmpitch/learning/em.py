"""Fitting a network by expectation-maximisation (EM). Maximum likelihood is the case with nothing hidden."""

from dataclasses import dataclass

import numpy as np

from gmpitch.errors import Error
from gmpitch.inference.evidence import Evidence
from gmpitch.learning.e_step import EStepFactory, ExactEStep, ShardExecutor, run_locally
from gmpitch.learning.em_run import EMRun, list_trainable_cpds
from gmpitch.learning.options import TrainingOptions
from gmpitch.learning.start_search import StartSearch
from gmpitch.network.graph import Network
from gmpitch.progress import NO_PROGRESS, Progress

__all__ = ["FitResult", "ShardExecutor", "fit_network", "run_locally"]


@dataclass
class FitResult:
    """A fitted network.

    Attributes:
        network: A copy of the given network, with learned parameters.
        objective: The weighted log-likelihood plus the smoothing prior, at the chosen start and after each of its
            iterations on all the evidence, including those in the search: at most the last `iterations`.
        converged: Whether the last iteration gained less than the tolerance.
    """

    network: Network
    objective: list[float]
    converged: bool


def fit_network(
    network: Network,
    evidence: Evidence,
    options: TrainingOptions,
    seed: int,
    progress: Progress = NO_PROGRESS,
    executor: ShardExecutor = run_locally,
    create_e_step: EStepFactory = ExactEStep,
) -> FitResult:
    """Fit the discrete CPDs, and those of the continuous variables that the evidence names.

    Args:
        network: The network. Its values are starting values; those that it lacks come from a search over random starts.
        evidence: The encoded training data.
        options: The limits on iterations and starts.
        seed: The seed of the random starts.
        progress: Receives progress reports.
        executor: Decides where the E-steps on all of `evidence` run.
        create_e_step: Builds the E-step for a network.

    Raises:
        Error: There are no frames, a variable to learn has no values, or the evidence has probability 0.
    """
    if not len(evidence):
        raise Error("there are no frames to learn from")
    network = network.copy()
    prepare_cpds(network, evidence)
    map_shards = executor(evidence)
    history: list[float] = []
    if any(cpd.missing_parameters for cpd in list_trainable_cpds(network, evidence)):
        search = StartSearch(network, evidence, map_shards, create_e_step, np.random.default_rng(seed), progress)
        network, history = search.find_start(options.restarts, options.iterations)
    run = EMRun(network, evidence, map_shards, create_e_step)
    run.iterate(options.iterations, options.tolerance, is_final=True, progress=progress)
    history = [objective - history[-1] + run.objective[0] for objective in history[:-1]] + run.objective
    return FitResult(network, history[-options.iterations - 1 :], run.converged)


def prepare_cpds(network: Network, evidence: Evidence) -> None:
    """Show each CPD of `network` the training `evidence`, and average its tied starting values."""
    for name, continuous in network.continuous.items():
        if name in evidence.values:
            values = evidence.values[name]
            own_values = continuous.split_covariates(values)[0] if continuous.variable.covariates else values
            if continuous.missing_parameters and np.isnan(own_values).all():
                problem = "or lacks a lagged parent " if continuous.variable.covariates else ""
                raise Error(f"{name!r} is missing {problem}in every frame, so its parameters cannot be learned")
            continuous.prepare(values)
    for discrete in network.discrete.values():
        if discrete.variable.covariates:
            discrete.prepare(evidence.values[discrete.covariate_key])
    for cpd in list_trainable_cpds(network, evidence):
        for name in cpd.options.tied:
            if name in cpd.parameters:
                cpd.update(name, cpd.pool_tied_statistics(name, cpd.parameters[name]) / cpd.count_tied_copies(name))
