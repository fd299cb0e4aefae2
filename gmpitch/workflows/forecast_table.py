"""The forecast of a table of evidence, as a table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gmpitch.errors import prefix_errors
from gmpitch.formats.evidence_sources import read_observations
from gmpitch.formats.evidence_tables import SEQUENCE_COLUMN, get_column_names
from gmpitch.formats.tables import format_table
from gmpitch.model.model import Model
from gmpitch.progress import Progress


def forecast_table(
    model: Model, path: Path, steps: int, *, inputs: Path | None, levels: Sequence[float], seed: int, progress: Progress
) -> str:
    """Forecast each sequence of the table at `path`, and return CSV with a row for each step.

    The columns are `sequence` if there are several, `step` from 1, P(NAME=STATE) for each discrete variable, and
    mean(NAME) and qLEVEL(NAME) for each continuous one. The other parameters are those of `Model.forecast`, and
    `progress` is told which variables are observed.
    """
    model.check_fitted()
    observations = read_observations(model.network, path)
    observations.report_variables(progress)
    with prefix_errors(path):
        forecast = model.forecast(observations, steps, inputs=inputs, levels=levels, seed=seed)
    if forecast.is_approximate:
        progress.note("Some steps are approximate: they were simulated, or inferred by mean field")
    sequence_names = observations.get_sequence_names()
    columns: dict[str, np.ndarray] = {}
    if len(sequence_names) > 1:
        columns[SEQUENCE_COLUMN] = np.repeat(np.array(sequence_names, object), steps)
    columns["step"] = np.tile(np.arange(1, steps + 1), len(sequence_names))
    for name, marginal in forecast.marginals.items():
        columns |= {
            f"P({name}={state})": values for state, values in zip(model.states[name], marginal.T.round(6), strict=True)
        }
    for name, means in forecast.means.items():
        for dimension, column in enumerate(get_column_names(model.network, name)):
            columns[f"mean({column})"] = means[:, dimension]
            columns |= {
                f"q{level:g}({column})": values[:, dimension] for level, values in forecast.quantiles[name].items()
            }
    return format_table(list(columns), zip(*(values.tolist() for values in columns.values()), strict=True))
