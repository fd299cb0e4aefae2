"""A fitted model's estimates and their standard errors, as rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gmpitch.formats.evidence_tables import get_column_names
from gmpitch.model.model import Model
from gmpitch.network.cpd import CPD
from gmpitch.network.variable import VariableRef
from gmpitch.progress import NO_PROGRESS, Progress
from gmpitch.workflows.model_names import ResultRow

_COLUMNS = ("variable", "parameter", "given", "entry", "estimate", "standard_error")

# A value's index in its parameter, its parents' states, and the rest of its position.
_LabelledIndex = tuple[tuple[int, ...], str, str]


def tabulate_estimates(model: Model, data: Any, *, progress: Progress = NO_PROGRESS) -> list[ResultRow]:
    """List every parameter value of a model with its standard error.

    Args:
        model: A fitted model.
        data: The data that it was fitted to, in any form that `learn` takes.
        progress: Receives the progress of the Hessian.

    Returns:
        Rows with `variable`, `parameter`, `given` (the parents' states), `entry` (the state, dimension or covariate),
        `estimate` and `standard_error`. A tied value has one row.
    """
    standard_errors = model.estimate_standard_errors(data, progress=progress)
    rows = []
    for name, cpd in model.network.cpds.items():
        for parameter in cpd.parameter_shapes:
            values = cpd.parameters[parameter]
            if values.dtype.kind != "f":  # A deterministic map is structure, and not an estimate.
                continue
            label_entries = _label_edges if parameter == "edges" else _label_entries
            for index, given, entry in label_entries(model, cpd, parameter):
                estimate, error = float(values[index]), float(standard_errors[name][parameter][index])
                rows.append(dict(zip(_COLUMNS, (name, parameter, given, entry, estimate, error), strict=True)))
    return rows


def _label_entries(model: Model, cpd: CPD, parameter: str) -> Iterator[_LabelledIndex]:
    shape = cpd.parameters[parameter].shape
    parent_count, is_tied = min(cpd.count_parent_axes(parameter), len(shape)), parameter in cpd.options.tied
    parent_labels = [] if is_tied else _label_parent_axes(model, cpd, parent_count)
    entry_labels = _label_entry_axes(model, cpd, parameter, shape[parent_count:])
    for index in np.ndindex((1,) * parent_count + shape[parent_count:] if is_tied else shape):
        yield index, _join_labels(parent_labels, index), _join_labels(entry_labels, index[parent_count:])


def _label_edges(model: Model, cpd: CPD, parameter: str) -> Iterator[_LabelledIndex]:
    """Label the probability in each row of (source, target, probability)."""
    source_labels, target_labels = _label_states(model, cpd.variable.parents[0]), model.states[cpd.variable.name]
    for row, (source, target) in enumerate(cpd.parameters[parameter][:, :2].astype(int)):
        yield (row, 2), source_labels[source], target_labels[target]


def _join_labels(labels_by_axis: Sequence[Sequence[str]], index: Sequence[int]) -> str:
    return " ".join(filter(None, (labels[position] for labels, position in zip(labels_by_axis, index, strict=False))))


def _label_states(model: Model, parent: VariableRef) -> list[str]:
    return [f"{parent}={state}" for state in model.network.get_state_names(parent.name)]


def _label_parent_axes(model: Model, cpd: CPD, axis_count: int) -> list[list[str]]:
    """Label a parameter's first `axis_count` axes. If they are fewer than the parents, the lagged ones are left out."""
    parents = cpd.variable.parents
    if axis_count < len(parents):
        parents = tuple(parent for parent in parents if not parent.lag)
    return [_label_states(model, parent) for parent in parents[:axis_count]]


def _label_entry_axes(model: Model, cpd: CPD, parameter: str, shape: Sequence[int]) -> list[list[str]]:
    """Label the axes after the parents', of lengths `shape`: by state, dimension, covariate, term or index."""
    variable, labels = cpd.variable, [[str(index) if length > 1 else "" for index in range(length)] for length in shape]
    own_labels = model.states.get(variable.name) or get_column_names(model.network, variable.name)
    if parameter == "coefficients":
        labels[-1] = [
            str(parent._replace(name=column))
            for parent in variable.covariates
            for column in get_column_names(model.network, parent.name)
        ]
    last_own_axis = len(shape) - (2 if parameter == "coefficients" else 1)
    own_axes = [last_own_axis - 1, last_own_axis] if parameter == "covariances" else [last_own_axis]
    for axis in own_axes:
        if axis >= 0 and shape[axis] == len(own_labels) > 1 and parameter not in ("weights", "duration_probs"):
            labels[axis] = list(own_labels)
    if parameter == "means" and getattr(cpd.options, "additive", False):
        labels[0] = [label for parent in variable.parents for label in _label_states(model, parent)]
    return labels
