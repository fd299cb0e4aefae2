"""The search for starting values: random starts compete on a sample of the data, and the best on all of it."""

from collections.abc import Sequence
from contextlib import suppress
from math import ceil
from typing import NamedTuple, Protocol

import numpy as np

from gmpitch.inference.errors import ZeroProbabilityError
from gmpitch.inference.evidence import Evidence
from gmpitch.inference.partition import VariablePartition
from gmpitch.learning import segmentation
from gmpitch.learning.chain_batch import ChainBatch
from gmpitch.learning.chain_e_step import find_chain
from gmpitch.learning.chain_kernel import LANES
from gmpitch.learning.e_step import EStepFactory, ExactEStep, ShardMapper, run_locally
from gmpitch.learning.em_run import EMRun, list_trainable_cpds
from gmpitch.learning.starting_values import StartGenerator, list_observed_descendants
from gmpitch.network.constraints import SIMPLEX
from gmpitch.network.graph import Network
from gmpitch.progress import Progress

_SAMPLE_FRAMES = 3000
_SAMPLE_FRAMES_PER_PARAMETER = 20
_SAMPLE_WINDOWS = 30
_OPERATION_BUDGET = 2e8  # for one iteration of all the starts that run one by one
_MAX_BATCH_VALUES = 2**23
_MIN_EARLY_STOP_FRAMES = 1000  # On shorter data a full search is cheap.
_SCREENING_ITERATIONS = 10
_FINALIST_ITERATIONS = 200
_MAX_WAVES = 4
_MIN_AGREEING_SHARE = 0.75
_MAX_FINALISTS = 4
_FRESH_FINALISTS = 2
_SAMPLE_TOLERANCE = 1e-5  # nats per frame
_FINAL_TOLERANCE = 1e-7  # nats per frame
_DISTINCT_OBJECTIVES = 2e-4  # nats per frame
_PRUNING_HORIZON = 100  # A run is dropped if this many more iterations at its latest gain would not reach the best.
_UNIFORM_SHARE = 1e-3


class LocalOptimum(NamedTuple):
    """Where one run ended.

    Attributes:
        network: Its parameters.
        history: Its objective at each iteration, up to a constant. The last is that of `network`.
        is_collapsed: Whether a density shrank onto a few points.
    """

    network: Network
    history: list[float]
    is_collapsed: bool

    @property
    def objective(self) -> float:
        return self.history[-1]

    def get_rank(self) -> tuple[bool, float]:
        """Return a key that sorts the best optimum first, in the order of `rank_runs`."""
        return self.is_collapsed, -self.objective


class RunPool(Protocol):
    """EM runs on the same data. Each array has an entry for each run."""

    @property
    def objectives(self) -> np.ndarray: ...

    @property
    def gains(self) -> np.ndarray: ...

    @property
    def is_collapsed(self) -> np.ndarray: ...

    def take_step(self, is_active: np.ndarray) -> None:
        """Advance at least the runs that `is_active` marks by one iteration."""

    def keep_runs(self, indices: np.ndarray) -> None:
        """Discard all runs but those at `indices`."""

    def get_network(self, index: int) -> Network:
        """Return the network of the run at `index`."""

    def get_history(self, index: int) -> list[float]:
        """Return the objective at each iteration of the run at `index`."""


class SequentialPool:
    """A `RunPool` of any networks, whose `runs` advance one after another."""

    def __init__(self, runs: Sequence[EMRun]) -> None:
        self._runs = list(runs)

    @property
    def objectives(self) -> np.ndarray:
        return np.array([run.objective[-1] if run.objective else -np.inf for run in self._runs])

    @property
    def gains(self) -> np.ndarray:
        return np.array([run.gain for run in self._runs])

    @property
    def is_collapsed(self) -> np.ndarray:
        return np.array([run.is_collapsed for run in self._runs])

    def take_step(self, is_active: np.ndarray) -> None:
        for index in np.flatnonzero(is_active):
            self._runs[index].iterate(1, 0)

    def keep_runs(self, indices: np.ndarray) -> None:
        self._runs = [self._runs[index] for index in indices]

    def get_network(self, index: int) -> Network:
        return self._runs[index].network

    def get_history(self, index: int) -> list[float]:
        return self._runs[index].objective


