"""The methods of `Model` for statistical analysis: forecasts, standard errors and checks of the fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gmpitch.errors import Error, UsageError, format_unknown_name, prefix_errors
from gmpitch.formats.evidence_sources import Observations, read_observations
from gmpitch.inference.evidence import Evidence
from gmpitch.model.query_methods import QueryMethods, validate_seed
from gmpitch.options import validate_whole_number
from gmpitch.progress import NO_PROGRESS, Progress

if TYPE_CHECKING:
    from gmpitch.inference.fitted_densities import FittedDensity
    from gmpitch.inference.forecasts import Forecast

DEFAULT_LEVELS = (0.05, 0.5, 0.95)


class AnalysisMethods(QueryMethods):
    """A base class of `Model`. Each `evidence` or `data` takes the forms that the other queries take."""

    def forecast(
        self,
        evidence: Any,
        steps: int,
        *,
        inputs: Any = None,
        levels: Sequence[float] = DEFAULT_LEVELS,
        seed: int | None = 0,
    ) -> Forecast:
        """Compute the distribution of the frames that follow each sequence.

        Args:
            evidence: One or more sequences.
            steps: The number of frames to forecast.
            inputs: Evidence for the `input` variables in those frames: `steps` rows that all sequences share, or
                `steps` rows for each.
            levels: The probabilities of the quantiles.
            seed: The seed of the steps that are simulated: those that depend on a future continuous value.

        Returns:
            `.marginals[name]` for discrete variables; `.means[name]` and `.quantiles[name][level]` for continuous
            ones. Each has `steps` rows for each sequence in turn.
        """
        from gmpitch.inference.forecasts import compute_forecast

        step_count, rng = validate_whole_number("steps", steps, 1), np.random.default_rng(validate_seed(seed))
        if np.ndim(levels) != 1 or not all(
            isinstance(level, float | np.floating) and 0 < level < 1 for level in levels
        ):
            raise UsageError(f"found `levels=` {levels}; expected a list of probabilities between 0 and 1")
        with self._read_evidence(evidence) as (observations, _):
            if not len(observations.evidence):
                raise Error("the evidence has no frames; a forecast needs at least one, which may be missing")
            future_inputs = {} if inputs is None else self._read_future_inputs(inputs, observations, step_count)
        return compute_forecast(self._inference, observations.evidence, step_count, future_inputs, levels, rng)

    def estimate_standard_errors(
        self, data: Any, *, progress: Progress = NO_PROGRESS
    ) -> dict[str, dict[str, np.ndarray]]:
        """Estimate each parameter's standard error from the curvature of the log-likelihood.

        Args:
            data: The data that the model was fitted to.
            progress: Receives the progress of the Hessian, which takes about the square of `free_parameters` passes.

        Returns:
            Arrays shaped like `parameters`. A value that is not free has 0. One that is on the boundary of its range,
            or that the data does not determine, has NaN.
        """
        from gmpitch.learning.standard_errors import estimate_standard_errors

        self._require_exact_inference("standard errors")
        with self._read_evidence(data) as (observations, encoded):
            observations.report_variables(progress)
            return estimate_standard_errors(self.network, encoded, progress)

    def compute_residuals(self, evidence: Any, variables: Sequence[str] | None = None) -> dict[str, np.ndarray]:
        """Compute pseudo-residuals: each value's quantile given the frames before it, on the standard normal scale.

        If the model is right, they are independent and standard normal; for counts, approximately so.

        Args:
            evidence: One or more sequences.
            variables: The continuous variables to compute; by default all that are observed.

        Returns:
            By variable, an array shaped (frames, size), with NaN where the value is missing or is not scored.
        """
        from gmpitch.inference.residuals import compute_residuals

        self._require_exact_inference("pseudo-residuals")
        with self._read_evidence(evidence) as (observations, encoded):
            residuals = compute_residuals(self.network, encoded, self._select_continuous_variables(encoded, variables))
        return {name: observations.restore_row_order(values) for name, values in residuals.items()}

    def compute_fitted_densities(
        self, evidence: Any, variables: Sequence[str] | None = None
    ) -> dict[str, list[FittedDensity]]:
        """Compute what `gmpitch.plot_densities` draws for `evidence`, for each dimension of each of `variables`."""
        from gmpitch.inference.fitted_densities import compute_fitted_density

        densities, inference = {}, self._require_exact_inference("fitted densities")
        with self._read_evidence(evidence) as (_, encoded):
            for name in self._select_continuous_variables(encoded, variables):
                cpd, rows = self.network.continuous[name], encoded.values[name]
                posterior: np.ndarray = np.ones((len(encoded), 1))
                if parents := cpd.variable.parents:
                    joint = inference.compute_marginals(encoded, [parents]).marginals[parents]
                    posterior = joint.reshape(len(encoded), -1)
                densities[name] = [compute_fitted_density(cpd, rows, posterior, index) for index in range(cpd.size)]
        return densities

    def _select_continuous_variables(self, evidence: Evidence, names: Sequence[str] | None) -> list[str]:
        """Validate `names`, or list the observed variables whose CPDs have a cumulative distribution."""
        observed = [
            name
            for name, cpd in self.network.continuous.items()
            if name in evidence.values and not cpd.is_input and not np.isnan(evidence.values[name][:, : cpd.size]).all()
        ]
        if not observed:
            raise Error("the evidence has no values of a continuous variable")
        if names is None:
            # If none has one, the first raises the error that names its family.
            return [name for name in observed if self.network.continuous[name].implements("compute_cdf")] or observed
        names = [names] if isinstance(names, str) else list(names)
        unknown = [name for name in names if name not in observed]
        if unknown:
            raise Error(format_unknown_name("observed continuous variable", unknown[0], observed))
        return names

    def _read_future_inputs(self, inputs: Any, observations: Observations, step_count: int) -> dict[str, np.ndarray]:
        """Return each input's values, with `step_count` rows for each sequence of `observations` in turn."""
        with prefix_errors("`inputs=`"):
            future = read_observations(self.network, inputs)
        names, future_names = observations.get_sequence_names(), future.get_sequence_names()
        frames = np.arange(len(future.evidence))
        if len(frames) == step_count:
            frames = np.tile(frames, len(names))
        elif len(frames) != step_count * len(names) or (frames[future.evidence.first] % step_count).any():
            raise Error(f"`inputs=` has {len(frames)} rows; expected {step_count}, or as many for each sequence")
        elif future.sequence_names and observations.sequence_names:
            if sorted(future_names) != sorted(names):
                raise Error("`inputs=` names other sequences than the evidence does")
            index_by_name = {name: index for index, name in enumerate(future_names)}
            frames = frames.reshape(-1, step_count)[[index_by_name[name] for name in names]].ravel()
        return {name: values[frames] for name, values in future.evidence.values.items() if name in self.network.inputs}
