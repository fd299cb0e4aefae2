"""A network's graph, as a figure and in Graphviz's DOT language."""

from collections import defaultdict
from typing import Any

from gmpitch.formats.files import PathLike
from gmpitch.model.model import Model
from gmpitch.network.graph import Network
from gmpitch.network.variable import Variable, VariableRef
from gmpitch.plotting.figures import create_figure, escape_text, save_figure

_FRAME_HEADINGS = {1: "frame t - 1", 0: "frame t"}  # by lag
_EDGE_CURVATURE = -0.2


def plot_graph(model: Model, *, path: PathLike | None = None) -> Any:
    """Draw two frames of a model's graph, with parents above their children.

    Discrete variables are square. Those that are usually observed are grey: continuous ones, inputs, and those without
    children. An edge from further back than the previous frame starts there, and is labelled with its lags.

    Args:
        model: The model to draw.
        path: A PNG, JPEG, PDF or SVG file to write.

    Returns:
        The matplotlib figure.
    """
    network = model.network
    depths = _compute_depths(network)
    rows = [[name for name in network.variables if depths[name] == depth] for depth in range(max(depths.values()) + 1)]
    frame_width = max(map(len, rows)) + 0.4
    node_inches = 0.6 + 0.09 * max(map(len, network.variables))
    figure = create_figure(max(5, 2 * frame_width * node_inches), 1 + 1.2 * len(rows))
    axes = figure.subplots()
    nodes = _draw_nodes(axes, network, rows, frame_width)
    for (name, lag), child in nodes.items():
        lags_by_source = defaultdict(list)
        for parent in _list_parents(network.variables[name]):
            lags_by_source[parent.name, lag + min(parent.lag, 1)].append(parent.lag)
        for source, lags in lags_by_source.items():
            if source in nodes:
                depth_difference = abs(depths[name] - depths[source[0]])
                may_cross_node = depth_difference > 1 or (depth_difference == 0 and len(rows[depths[name]]) > 1)
                _draw_edge(axes, nodes[source], child, sorted(lags), is_curved=may_cross_node)
    axes.set(xlim=(-1.5 * frame_width, 0.5 * frame_width), ylim=(0.6 - len(rows), 0.8))
    axes.set_axis_off()
    return save_figure(figure, path)


def _list_parents(variable: Variable) -> list[VariableRef]:
    return [*variable.parents, *variable.covariates]


def _compute_depths(network: Network) -> dict[str, int]:
    """Return the length of the longest path within one frame that ends at each variable."""
    depths: dict[str, int] = {}
    for name in network.order:
        parents = [parent for parent in _list_parents(network.variables[name]) if not parent.lag]
        depths[name] = max((depths[parent.name] + 1 for parent in parents), default=0)
    return depths


def _draw_nodes(axes: Any, network: Network, rows: list[list[str]], frame_width: float) -> dict[tuple[str, int], Any]:
    """Draw the variables in `rows` for each frame, and return their text objects by name and lag."""
    nodes = {}
    for lag, heading in _FRAME_HEADINGS.items():
        axes.text(-lag * frame_width, 0.55, heading, ha="center", color="grey")
        for depth, row in enumerate(rows):
            for index, name in enumerate(row):
                shape = "square,pad=0.5" if name in network.discrete else "round,pad=0.5,rounding_size=0.7"
                is_shaded = name in network.inputs or name not in network.parent_names
                box = {"boxstyle": shape, "facecolor": "lightgrey" if is_shaded else "white"}
                x = index - (len(row) - 1) / 2 - lag * frame_width
                nodes[name, lag] = axes.text(x, -depth, escape_text(name), ha="center", va="center", bbox=box)
    return nodes


def _draw_edge(axes: Any, parent: Any, child: Any, lags: list[int], *, is_curved: bool) -> None:
    curvature = _EDGE_CURVATURE if is_curved else 0
    arrow = {
        "arrowstyle": "-|>",
        "color": "C0" if lags[-1] else "black",
        "connectionstyle": f"arc3,rad={curvature}",
        "patchA": parent.get_bbox_patch(),
        "patchB": child.get_bbox_patch(),
    }
    axes.annotate("", child.get_position(), parent.get_position(), arrowprops=arrow, zorder=4)
    if lags[-1] > 1:
        midpoint = [(start + end) / 2 for start, end in zip(parent.get_position(), child.get_position(), strict=True)]
        label = ", ".join(f"-{lag}" for lag in lags)
        axes.annotate(label, midpoint, ha="center", va="center", color="C0", backgroundcolor="white", zorder=5)


def format_dot_graph(network: Network) -> str:
    """Return `network` in the DOT language. An edge from an earlier frame is dashed, and labelled with its lag."""
    lines = [
        f"{_quote_name(name)} [shape={'box' if name in network.discrete else 'ellipse'}];" for name in network.variables
    ]
    for name, variable in network.variables.items():
        for parent in _list_parents(variable):
            attributes = f' [style=dashed, label="-{parent.lag}"]' if parent.lag else ""
            lines.append(f"{_quote_name(parent.name)} -> {_quote_name(name)}{attributes};")
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _quote_name(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'
