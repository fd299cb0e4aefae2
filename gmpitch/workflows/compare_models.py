"""Log-likelihood, AIC and BIC of networks on a table."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf, log
from typing import Any

import numpy as np

from gmpitch.errors import Error, UsageError, format_count, prefix_errors
from gmpitch.formats.evidence_sources import Observations, read_observations
from gmpitch.inference.covariates import compute_sequence_positions
from gmpitch.inference.errors import ZeroProbabilityError
from gmpitch.model.model import Model
from gmpitch.progress import NO_PROGRESS, Progress
from gmpitch.workflows.model_names import ResultRow, name_models


def compare(
    models: Model | Sequence[Model] | Mapping[str, Model], data: Any, *, progress: Progress = NO_PROGRESS
) -> list[ResultRow]:
    """Score models by their likelihood on the same data.

    Args:
        models: Fitted models that score the same variables, whatever their inputs; a mapping gives them names.
        data: Anything that `learn` takes.
        progress: Receives a note of the observed variables, and of evidence that a model finds impossible.

    Returns:
        One row per model, with `model`, `frames`, `log_likelihood`, `free_parameters`, `AIC` and `BIC`. BIC counts
        the frames as observations, except those that an autoregression conditions on.
    """
    data = list(data) if isinstance(data, Iterator) else data
    rows, expected_names = [], None
    for name, model in name_models(models).items():
        model.check_fitted()
        observations = read_observations(model.network, data)
        observations.report_variables(progress)
        frame_count = len(observations.evidence)
        if not frame_count:
            raise Error("there are no frames in the data")
        observed_names = sorted(observations.evidence.values.keys() - set(model.network.inputs))
        if expected_names not in (None, observed_names):
            raise UsageError(
                f"{name} observes {', '.join(observed_names)}, unlike the model before; they cannot be compared"
            )
        expected_names = observed_names
        log_likelihood = _compute_log_likelihood(name, model, observations, progress)
        network = model.network
        lags = [network.variables[key].max_lag if key in network.continuous else 0 for key in observed_names] or [0]
        if max(lags):
            frames = format_count(max(lags), "frame")
            progress.note(f"{name}: a lagged parent leaves {frames} unscored at the start of each sequence")
        scored_count = int(np.count_nonzero(compute_sequence_positions(observations.evidence.first) >= min(lags)))
        if model.is_approximate:
            progress.note(f"{name}: its log-likelihood is a mean-field lower bound")
        rows.append(
            {
                "model": name,
                "frames": frame_count,
                "log_likelihood": log_likelihood,
                "free_parameters": model.free_parameters,
                "AIC": 2 * model.free_parameters - 2 * log_likelihood,
                "BIC": model.free_parameters * log(max(scored_count, 1)) - 2 * log_likelihood,
            }
        )
    return rows


def _compute_log_likelihood(name: str, model: Model, observations: Observations, progress: Progress) -> float:
    """Return the log-likelihood, or minus infinity if the model finds the evidence impossible."""
    with prefix_errors(name):
        try:
            return model.log_likelihood(observations)
        except Error as error:
            if not isinstance(error.__cause__ or error, ZeroProbabilityError):
                raise
            progress.note(f"{name}: {error}")
            return -inf
