"""Figures for checking a fitted model: its densities over the data, and its pseudo-residuals."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from gmpitch.errors import UsageError
from gmpitch.formats.evidence_tables import get_column_names
from gmpitch.formats.files import PathLike
from gmpitch.inference.fitted_densities import FittedDensity
from gmpitch.model.model import Model
from gmpitch.plotting.figures import MAX_COLUMN_COUNT, create_figure, escape_text, save_figure

_MAX_PANEL_COUNT = 12
_MAX_STATE_COUNT = 10
_MAX_LAG = 30


def plot_densities(
    model: Model, evidence: Any, variables: Sequence[str] | None = None, *, path: PathLike | None = None
) -> Any:
    """Draw a histogram of each continuous variable under the fitted density of each state, and their sum.

    Each state's density is weighted by its share of the frames, and averaged over their covariates.

    Args:
        model: A fitted model.
        evidence: The data, as for `Model.decode`.
        variables: The continuous variables to draw; by default all that are observed. At most 12 dimensions are drawn.
        path: A PNG, JPEG, PDF or SVG file to write.

    Returns:
        The matplotlib figure.
    """
    densities = model.compute_fitted_densities(evidence, variables)
    panels = [
        (name, column, density)
        for name, own_densities in densities.items()
        for column, density in zip(get_column_names(model.network, name), own_densities, strict=True)
    ][:_MAX_PANEL_COUNT]
    column_count = min(len(panels), 2)
    row_count = (len(panels) + 1) // 2
    figure = create_figure(1 + 5 * column_count, 3.6 * row_count)
    for index, (name, column, density) in enumerate(panels, 1):
        axes = figure.add_subplot(row_count, column_count, index)
        _draw_density(axes, density, _label_joint_states(model, name))
        axes.set_xlabel(escape_text(column))
    return save_figure(figure, path)


def _label_joint_states(model: Model, name: str) -> list[str]:
    parents = model.network.variables[name].parents
    labels = [[f"{parent} = {state}" for state in model.states[parent.name]] for parent in parents]
    return [", ".join(combination) for combination in product(*labels)]


def _draw_density(axes: Any, density: FittedDensity, state_labels: Sequence[str]) -> None:
    axes.stairs(density.histogram, density.bin_edges, fill=True, color="0.85", label="data")
    style = {"marker": "o", "markersize": 2.5} if density.is_discrete else {}
    if len(state_labels) > 1:
        for state in np.sort(np.argsort(-density.state_densities.sum(axis=0))[:_MAX_STATE_COUNT]):
            axes.plot(
                density.points, density.state_densities[:, state], label=escape_text(state_labels[state]), **style
            )
    total = density.state_densities.sum(axis=1)
    axes.plot(density.points, total, color="black", linestyle="--", linewidth=1, label="fitted")
    # A density that is unbounded at one end would flatten everything else.
    axes.set_ylim(0, 1.05 * min(max(total.max(), density.histogram.max()), 1.5 * density.histogram.max()))
    axes.set_ylabel("Probability" if density.is_discrete else "Density")
    axes.legend(fontsize=8, frameon=False)


def plot_residuals(residuals: Mapping[str, np.ndarray], *, path: PathLike | None = None) -> Any:
    """Draw each variable's pseudo-residuals by frame, against normal quantiles, and their autocorrelation.

    Args:
        residuals: The result of `Model.compute_residuals`. At most 12 dimensions are drawn.
        path: A PNG, JPEG, PDF or SVG file to write.

    Returns:
        The matplotlib figure.
    """
    columns = [
        (name if values.shape[1] == 1 else f"{name}_{number}", column)
        for name, values in residuals.items()
        for number, column in enumerate(values.T, 1)
        if not np.isnan(column).all()
    ][:_MAX_PANEL_COUNT]
    if not columns:
        raise UsageError("there are no residuals to draw")
    figure = create_figure(12, 3 * len(columns))
    rows = figure.subplots(len(columns), 3, squeeze=False, width_ratios=[2, 1, 1])
    for (series_axes, quantile_axes, correlation_axes), (name, column) in zip(rows, columns, strict=True):
        _draw_series(series_axes, column)
        series_axes.set_ylabel(escape_text(f"Pseudo-residual of {name}"))
        _draw_quantiles(quantile_axes, column[~np.isnan(column)])
        _draw_autocorrelation(correlation_axes, column)
    return save_figure(figure, path)


def _draw_series(axes: Any, residuals: np.ndarray) -> None:
    axes.plot(residuals, ".", markersize=3, rasterized=len(residuals) > MAX_COLUMN_COUNT)
    for level in (-1.96, 0, 1.96):
        axes.axhline(level, color="0.4", linewidth=0.8, linestyle="--" if level else "-")
    axes.set_xlabel("Frame")


def _draw_quantiles(axes: Any, residuals: np.ndarray) -> None:
    from scipy.special import ndtri

    expected = ndtri((np.arange(len(residuals)) + 0.5) / len(residuals))
    axes.plot(expected, np.sort(residuals), ".", markersize=3, rasterized=len(residuals) > MAX_COLUMN_COUNT)
    axes.axline((0, 0), slope=1, color="0.4", linewidth=0.8)
    axes.set(xlabel="Normal quantile", ylabel="Residual quantile")


def _draw_autocorrelation(axes: Any, residuals: np.ndarray) -> None:
    centred = np.nan_to_num(residuals - np.nanmean(residuals))
    lags = np.arange(1, min(_MAX_LAG, len(residuals) - 1) + 1)
    correlations = np.array([centred[lag:] @ centred[:-lag] for lag in lags]) / (centred @ centred or 1)
    axes.vlines(lags, 0, correlations)
    limit = 1.96 / np.sqrt(np.count_nonzero(~np.isnan(residuals)))
    axes.axhspan(-limit, limit, color="0.9", zorder=0)
    axes.set(xlabel="Lag", ylabel="Autocorrelation")
