"""The pseudo-residuals of a table of evidence, appended to it as columns."""

from pathlib import Path

from gmpitch.errors import prefix_errors
from gmpitch.formats.evidence_sources import read_observations
from gmpitch.formats.evidence_tables import ResultColumn, append_result_columns, get_column_names
from gmpitch.model.model import Model
from gmpitch.plotting.diagnostics import plot_densities, plot_residuals
from gmpitch.progress import Progress


def append_residuals(model: Model, path: Path, *, plot: Path | None, densities: Path | None, progress: Progress) -> str:
    """Return a table as CSV, with residual(NAME) for each continuous column.

    Args:
        model: A fitted model.
        path: The table.
        plot: Draw the residuals to this file.
        densities: Draw the fitted densities over the data to this file.
        progress: Is told which variables are observed.
    """
    model.check_fitted()
    observations = read_observations(model.network, path)
    observations.report_variables(progress)
    with prefix_errors(path):
        residuals = model.compute_residuals(observations)
    if plot:
        plot_residuals(residuals, path=plot)
    if densities:
        plot_densities(model, observations, path=densities)
    columns = {
        f"residual({column})": ResultColumn(column_values.round(6))
        for name, values in residuals.items()
        for column, column_values in zip(get_column_names(model.network, name), values.T, strict=True)
    }
    assert observations.table is not None
    return append_result_columns(observations.table, columns)
