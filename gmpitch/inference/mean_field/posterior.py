"""Coordinate ascent on the evidence lower bound, one chain at a time.

With the other chains fixed, the best posterior of a chain is exact inference in its own network, given the expected
logs h of the factors that it shares with them. If that network's log-likelihood is log Z, the bound is

    sum over chains of (log Z - E[h])  +  sum over shared factors of E[log factor].

The same sum is a path's log probability when each posterior is that path's indicator, and log Z is the path's score.
"""

from collections.abc import Callable, Sequence

import numpy as np

from gmpitch.inference.evidence import Evidence
from gmpitch.inference.exact import ExactInference
from gmpitch.inference.expectation import add_statistics, compute_expected_statistics
from gmpitch.inference.mean_field.chains import Scope, build_chain_network, get_potential_name, partition_chains
from gmpitch.inference.mean_field.couplings import STARTING_SWEEP_COUNT, Coupling, build_couplings, get_observed_states
from gmpitch.inference.viterbi import ViterbiResult
from gmpitch.network.cpd import Statistics
from gmpitch.network.graph import Network

MAX_SWEEPS = 100
_TRIAL_SWEEPS = 3
_CHAIN_OVERHEAD = 2000  # the multiplications per frame that take as long as one chain, with its share of the starts
_TOLERANCE = 1e-6  # nats per frame gained by a sweep


class _Chain:
    """One chain's network and evidence, and the groups of shared factors that it belongs to.

    Attributes:
        own_score: log Z - E[h] at the last update.
    """

    def __init__(self, network: Network, evidence: Evidence, links: Sequence[tuple[Coupling, int]]) -> None:
        self.inference, self.evidence, self.links = ExactInference(network), evidence, links
        self.scopes = list(dict.fromkeys(coupling.groups[index].scope for coupling, index in links))
        self.own_score = 0.0

    def update_potentials(self, *, is_starting: bool = False) -> None:
        """Average the shared factors over the other chains, or take their weaker forms if `is_starting`."""
        potentials: dict[Scope, np.ndarray] = {}
        for coupling, index in self.links:
            group = coupling.groups[index]
            potential = coupling.compute_starting_potential(index) if is_starting else coupling.compute_potential(index)
            potentials[group.scope] = potentials.get(group.scope, 0) + potential.reshape(-1, *group.shape)
        self.evidence.values.update({get_potential_name(scope): values for scope, values in potentials.items()})

    def update_posterior(self, *, is_starting: bool = False) -> None:
        """Solve the chain's network under fresh potentials. `is_starting` is as for `update_potentials`."""
        self.update_potentials(is_starting=is_starting)
        self._set_posteriors(*self.inference.compute_marginals(self.evidence, self.scopes))

    def adopt_path(self, path: ViterbiResult) -> None:
        """Make the chain's posterior the indicator of `path`, which was scored with the current potentials."""
        indicators = {}
        for scope in self.scopes:
            indicator = np.zeros(self.evidence.values[get_potential_name(scope)].shape)
            indicator[np.arange(len(indicator)), *(np.roll(path.states[name], lag) for name, lag in scope)] = 1
            if any(ref.lag for ref in scope):
                indicator[self.evidence.first] = 0
            indicators[scope] = indicator
        self._set_posteriors(indicators, path.log_prob)

    def _set_posteriors(self, posteriors: dict[Scope, np.ndarray], log_score: float) -> None:
        self.own_score = log_score
        for scope in self.scopes:
            self.own_score -= np.vdot(posteriors[scope], self.evidence.values[get_potential_name(scope)])
        for coupling, index in self.links:
            coupling.set_posterior(index, posteriors[coupling.groups[index].scope].reshape(len(self.evidence), -1))


