"""The figure of a network's posteriors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gmpitch.errors import UsageError
from gmpitch.formats.files import PathLike
from gmpitch.inference.forward_backward import Posteriors
from gmpitch.inference.viterbi import ViterbiResult
from gmpitch.model.model import Model
from gmpitch.plotting.figures import MAX_COLUMN_COUNT, create_figure, escape_text, save_figure

_MAX_TICK_COUNT = 13


def plot_posteriors(
    model: Model, posteriors: Posteriors, *, best: ViterbiResult | None = None, path: PathLike | None = None
) -> Any:
    """Draw each hidden variable's marginals as a heat map of states against frames.

    Args:
        model: The model that names the states.
        posteriors: The result of `Model.posteriors` or `Model.filter`.
        best: A result of `Model.decode`, drawn as a line over the marginals.
        path: A PNG, JPEG, PDF or SVG file to write.

    Returns:
        The matplotlib figure.

    Raises:
        UsageError: `posteriors` has no marginals.
    """
    marginals, state_names = posteriors.marginals, model.states
    if not marginals:
        raise UsageError("no variable is hidden, so there are no posteriors to draw")
    heights = [min(0.9 + 0.2 * len(state_names[name]), 3.5) for name in marginals]
    figure = create_figure(10, 0.6 + sum(heights))
    panels = figure.subplots(len(marginals), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (name, marginal) in zip(panels, marginals.items(), strict=True):
        states = None if best is None else best.states.get(name)
        image = _draw_marginal(axes, marginal, state_names[name], states)
        title = name if states is None else f"{name} (the line is the Viterbi path)"
        axes.set_title(escape_text(title), loc="left", fontsize=10)
    panels[-1].set_xlabel("Frame")
    panels[-1].locator_params(axis="x", integer=True)
    figure.colorbar(image, ax=panels, label="Probability")
    return save_figure(figure, path)


def _draw_marginal(axes: Any, marginal: np.ndarray, state_names: Sequence[str], states: np.ndarray | None) -> Any:
    """Draw `marginal`, shaped (frames, states), and the path `states` if there is one. Return the image."""
    frame_step = len(marginal) // MAX_COLUMN_COUNT + 1
    extent = (-0.5, len(marginal) - 0.5, -0.5, len(state_names) - 0.5)
    style = {"cmap": "Blues", "origin": "lower", "aspect": "auto", "interpolation": "nearest", "vmin": 0, "vmax": 1}
    image = axes.imshow(marginal[::frame_step].T, extent=extent, **style)
    if states is not None:
        frames, heights = np.arange(len(marginal)), np.where(states < 0, np.nan, states)
        axes.plot(frames[::frame_step], heights[::frame_step], color="darkorange", drawstyle="steps-mid", linewidth=1)
    ticks = range(0, len(state_names), len(state_names) // _MAX_TICK_COUNT + 1)
    axes.set_yticks(ticks, [escape_text(state_names[tick]) for tick in ticks])
    return image