class StartSearch:
    """Chooses values for the parameters that a network lacks.

    Args:
        network: The network, whose CPDs are prepared. It is not modified.
        evidence: The encoded training data.
        map_shards: Applies an E-step to all of `evidence`.
        create_e_step: Builds the E-step for a network.
        rng: The source of the random starts and of the sample.
        progress: Receives progress reports.
    """

    def __init__(
        self,
        network: Network,
        evidence: Evidence,
        map_shards: ShardMapper,
        create_e_step: EStepFactory,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self._network, self._evidence, self._map_shards = network, evidence, map_shards
        self._create_e_step, self._rng, self._progress = create_e_step, rng, progress
        self._generator = StartGenerator(network, evidence, rng)
        self._hidden = VariablePartition(network, evidence.pattern(network)).hidden

    def find_start(self, start_count: int | None, max_iterations: int) -> tuple[Network, list[float]]:
        """Compare random starts.

        Args:
            start_count: The number of starts, or None for as many as the model's cost allows.
            max_iterations: The most iterations that a start takes on evidence that is too long to use whole at first.

        Returns:
            The best network, and the objectives that led to it on all the evidence, up to a constant.
        """
        first = self._generator.draw_start()
        cpds = list_trainable_cpds(first, self._evidence)
        if start_count == 1 or not (self._hidden or any(cpd.has_latent_variables for cpd in cpds)):
            return first, []
        parameter_count = sum(cpd.free_parameters for cpd in cpds)
        sample = self._draw_sample(first, max(_SAMPLE_FRAMES, _SAMPLE_FRAMES_PER_PARAMETER * parameter_count))
        if not start_count and (pool := self._try_few_starts(first, sample)):
            best = list_optima(pool)[0]
            return (best.network, best.history) if sample is self._evidence else (self._smooth_tables(best.network), [])
        optima: list[LocalOptimum] = []
        for _ in range(1 if start_count else _MAX_WAVES):
            batch = self._create_batch(first, sample, start_count, parameter_count)
            pool = batch or self._create_sequential_pool(first, sample, start_count, parameter_count)
            optima = sorted(optima + self._find_optima(pool, sample), key=LocalOptimum.get_rank)
            # Where the best starts disagree there are many local optima, and a better one may have a small basin.
            tolerance = _DISTINCT_OBJECTIVES * len(sample)
            agreeing_count = sum(abs(optimum.objective - optima[0].objective) < tolerance for optimum in optima)
            if batch is None or agreeing_count >= _MIN_AGREEING_SHARE * len(optima):
                break
            first = self._generator.draw_start()
        best = optima[0] if sample is self._evidence else self._compare_finalists(optima, len(sample), max_iterations)
        return best.network, best.history

    def _find_optima(self, pool: RunPool, sample: Evidence) -> list[LocalOptimum]:
        """Screen the runs of `pool` on `sample`, and take the best quarter to convergence."""
        self._advance_runs(pool, "Comparing starts", _SCREENING_ITERATIONS, _SAMPLE_TOLERANCE * len(sample))
        pool.keep_runs(rank_runs(pool)[: ceil(len(pool.objectives) / 4)])
        tolerance = _FINAL_TOLERANCE if sample is self._evidence else _SAMPLE_TOLERANCE
        self._advance_runs(pool, "Refining the best starts", _FINALIST_ITERATIONS, tolerance * len(sample))
        return list_optima(pool)

    def _try_few_starts(self, first: Network, sample: Evidence) -> RunPool | None:
        """Return a small pool if it shows that the states are well separated, so that more starts would find no more.

        That is so if at least half of its runs converge within a few iterations, all to the best objective.
        """
        pool = self._create_batch(first, sample, LANES) if len(sample) >= _MIN_EARLY_STOP_FRAMES else None
        if pool is None:
            return None
        min_gain = _SAMPLE_TOLERANCE * len(sample)
        self._advance_runs(pool, "Trying a few starts", _SCREENING_ITERATIONS, min_gain)
        converged = pool.objectives[pool.gains < min_gain]
        is_unanimous = len(converged) >= LANES / 2 and converged.min() > pool.objectives.max() - 5 * min_gain
        return pool if is_unanimous and not pool.is_collapsed.any() else None

    def _draw_sample(self, start: Network, frame_count: int) -> Evidence:
        """Return about `frame_count` frames, or all the evidence if the sample would have probability 0."""
        if len(self._evidence) > 1.5 * frame_count:
            sample = sample_evidence(self._evidence, frame_count, self._rng)
            with suppress(ZeroProbabilityError):
                self._create_e_step(start).compute_objective(sample)
                return sample
        return self._evidence

    def _create_batch(
        self, first: Network, sample: Evidence, start_count: int | None, parameter_count: int = 0
    ) -> RunPool | None:
        """Return a pool whose runs advance together, or None if the network does not allow one."""
        chain_cpds = find_chain(first, sample) if self._create_e_step is ExactEStep else None
        if chain_cpds is None:
            return None
        chain, emissions = chain_cpds
        name, state_count = chain.variable.name, chain.state_count
        # A batch varies only these CPDs, and guesses only the chain's states.
        if self._hidden != [name] or any(cpd.has_latent_variables for cpd in first.cpds.values()):
            return None
        # Local optima multiply with the states and the parameters.
        start_count = start_count or LANES * int(np.clip(max(parameter_count - 10, 0) + 2 ** (state_count - 1), 4, 16))
        if start_count * len(sample) * state_count**2 > 4 * _MAX_BATCH_VALUES:
            return None
        # Clustering costs a Python call for each start, and matters more with many states.
        drawn_count = ceil(start_count * min(state_count**2 / 64, 0.5))
        starts = [first, *(self._generator.draw_start() for _ in range(drawn_count - 1))]
        names = [cpd.variable.name for cpd in (chain, *emissions)]
        batch = ChainBatch([starts[index % drawn_count] for index in range(start_count)], sample, names)
        guesses = self._draw_guesses(sample, name, start_count - drawn_count)
        batch.estimate_starts(guesses, list(filter(self._generator.is_learned_from_scratch, names)))
        return batch

    def _create_sequential_pool(
        self, first: Network, sample: Evidence, start_count: int | None, parameter_count: int
    ) -> RunPool:
        operation_count = self._create_e_step(first).count_operations(sample) + parameter_count
        start_count = start_count or int(np.clip(_OPERATION_BUDGET // (operation_count * len(sample)), 3, 40))
        names = [name for name in self._hidden if name not in sample.values]
        guessed_count = start_count // 2 if names else 0
        guesses = {name: self._draw_guesses(sample, name, guessed_count) for name in names}
        for name in names:
            if not self._generator.is_learned_from_scratch(name):  # Its given table may order the states in time.
                guesses[name][0] = segmentation.segment_evenly(sample.first, first.get_state_count(name))
        starts = [first, *(self._generator.draw_start() for _ in range(start_count - guessed_count - 1))]
        for index in range(guessed_count):
            starts.append(self._generator.estimate_start(sample, {name: guesses[name][index] for name in names}))
        return SequentialPool([EMRun(start, sample, run_locally(sample), self._create_e_step) for start in starts])

    def _draw_guesses(self, sample: Evidence, name: str, count: int) -> np.ndarray:
        """Draw `count` segmentations of `sample` into the states of the variable `name`, shaped (count, frames)."""
        observed = list_observed_descendants(self._network, sample, name)
        features = segmentation.compute_features(self._network, sample, observed, self._rng)
        return segmentation.draw_segmentations(features, self._network.get_state_count(name), count, self._rng)

    def _compare_finalists(self, optima: Sequence[LocalOptimum], sample_length: int, iterations: int) -> LocalOptimum:
        """Race the best distinct sorted `optima` on all the evidence, beside starts that never saw the sample."""
        starts: list[Network] = []
        previous_objective = np.inf
        for optimum in optima:
            is_distinct = abs(optimum.objective - previous_objective) > _DISTINCT_OBJECTIVES * sample_length
            if is_distinct and len(starts) < _MAX_FINALISTS:
                starts.append(self._smooth_tables(optimum.network))
                previous_objective = optimum.objective
        starts += [self._generator.draw_start() for _ in range(_FRESH_FINALISTS)]
        pool = SequentialPool([EMRun(start, self._evidence, self._map_shards, self._create_e_step) for start in starts])
        iterations = min(iterations, _FINALIST_ITERATIONS)
        self._advance_runs(pool, "Comparing finalists", iterations, _FINAL_TOLERANCE * len(self._evidence))
        return list_optima(pool)[0]

    def _smooth_tables(self, network: Network) -> Network:
        """Raise the learned probabilities near 0: an event that the sample lacks may occur in the rest of the data."""
        for cpd in network.cpds.values():
            for parameter in cpd.trainable_parameters:
                if cpd.get_constraint(parameter) is SIMPLEX and parameter in cpd.parameters:
                    probs = cpd.parameters[parameter]
                    cpd.update_probabilities(parameter, probs + (probs > 0) * _UNIFORM_SHARE / probs.shape[-1])
        return network

    def _advance_runs(self, pool: RunPool, task: str, iterations: int, min_gain: float) -> None:
        """Advance `pool` until each run gains less than `min_gain` or cannot catch the best, or for `iterations`."""
        is_active = np.ones(len(pool.objectives), bool)
        for iteration in range(1, iterations + 1):
            pool.take_step(is_active)
            objectives, gains = pool.objectives, pool.gains
            is_active = (gains >= min_gain) & (objectives + _PRUNING_HORIZON * gains >= objectives[rank_runs(pool)[0]])
            is_finished = iteration == iterations or not is_active.any()
            self._progress.update(task, iteration, iteration if is_finished else None)
            if is_finished:
                break


def rank_runs(pool: RunPool) -> np.ndarray:
    """Return the indices of the runs of `pool`, best first. A collapsed run ranks below all that are not."""
    return np.lexsort((-pool.objectives, pool.is_collapsed))


def list_optima(pool: RunPool) -> list[LocalOptimum]:
    """Return where each run of `pool` has ended, best first."""
    is_collapsed = pool.is_collapsed
    return [
        LocalOptimum(pool.get_network(index), pool.get_history(index), is_collapsed[index]) for index in rank_runs(pool)
    ]


def sample_evidence(evidence: Evidence, frame_count: int, rng: np.random.Generator) -> Evidence:
    """Draw about `frame_count` frames with `rng` from all parts of `evidence`, in their order.

    Windows are placed at random, one in each equal part of the data. A sequence no longer than a window is taken whole
    if it starts in one. Of a longer sequence that a window reaches, the start is kept and its windows are joined.
    """
    window_length, part_length = frame_count // _SAMPLE_WINDOWS, len(evidence) // _SAMPLE_WINDOWS
    offsets = np.arange(_SAMPLE_WINDOWS) * part_length + rng.integers(part_length - window_length, size=_SAMPLE_WINDOWS)
    is_selected = np.zeros(len(evidence), bool)
    is_selected[offsets[:, None] + np.arange(window_length)] = True
    starts = np.flatnonzero(evidence.first)
    lengths = np.diff(starts, append=len(evidence))
    is_short = lengths <= window_length
    is_reached = np.where(is_short, is_selected[starts], np.logical_or.reduceat(is_selected, starts))
    is_selected = np.repeat(is_reached, lengths) & (is_selected | evidence.first | np.repeat(is_short, lengths))
    return evidence[is_selected] if is_selected.any() else evidence