class FactorisedPosterior:
    """A posterior over independent chains, fitted to one set of evidence.

    Args:
        network: The network. After its parameters change, call `refresh_parameters`.
        evidence: Encoded evidence of any number of sequences.
        query_names: Discrete variables whose marginals will be read.
    """

    def __init__(self, network: Network, evidence: Evidence, query_names: Sequence[str] = ()) -> None:
        self.network, self.evidence = network, evidence
        self._partition = partition_chains(network, evidence.pattern(network), query_names)
        self._couplings = build_couplings(network, self._partition, evidence)
        self._chains = {
            index: self._build_chain(index) for index, cpds in enumerate(self._partition.cpds_by_chain) if index or cpds
        }
        self._is_started = False
        for coupling in self._couplings:
            coupling.refresh_parameters()

    def _build_chain(self, chain_index: int) -> _Chain:
        links = [
            (coupling, index)
            for coupling in self._couplings
            for index, group in enumerate(coupling.groups)
            if chain_index and group.chain == chain_index
        ]
        network = build_chain_network(
            self.network,
            self._partition.cpds_by_chain[chain_index],
            [name for name, chain in self._partition.chain_by_variable.items() if chain == chain_index],
            [coupling.groups[index].scope for coupling, index in links],
        )
        covariate_keys = [cpd.covariate_key for cpd in network.discrete.values() if cpd.variable.covariates]
        return _Chain(
            network, self.evidence.drop_variables(self.evidence.values.keys() - {*network.cpds, *covariate_keys}), links
        )

    def refresh_parameters(self) -> None:
        """Read the network's current parameters, and keep the posterior as the start of the next ascent."""
        for coupling in self._couplings:
            coupling.refresh_parameters()
        for chain in self._chains.values():
            chain.inference.engines.refresh_parameters()

    def maximise_bound(self, max_sweeps: int = MAX_SWEEPS) -> float:
        """Update each chain in turn, until the bound converges or for `max_sweeps` rounds, and return the bound."""
        if not self._is_started:
            self.select_best_start()
        return self._run_coordinate_ascent(_Chain.update_posterior, max_sweeps)

    def select_best_start(self) -> None:
        """Ascend briefly from the present posterior, if there is one, and from each start. Keep the best."""
        best_bound, best_posteriors = -np.inf, None
        for prepare_start in (lambda: self._is_started, self._start_from_weak_potentials, self._start_from_guess):
            if self._couplings and prepare_start():
                bound = self._run_coordinate_ascent(_Chain.update_posterior, _TRIAL_SWEEPS)
                if bound > best_bound:
                    best_bound, best_posteriors = bound, [list(coupling.posteriors) for coupling in self._couplings]
        for coupling, posteriors in zip(self._couplings, best_posteriors or (), strict=False):
            for index, posterior in enumerate(posteriors):
                coupling.set_posterior(index, posterior)
        self._is_started = True

    def _start_from_weak_potentials(self) -> bool:
        for coupling in self._couplings:
            coupling.reset_posteriors()
        for sweep in range(STARTING_SWEEP_COUNT):
            for coupling in self._couplings:
                coupling.begin_starting_sweep(sweep)
            for chain in self._chains.values():
                chain.update_posterior(is_starting=True)
        return True

    def _start_from_guess(self) -> bool:
        has_guess = [coupling.guess_posteriors() for coupling in self._couplings]
        return any(has_guess)

    def _run_coordinate_ascent(self, update: Callable[[_Chain], None], max_sweeps: int) -> float:
        score = -np.inf
        for _ in range(max_sweeps):
            for chain in self._chains.values():
                update(chain)
            previous_score, score = score, self._compute_score()
            if not self._couplings or score - previous_score <= _TOLERANCE * len(self.evidence):
                break
        return score

    def _compute_score(self) -> float:
        own_scores = sum(chain.own_score for chain in self._chains.values())
        return float(own_scores + sum(coupling.compute_expected_score() for coupling in self._couplings))

    def compute_marginal(self, name: str) -> np.ndarray:
        """After `maximise_bound`, return the posterior of the discrete variable `name`, shaped (frames, states)."""
        if name not in self._partition.chain_by_variable:
            return (
                get_observed_states(self.network, self.evidence, name)[:, None]
                == np.arange(self.network.get_state_count(name))
            ) * 1.0
        chain = self._chains[self._partition.chain_by_variable[name]]
        return chain.inference.compute_marginals(chain.evidence, [name]).marginals[name]

    def compute_statistics(self) -> dict[str, Statistics]:
        """After `maximise_bound`, return each CPD's expected statistics."""
        totals: dict[str, Statistics] = {}
        for chain in self._chains.values():
            engine = chain.inference.engines(chain.evidence.pattern(chain.inference.network))
            for name, statistics in compute_expected_statistics(engine, chain.evidence)[1].items():
                add_statistics(totals, name, statistics)
        for coupling in self._couplings:
            if coupling.cpd.free_parameters and (statistics := coupling.compute_statistics()):
                add_statistics(totals, coupling.cpd.variable.name, statistics)
        return totals

    def find_best_path(self, beam: float | None, top_k: int | None) -> ViterbiResult:
        """After `maximise_bound`, replace the posterior by a path: decode each chain until none improves."""
        paths = {}

        def decode_chain(chain: _Chain) -> None:
            chain.update_potentials()
            paths[chain] = chain.inference.decode(chain.evidence, beam, top_k)
            chain.adopt_path(paths[chain])

        log_prob = self._run_coordinate_ascent(decode_chain, MAX_SWEEPS)
        return ViterbiResult(self._join_states([paths[chain] for chain in self._chains.values()]), log_prob)

    def sample_paths(self, path_count: int, rng: np.random.Generator) -> list[ViterbiResult]:
        """After `maximise_bound`, draw `path_count` paths with `rng`. The last one replaces the posterior."""
        draws = [chain.inference.sample_paths(chain.evidence, path_count, rng) for chain in self._chains.values()]
        results = []
        for paths in zip(*draws, strict=True):
            for chain, path in zip(self._chains.values(), paths, strict=True):
                chain.adopt_path(path)
            results.append(ViterbiResult(self._join_states(paths), self._compute_score()))
        return results

    def _join_states(self, paths: Sequence[ViterbiResult]) -> dict[str, np.ndarray]:
        """Take each discrete variable from its own chain's path, or from the evidence."""
        paths_by_chain, chain_by_variable = (
            dict(zip(self._chains, paths, strict=True)),
            self._partition.chain_by_variable,
        )
        return {
            name: paths_by_chain[chain_by_variable[name]].states[name]
            if name in chain_by_variable
            else get_observed_states(self.network, self.evidence, name).copy()
            for name in self.network.discrete
        }

    def count_operations(self) -> int:
        """Estimate the multiplications that one sweep needs for each frame."""
        return sum(cpd.free_parameters for cpd in self.network.cpds.values()) + _CHAIN_OVERHEAD * len(self._chains)
