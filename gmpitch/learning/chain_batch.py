"""EM from many starts at once, for a network whose only hidden variable is one small chain.

Each CPD gets the start as an extra leading parent, so one call of its own scores, statistics or M-step serves all the
starts. On short data, dozens of starts then cost about as much as three would one by one.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gmpitch.inference.evidence import Evidence
from gmpitch.learning.chain_e_step import ChainEStep
from gmpitch.learning.starting_values import estimate_emission, estimate_table
from gmpitch.network.cpd import CPD, ContinuousCPD, DiscreteCPD, Statistics
from gmpitch.network.graph import Network
from gmpitch.network.variable import States, VariableRef

SomeCPD = TypeVar("SomeCPD", bound=CPD)


class ChainBatch:
    """EM runs that advance together.

    Args:
        starts: Networks that differ only in their parameters' values.
        evidence: The encoded training data.
        names: The variables of the CPDs that `find_chain` returns, with the chain first.

    Attributes:
        objectives: Each run's objective, without the terms that do not depend on the hidden variable.
        gains: Each run's gain in its last iteration.
    """

    def __init__(self, starts: Sequence[Network], evidence: Evidence, names: Sequence[str]) -> None:
        self._template, self._evidence = starts[0], evidence
        self._chain = _stack_cpds([start.discrete[names[0]] for start in starts])
        self._emissions = [_stack_cpds([start.cpds[name] for start in starts]) for name in names[1:]]
        self._e_step = ChainEStep(self._chain, self._emissions, evidence)
        self._statistics: dict[str, Statistics] = {}
        self.objectives, self.gains = np.full(len(starts), -np.inf), np.full(len(starts), np.inf)
        self._history: list[np.ndarray] = []
        self._was_exact = True

    @property
    def is_collapsed(self) -> np.ndarray:
        """For each run, whether a density has shrunk onto a few points."""
        is_collapsed = np.zeros(len(self.objectives), bool)
        for cpd in self._emissions:
            is_collapsed |= cpd.is_collapsed
        return is_collapsed

    def estimate_starts(self, guesses: np.ndarray, names: Sequence[str]) -> None:
        """Re-estimate the variables `names` in the last len(`guesses`) runs, from states shaped (runs, frames)."""
        run_count, state_count = len(self.objectives), self._chain.state_count
        kept_count = run_count - len(guesses)
        guesses = np.concatenate([guesses[:1].repeat(kept_count, axis=0), guesses])
        runs = np.arange(run_count)[:, None]
        for cpd in (self._chain, *self._emissions):
            name, previous = cpd.variable.name, dict(cpd.parameters)
            if name not in names:
                continue
            if isinstance(cpd, ContinuousCPD):
                estimate_emission(cpd, self._evidence.values[name], guesses)
            elif cpd is not self._chain and isinstance(cpd, DiscreteCPD):
                symbols = np.broadcast_to(self._evidence.values[name], guesses.shape)
                estimate_table(cpd, runs * state_count + guesses, symbols)
            elif self._chain.variable.has_lagged_parent:
                estimate_table(self._chain, runs * state_count + guesses[:, :-1], guesses[:, 1:])
            for key, values in cpd.parameters.items():
                cpd.parameters[key] = np.concatenate([previous[key][:kept_count], values[kept_count:]])

    def take_step(self, is_active: np.ndarray) -> None:
        """Advance every run by one iteration, whether or not `is_active` marks it."""
        self._run_m_step()
        log_likelihoods, self._statistics = self._e_step.compute_expectations()
        objectives = log_likelihoods + sum(cpd.compute_log_prior() for cpd in (self._chain, *self._emissions))
        self.gains, self.objectives = objectives - self.objectives, objectives
        # After an inexact E-step the objectives need not rise, so the history starts again.
        self._history = [*self._history, objectives] if self._was_exact else [objectives]
        self._was_exact = self._e_step.is_exact

    def keep_runs(self, indices: np.ndarray) -> None:
        """Discard all runs but those at `indices`, after the M-step that their next iteration would start with."""
        self._run_m_step()
        self.objectives, self.gains = self.objectives[indices], self.gains[indices]
        self._history = [objectives[indices] for objectives in self._history]
        self._chain = _select_fits(self._chain, indices)
        self._emissions = [_select_fits(cpd, indices) for cpd in self._emissions]
        self._e_step = ChainEStep(self._chain, self._emissions, self._evidence)

    def get_network(self, index: int) -> Network:
        """Return the network of the run at `index`."""
        network = self._template.copy()
        for cpd in (self._chain, *self._emissions):
            network.cpds[cpd.variable.name].parameters = {
                name: values[index] for name, values in cpd.parameters.items()
            }
        return network

    def get_history(self, index: int) -> list[float]:
        """Return the objective at each iteration of the run at `index`."""
        return [objectives.item(index) for objectives in self._history]

    def _run_m_step(self) -> None:
        if self._statistics:
            for cpd in (self._chain, *self._emissions):
                cpd.maximise(self._statistics[cpd.variable.name])
            self._statistics = {}


def _stack_cpds(cpds: Sequence[SomeCPD]) -> SomeCPD:
    """Combine `cpds` into one whose first parent selects among them."""
    batch, variable = cpds[0].copy(), cpds[0].variable
    batch.batch_axis_count = 1
    batch.variable = replace(
        variable,
        parents=(VariableRef("(start)"), *variable.parents),
        parent_states=(States(()), *variable.parent_states),
    )
    batch.parameters = {name: np.array([cpd.parameters[name] for cpd in cpds]) for name in batch.parameters}
    return _select_fits(batch, np.arange(len(cpds)))


def _select_fits(batch: SomeCPD, indices: np.ndarray) -> SomeCPD:
    """Return the fits of `batch` at `indices`, as another batch."""
    selected = batch.copy()
    fit_states = States(tuple(map(str, range(len(indices)))))
    selected.variable = replace(batch.variable, parent_states=(fit_states, *batch.variable.parent_states[1:]))
    selected.parameter_shapes = dict(selected.shapes())
    selected.parameters = {name: values[indices] for name, values in batch.parameters.items()}
    selected.is_collapsed = np.broadcast_to(batch.is_collapsed, len(next(iter(batch.parameters.values()))))[indices]
    return selected
