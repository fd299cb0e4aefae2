"""`mixmax`: in each dimension, the larger of two sources that are Gaussian mixtures.

A pair of components has the density p1 C2 + p2 C1 = C1 C2 (h1 + h2) in a dimension, where p is a density, C its
cumulative distribution and h = p / C its reversed hazard. So a pair costs one sum and one product in each dimension,
and the rest is computed once for each component.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np
from pydantic import Field

from gmpitch.errors import Error, RecipeError
from gmpitch.network.cpd import CPD, CPDS, ContinuousCPD, CPDOptions
from gmpitch.network.cpds.mixture import Mixture
from gmpitch.runtime.compilation import inline_kernel, kernel
from gmpitch.runtime.simd import exp, log, maximum, minimum

_TABLE_LIMIT = 8.0  # The lookup table spans this many standard deviations on each side of the mean.
_ENTRIES_PER_DEVIATION = 256
_SHORTLIST_SIZE = 4  # Components are ranked by how well they pair with this many of the other source's best.


@cache
def _build_lookup_table() -> np.ndarray:
    """Tabulate log C and h of the standard normal distribution, shaped (entries, 2)."""
    from scipy.special import log_ndtr

    last_entry = _TABLE_LIMIT * _ENTRIES_PER_DEVIATION
    z = np.arange(-last_entry, last_entry + 1) / _ENTRIES_PER_DEVIATION
    return np.stack([log_ndtr(z), np.exp(-0.5 * z**2 - log_ndtr(z)) / np.sqrt(2 * np.pi)], axis=1)


@inline_kernel
def _score_pairs(
    log_cdfs: np.ndarray,
    hazards: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    workspace: np.ndarray,
    out: np.ndarray,
) -> None:
    """For components r = rows[i] and c = columns[j], out[i, j] = log_cdfs[r] + log_cdfs[c] + sum of log(h_r + h_c).

    `log_cdfs` (components,) includes the log weights, and `hazards` (components, size) holds h. `workspace` is shaped
    (size + 1, components).
    """
    size = hazards.shape[1]
    products = workspace[size]
    for j in range(len(columns)):
        products[j] = 1.0
        for d in range(size):
            workspace[d, j] = hazards[columns[j], d]
    for i in range(len(rows)):
        for j in range(len(columns)):
            out[i, j] = log_cdfs[rows[i]] + log_cdfs[columns[j]]
        for d in range(size):
            row_hazard, column_hazards = hazards[rows[i], d], workspace[d]
            for j in range(len(columns)):
                products[j] *= row_hazard + column_hazards[j]
            if d % 16 == 15 or d == size - 1:  # A product of 16 terms cannot underflow.
                for j in range(len(columns)):
                    out[i, j] += log(products[j])
                    products[j] = 1.0


@inline_kernel
def _select_best(ranks: np.ndarray, candidates: np.ndarray, count: int, out: np.ndarray) -> np.ndarray:
    """Return a view of `out` with the `count` `candidates` of the highest `ranks`, by insertion sort."""
    for index in range(len(candidates)):
        position = minimum(index, count)
        while position > 0 and ranks[out[position - 1]] < ranks[candidates[index]]:
            out[position] = out[position - 1]
            position -= 1
        out[position] = candidates[index]
    return out[: minimum(count, len(candidates))]


@kernel
def _score_state_pairs(
    values: np.ndarray,
    means: np.ndarray,
    inverse_deviations: np.ndarray,
    log_weights: np.ndarray,
    component_states: np.ndarray,
    split: int,
    keep: int,
    lookup_table: np.ndarray,
    indices: np.ndarray,
    hazards: np.ndarray,
    workspace: np.ndarray,
    pair_scores: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[t, s1, s2] = log of the sum, over the components of states s1 and s2, of weight1 weight2 density.

    The component arrays list source 1's components and, from index `split` on, source 2's. Only the `keep` best of
    each source are paired. A pair of states that has none of those pairs gets an additive estimate. The arrays from
    `indices` to `sums` are the workspace that `Mixmax.encode` allocates.
    """
    component_count, size = means.shape
    log_cdfs, ranks = workspace[size + 1], workspace[size + 2]
    first_ranks, second_ranks = workspace[size + 3], workspace[size + 4]
    sources = indices[0, :split], indices[0, split:]
    for t in range(len(values)):
        for k in range(component_count):
            log_cdf, rank = log_weights[k], 0.0
            for d in range(size):
                z = (values[t, d] - means[k, d]) * inverse_deviations[k, d]
                position = minimum(maximum(z, -_TABLE_LIMIT), _TABLE_LIMIT) + _TABLE_LIMIT
                entry = np.int64(position * _ENTRIES_PER_DEVIATION + 0.5)
                log_cdf += lookup_table[entry, 0] + _TABLE_LIMIT * minimum(z + _TABLE_LIMIT, 0.0)
                hazards[k, d] = lookup_table[entry, 1] * inverse_deviations[k, d]
            for d in range(0, size, 4):
                rank += 4 * log(hazards[k, d] + 0.1 * inverse_deviations[k, d])
            log_cdfs[k], ranks[k], first_ranks[k], second_ranks[k] = log_cdf, log_cdf + rank, -np.inf, -np.inf
        for ranking_round in range(3):
            ranked = sources[ranking_round % 2]
            shortlist = _select_best(ranks, sources[1 - ranking_round % 2], _SHORTLIST_SIZE, indices[1])
            _score_pairs(log_cdfs, hazards, shortlist, ranked, workspace, pair_scores)
            for j in range(len(ranked)):
                ranks[ranked[j]] = -np.inf
                for i in range(len(shortlist)):
                    ranks[ranked[j]] = maximum(ranks[ranked[j]], pair_scores[i, j])
        rows = _select_best(ranks, sources[0], keep, indices[1])
        columns = _select_best(ranks, sources[1], keep, indices[2])
        _score_pairs(log_cdfs, hazards, rows, columns, workspace, pair_scores)
        max_score = -np.inf
        for i in range(len(rows)):
            for j in range(len(columns)):
                max_score = maximum(max_score, pair_scores[i, j])
        for i in range(len(rows)):
            for j in range(len(columns)):
                relative_score = maximum(pair_scores[i, j] - max_score, -700.0)
                sums[component_states[rows[i]], component_states[columns[j]]] += exp(relative_score)
        for k in range(component_count):
            state_ranks = first_ranks if k < split else second_ranks
            state_ranks[component_states[k]] = maximum(state_ranks[component_states[k]], ranks[k])
        for s1 in range(sums.shape[0]):
            for s2 in range(sums.shape[1]):
                if sums[s1, s2]:
                    out[t, s1, s2], sums[s1, s2] = max_score + log(sums[s1, s2]), 0.0
                else:
                    out[t, s1, s2] = first_ranks[s1] + second_ranks[s2] - max_score


