"""Pseudo-residuals: each observation's quantile in its one-step-ahead forecast, mapped to a standard normal."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from gmpitch.errors import Error
from gmpitch.inference.covariates import compute_sequence_positions
from gmpitch.inference.evidence import Evidence
from gmpitch.inference.exact import ExactInference
from gmpitch.network.cpd import ContinuousCPD
from gmpitch.network.graph import Network

_BLOCK_VALUES = 2**20
_MAX_REVERSAL_ERROR = 1e-6  # radians
_MIN_TAIL_PROBABILITY = 1e-16  # A cumulative distribution cannot resolve an upper tail below this.


def compute_residuals(network: Network, evidence: Evidence, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Compute the pseudo-residuals of `network`'s variables `names` in encoded `evidence`, as (frames, size).

    Where a value has a probability mass of its own, as a count has, its quantile is the middle of that mass.
    """
    from scipy.special import ndtri

    residuals = {}
    for name in names:
        cpd, rows = network.continuous[name], evidence.values[name]
        predicted = _predict_parent_states(network, evidence, cpd)
        quantiles = np.empty((len(rows), cpd.size))
        block_length = max(1, _BLOCK_VALUES // (predicted.shape[1] * cpd.size))
        for start in range(0, len(rows), block_length):
            frames = slice(start, start + block_length)
            cumulative = (cpd.compute_cdf(rows[frames]) + cpd.compute_cdf(rows[frames], strict=True)) / 2
            quantiles[frames] = np.einsum("tj,tjd->td", predicted[frames], cumulative)
        quantiles[compute_sequence_positions(evidence.first) < network.absent.get(name, 0)] = np.nan
        if cpd.is_circular:  # A reversal lies on the cut of the circle, where its quantile is both 0 and 1.
            quantiles[abs(abs(rows[:, : cpd.size]) - np.pi) < _MAX_REVERSAL_ERROR] = np.nan
        residuals[name] = ndtri(np.clip(quantiles, _MIN_TAIL_PROBABILITY, 1 - _MIN_TAIL_PROBABILITY))
    return residuals


def _predict_parent_states(network: Network, evidence: Evidence, cpd: ContinuousCPD) -> np.ndarray:
    """Compute the distribution of the discrete parents of `cpd` before each frame's value, as (frames, joint states).

    Dividing a filtered posterior by the frame's likelihood would lose the states that the frame rules out. Instead,
    each continuous observation is attached one frame late, so that filtering sees it only from the next frame on.
    """
    parents = cpd.variable.parents
    if not parents:
        return np.ones((len(evidence), 1))
    name = cpd.variable.name
    if name in _list_same_frame_ancestors(network, network.discrete):
        raise Error(f"{name!r} has no pseudo-residuals: a discrete variable depends on it in the same frame")
    conditions = {*network.inputs, *_list_same_frame_ancestors(network, [name, *network.discrete])}
    cpds, values = network.remove_final_states().cpds, dict(evidence.values)
    cpds[f"{name}(predicted)"] = cpd  # An unobserved copy keeps the lags of `parents` in the plan.
    for delayed_name in (network.continuous.keys() & values.keys()) - conditions:
        variable = cpds[delayed_name].variable
        later_parents = tuple(
            parent if network.variables[parent.name].is_static else parent._replace(lag=parent.lag + 1)
            for parent in variable.parents
        )
        cpds[delayed_name].variable = replace(variable, parents=later_parents)
        values[delayed_name] = np.roll(values[delayed_name], 1, axis=0)
        values[delayed_name][evidence.first] = np.nan
    result = ExactInference(Network(cpds)).compute_marginals(
        Evidence(values, evidence.first), [parents], smoothed=False
    )
    return result.marginals[parents].reshape(len(evidence), -1)


def _list_same_frame_ancestors(network: Network, names: Collection[str]) -> set[str]:
    """List the variables that any of `names` depends on within a frame, directly or not."""
    ancestors: set[str] = set()
    for name in reversed(network.order):
        if name in names or name in ancestors:
            variable = network.variables[name]
            ancestors.update(parent.name for parent in (*variable.parents, *variable.covariates) if not parent.lag)
    return ancestors
