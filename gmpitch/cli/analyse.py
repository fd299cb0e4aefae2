"""The commands that analyse a fitted network on a table: `estimates`, `forecast` and `residuals`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gmpitch
from gmpitch.cli import options
from gmpitch.cli.console import show_progress, write_result, write_rows
from gmpitch.formats.files import check_outputs

TablePath = Annotated[Path, Argument(metavar="TABLE", help="A table of evidence.")]
ModelName = Annotated[str, Option("-m", "--model", metavar="MODEL", help="A model file, recipe or shipped name.")]


def run_estimates(table: TablePath, model: ModelName, output: options.Output = None) -> None:
    """Tabulate a model's parameters with their standard errors, given the table that it was fitted to."""
    check_outputs([output], [table, model])
    with show_progress() as progress:
        rows = gmpitch.tabulate_estimates(gmpitch.load(model), table, progress=progress)
    write_rows(rows, output, significant_digits=6)


def run_forecast(
    table: TablePath,
    model: ModelName,
    output: options.Output = None,
    steps: Annotated[int, Option(min=1, metavar="N", help="The frames to forecast after each sequence.")] = 1,
    inputs: Annotated[Path | None, Option(metavar="TABLE", help="The inputs' values in those frames.")] = None,
    level: Annotated[
        list[float] | None, Option(metavar="P", help="A quantile to give; repeatable (default: 0.05, 0.5, 0.95).")
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Forecast the frames after each sequence of a table: state probabilities, means and quantiles."""
    from gmpitch.model.analysis_methods import DEFAULT_LEVELS
    from gmpitch.workflows.forecast_table import forecast_table

    check_outputs([output], [table, model, inputs])
    with show_progress() as progress:
        text = forecast_table(
            gmpitch.load(model),
            table,
            steps,
            inputs=inputs,
            levels=level or DEFAULT_LEVELS,
            seed=seed,
            progress=progress,
        )
    write_result(text, output)


def run_residuals(
    table: TablePath,
    model: ModelName,
    output: options.Output = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the residuals, their quantiles and autocorrelation.")
    ] = None,
    densities: Annotated[Path | None, Option(metavar="FILE", help="Draw the fitted densities over the data.")] = None,
) -> None:
    """Add each continuous column's pseudo-residuals to a table. They are standard normal if the model is right."""
    from gmpitch.workflows.residual_table import append_residuals

    check_outputs([output, plot, densities], [table, model])
    with show_progress() as progress:
        text = append_residuals(gmpitch.load(model), table, plot=plot, densities=densities, progress=progress)
    write_result(text, output)
