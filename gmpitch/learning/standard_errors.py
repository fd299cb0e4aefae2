"""Standard errors from the observed information, carried to each parameter's own scale by the delta method."""

from itertools import pairwise

import numpy as np

from gmpitch.errors import Error
from gmpitch.inference.evidence import Evidence
from gmpitch.inference.exact import ExactInference
from gmpitch.learning.curvature import Curvature, measure_curvature
from gmpitch.network.graph import Network
from gmpitch.progress import Progress

MAX_FREE_PARAMETERS = 500  # The Hessian takes about the square of this many passes over the data.
_JACOBIAN_STEP = 0.01  # in units of `Curvature.coordinate_steps`
_MAX_FLAT_SHARE = 0.02


class _PackedNetwork:
    """A copy of a network whose free parameters are set from one unconstrained vector."""

    def __init__(self, network: Network, evidence: Evidence) -> None:
        self._evidence, self._inference = evidence, ExactInference(network.copy())
        self.cpds = {name: cpd for name, cpd in network.cpds.items() if cpd.free_parameters}
        vectors = [cpd.pack_parameters() for cpd in self.cpds.values()]
        self.estimate = np.concatenate([np.zeros(0), *vectors])
        offsets = np.cumsum([0, *map(len, vectors)])
        self._slices = [slice(start, stop) for start, stop in pairwise(offsets)]
        self._current = self.estimate

    def compute_objective(self, vector: np.ndarray) -> float:
        """Return what EM maximises: the log-likelihood, plus the smoothing prior if there is one."""
        # The search for a step tries vectors far from the estimate, where values overflow.
        with np.errstate(all="ignore"):
            try:
                self._assign(vector)
                self._inference.engines.refresh_parameters()
                cpds = self._inference.network.cpds
                log_prior = sum(cpds[name].options.weight * cpds[name].compute_log_prior() for name in self.cpds)
                return self._inference.compute_log_likelihood(self._evidence) + float(log_prior)
            except (Error, np.linalg.LinAlgError):
                if vector is self.estimate:
                    raise
                return -np.inf

    def compute_values(self, vector: np.ndarray) -> np.ndarray:
        """Return every entry of every parameter of `cpds`, flattened and joined."""
        self._assign(vector)
        cpds = self._inference.network.cpds
        return np.concatenate(
            [cpds[name].parameters[key].ravel() for name in self.cpds for key in self.cpds[name].parameters]
        )

    def _assign(self, vector: np.ndarray) -> None:
        is_changed = vector != self._current
        for (name, cpd), indices in zip(self.cpds.items(), self._slices, strict=True):
            if is_changed[indices].any():
                unpacked = cpd.copy()
                unpacked.unpack_parameters(vector[indices])
                self._inference.network.cpds[name].parameters = unpacked.parameters
        self._current = vector


def estimate_standard_errors(
    network: Network, evidence: Evidence, progress: Progress
) -> dict[str, dict[str, np.ndarray]]:
    """Estimate the standard error of each parameter value of `network`.

    Args:
        network: A network at a maximum of the likelihood of `evidence`.
        evidence: The encoded data that it was fitted to.
        progress: Receives the progress of the Hessian.

    Returns:
        Arrays shaped like the parameters, by variable and parameter name. A value that is not free has 0. One that is
        on the boundary of its range, or that the data does not determine, has NaN.
    """
    free_count = sum(cpd.free_parameters for cpd in network.cpds.values())
    if free_count > MAX_FREE_PARAMETERS:
        raise Error(f"it has {free_count:,} free parameters; standard errors need at most {MAX_FREE_PARAMETERS}")
    for name, cpd in network.continuous.items():
        if cpd.trained_separately and cpd.free_parameters:
            raise Error(f"{name!r} has {cpd.description}, which is not fitted by maximum likelihood")
    result = {
        name: {key: np.zeros(values.shape) for key, values in cpd.parameters.items()}
        for name, cpd in network.cpds.items()
    }
    if free_count:
        packed = _PackedNetwork(network, evidence)
        errors = _apply_delta_method(packed, measure_curvature(packed.compute_objective, packed.estimate, progress))
        for name in packed.cpds:
            for array in result[name].values():
                array[...], errors = errors[: array.size].reshape(array.shape), errors[array.size :]
    return result


def _apply_delta_method(packed: _PackedNetwork, curvature: Curvature) -> np.ndarray:
    """Return the standard error of each of `packed.compute_values`."""
    estimate, steps = packed.estimate, curvature.coordinate_steps
    values = packed.compute_values(estimate)
    differences = [
        packed.compute_values(estimate + step) - packed.compute_values(estimate - step)
        for step in _JACOBIAN_STEP * np.diag(steps)
    ]
    jacobian = np.stack(differences, axis=1) / (2 * _JACOBIAN_STEP)
    errors = np.linalg.norm(jacobian / np.where(steps > 0, steps, 1) @ curvature.covariance_factor, axis=1)
    flat_sensitivities = np.linalg.norm(jacobian @ curvature.flat_directions, axis=1)
    is_undetermined = flat_sensitivities > _MAX_FLAT_SHARE * np.linalg.norm(jacobian, axis=1)
    for index in curvature.boundary_indices:
        # A value is on the boundary if it moves with this coordinate alone, or in proportion to it.
        changes = abs(packed.compute_values(estimate + (np.arange(len(estimate)) == index)) - values)
        is_undetermined |= changes > np.where(errors > 0, 0.5, 1e-13) * abs(values)
    return np.where(is_undetermined, np.nan, errors)