class MixmaxOptions(CPDOptions):
    """The options of a `mixmax`.

    Attributes:
        sources: Two variables with diagonal `mixture` CPDs, one for each parent, which hold the parameters.
        keep: The number of components of each source that survive pruning in a frame.
    """

    sources: tuple[str, str]
    keep: int = Field(64, ge=1)


@CPDS.register("mixmax")
class Mixmax(ContinuousCPD):
    """`encode` computes the log factors, since only the sources' parameters are learned."""

    Options = MixmaxOptions
    trained_separately = True

    def resolve_references(self, cpds: Mapping[str, CPD]) -> None:
        if len(self.variable.parents) != 2:
            raise Error("a mixmax CPD needs two parents")
        self._sources: list[Mixture] = []
        for name, parent in zip(self.options.sources, self.variable.parents, strict=True):
            source = cpds.get(name)
            if not isinstance(source, Mixture) or source.has_full_covariance or source.variable.parents != (parent,):
                raise RecipeError(("sources",), f"found {name!r}; expected a diagonal mixture whose parent is {parent}")
            if source.size != self.size:
                raise RecipeError(("sources",), f"{name!r} has size {source.size}; expected {self.size}")
            self._sources.append(source)

    def log_factors(self, values: np.ndarray) -> list[np.ndarray]:
        return [values]

    def encode(self, values: np.ndarray) -> np.ndarray:
        means, variances = zip(*(source.get_component_parameters() for source in self._sources), strict=True)
        log_weights = [np.maximum(source.compute_log_weights(), -700) for source in self._sources]
        component_count, split = sum(weights.size for weights in log_weights), log_weights[0].size
        out = np.empty((len(values), *self.variable.parent_shape), np.float32)
        _score_state_pairs(
            np.array(values, float, order="C"),
            np.concatenate(means),
            np.concatenate(variances) ** -0.5,
            np.concatenate([source_weights.ravel() for source_weights in log_weights]),
            np.concatenate([np.indices(source_weights.shape)[0].ravel() for source_weights in log_weights]),
            split,
            self.options.keep,
            _build_lookup_table(),
            np.tile(np.arange(component_count), (3, 1)),
            np.empty((component_count, self.size)),
            np.empty((self.size + 5, component_count)),
            np.empty((max(min(self.options.keep, split), _SHORTLIST_SIZE), component_count)),
            np.zeros(self.variable.parent_shape),
            out,
        )
        out[np.isnan(values).any(axis=1)] = 0
        return out

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        first_states, second_states = np.unravel_index(states, self.variable.parent_shape)
        return np.maximum(self._sources[0].sample(first_states, rng), self._sources[1].sample(second_states, rng))
