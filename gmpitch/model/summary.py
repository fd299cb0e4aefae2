"""The text of `gmpitch show`: a model's graph, its plan and its parameters."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from gmpitch.errors import Error, format_count
from gmpitch.inference.engine import Engine
from gmpitch.inference.evidence import ObservationPattern
from gmpitch.inference.plan_summary import describe_plan
from gmpitch.model.components import ModelComponents
from gmpitch.network.graph import Network

if TYPE_CHECKING:
    from gmpitch.pitch.tracker import Tracker


_MAX_PRINTED_VALUES = 64
_LINE_WIDTH = 110


def describe_model(name: str, components: ModelComponents, speakers: Sequence[str], *, parameters: bool) -> str:
    """Describe a model in text.

    Args:
        name: The model's name.
        components: What its recipe declares.
        speakers: The speakers that it was enrolled on.
        parameters: Whether to list the parameters' values.
    """
    network, tracker = components.network, components.tracker
    lines = [f"{name}: {components.description}" if components.description else name]
    if speakers:
        lines.append(f"Enrolled: {', '.join(speakers)}")
    if tracker:
        low, high = tracker.frequency_range
        lines.append(f"Pitch from {low:g} to {high:g} Hz, from audio at {tracker.audio.rate} Hz")
        lines.append(_describe_live_delay(tracker))
    observed = tracker.observed_variables if tracker else _list_usually_observed(network)
    lines += ["", "Graph", *_describe_graph(network), "", f"Plan, with {', '.join(observed) or 'nothing'} observed"]
    lines += _describe_inference(network, ObservationPattern(frozenset(observed)), components.inference.method)
    if tracker and tracker.speaker_assigner:
        lines += ["", "Speaker assignment, over the voices of each frame, adapted to each recording by EM"]
        lines += _describe_graph(tracker.speaker_assigner.network)
    if parameters:
        free_count = sum(cpd.free_parameters for cpd in network.cpds.values())
        lines += ["", f"Parameters ({free_count:,} free)", *_describe_parameters(network)]
    return "\n".join(lines)


def _list_usually_observed(network: Network) -> list[str]:
    """List the inputs and the variables that are no discrete parent, except for constants."""
    return [
        name
        for name, variable in network.variables.items()
        if variable.observed is None and (name not in network.parent_names or name in network.inputs)
    ]


def _describe_live_delay(tracker: "Tracker") -> str:
    from gmpitch.pitch.session import compute_live_delay

    lag, condition = tracker.default_lag, ", with enrolment" if tracker.speaker_assigner else ""
    delay = compute_live_delay(tracker, lag)
    return f"Live delay{condition}: {1000 * delay:.0f} ms, of which {1000 * lag:.0f} is the decoder's lag"


def _describe_graph(network: Network) -> Iterator[str]:
    width = max(map(len, network.variables))
    for name, cpd in network.cpds.items():
        variable = cpd.variable
        if variable.states:
            notes = [format_count(len(variable.states), "state")]
        else:
            notes = [f"size {prod(network.continuous[name].value_shape)}"]
        notes += [cpd.options.type, *cpd.describe_options()]
        if variable.is_static:
            notes.append("static")
        if variable.final_states:
            notes.append(
                "ends in " + " or ".join(network.get_state_names(name)[index] for index in variable.final_states)
            )
        references = variable.parents + variable.covariates
        parents = f" <- {', '.join(map(str, references))}" if references else ""
        yield f"  {name:<{width}}{parents}  ({', '.join(notes)})"


def _describe_inference(network: Network, pattern: ObservationPattern, method: str) -> list[str]:
    # Only the shape of the plan matters, so random values stand in for those that are not learned yet.
    network = network.copy()
    for cpd in network.discrete.values():
        cpd.initialise(np.random.default_rng(0))
    if method == "mean_field":
        from gmpitch.inference.mean_field.chains import describe_chains

        return describe_chains(network, pattern)
    try:
        return list(describe_plan(Engine(network, pattern)))
    except Error as error:
        return [f"  {error}"]


def _describe_parameters(network: Network) -> Iterator[str]:
    for name, cpd in network.cpds.items():
        for parameter, shape in cpd.parameter_shapes.items():
            values = cpd.parameters.get(parameter)
            flags = "".join(f" ({key})" for key in ("fixed", "tied") if parameter in getattr(cpd.options, key))
            label = f"  {name}.{parameter}{flags}: "
            if values is None:
                yield f"{label}not learned yet"
            elif shape is None:
                yield f"{label}{values.size:,} bytes"
            elif values.size <= _MAX_PRINTED_VALUES:
                yield label + _format_array(values, label)
            else:
                yield f"{label}shape {values.shape}, from {values.min():.4g} to {values.max():.4g}"


def _format_array(values: np.ndarray, label: str) -> str:
    """Format `values` to follow `label`: with four decimals, or more if the largest would have under three digits."""
    largest = abs(values).max(initial=0)
    decimals = 4 if not 0 < largest < 0.01 else 2 - int(np.floor(np.log10(largest)))
    return np.array2string(values, _LINE_WIDTH, precision=decimals, suppress_small=True, prefix=label)
