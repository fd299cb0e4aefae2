"""Queries on a table of evidence, whose results are appended to the table as columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gmpitch.errors import prefix_errors
from gmpitch.formats.evidence_sources import Observations, read_observations
from gmpitch.formats.evidence_tables import ResultColumn, append_result_columns
from gmpitch.inference.viterbi import ViterbiResult
from gmpitch.model.model import Model

_PROBABILITY_DECIMALS = 6


def decode_table(
    model: Model,
    path: Path,
    report: Callable[[str], None],
    *,
    confidence: bool = False,
    posteriors: bool = False,
    filter: bool = False,
    best: int | None = None,
    draws: int | None = None,
    seed: int = 0,
    plot: Path | None = None,
    beam: float | None = None,
    top_k: int | None = None,
) -> str:
    """Decode a table, and return it as CSV with a column for each hidden variable.

    Args:
        model: A fitted model.
        path: The table.
        report: Called with a line that lists the observed and hidden variables, and with one that gives the scores.
        confidence: Add P(NAME), the probability of each decoded state.
        posteriors: Add P(NAME=STATE) for each state, given the whole sequence.
        filter: Add P(NAME=STATE) given only the frames so far.
        best: Add the paths of rank 2 to `best`, as NAME#2 and so on.
        draws: Add this many draws from the posterior, as NAME~1 and so on.
        seed: The seed of the draws.
        plot: Draw the first sequence's posteriors to this file.
        beam: As for `Model.decode`.
        top_k: As for `Model.decode`.
    """
    model.check_fitted()
    observations = read_observations(model.network, path)
    hidden = _list_hidden_variables(model, observations)
    report(f"{path}: observed {', '.join(observations.evidence.values)}; hidden {', '.join(hidden) or 'nothing'}")
    with prefix_errors(path):
        paths = model.best_paths(observations, best) if best else [model.decode(observations, beam=beam, top_k=top_k)]
        unreachable = ViterbiResult(dict.fromkeys(hidden, np.broadcast_to(-1, len(observations.evidence))), -np.inf)
        paths += [unreachable] * ((best or 1) - len(paths))
        columns = _build_path_columns(model, observations, hidden, paths)
        for number, draw in enumerate(model.sample_paths(observations, draws, seed) if draws else (), 1):
            columns |= {f"{name}~{number}": ResultColumn(draw.states[name], model.states[name]) for name in hidden}
        scores = "log probability " + ", ".join(f"{result.log_prob:.10g}" for result in paths)
        if confidence or posteriors or filter:
            result = (model.filter if filter else model.posteriors)(observations, hidden)
            scores += f"; log-likelihood {result.log_likelihood:.10g}"
            for name, marginal in result.marginals.items():
                marginal.round(_PROBABILITY_DECIMALS, out=marginal)
                if confidence:
                    columns[f"P({name})"] = ResultColumn(marginal[np.arange(len(marginal)), paths[0].states[name]])
                if posteriors or filter:
                    for index, state in enumerate(model.states[name]):
                        columns[f"P({name}={state})"] = ResultColumn(marginal[:, index])
        if plot:
            _plot_first_sequence(model, observations, hidden, paths[0], plot, filter=filter)
            sequence_names = observations.get_sequence_names()
            if len(sequence_names) > 1:
                report(f"{plot} shows {sequence_names[0]!r}, the first of {len(sequence_names)} sequences")
    report(
        f"{scores} (approximate, by mean field; a log-likelihood is a lower bound)" if model.is_approximate else scores
    )
    assert observations.table is not None
    return append_result_columns(observations.table, columns)


def _list_hidden_variables(model: Model, observations: Observations) -> list[str]:
    """List the variables that have no column, and the parents that have gaps. A childless variable's gaps stay NA."""
    network, values = model.network, observations.evidence.values
    return [
        name
        for name, cpd in network.discrete.items()
        if cpd.variable.observed is None
        and (name not in values or (name in network.parent_names and values[name].min() < 0))
    ]


def _build_path_columns(
    model: Model, observations: Observations, hidden: Sequence[str], paths: Sequence[ViterbiResult]
) -> dict[str, ResultColumn]:
    columns = {}
    for name in hidden:
        labels = observations.evidence.values.get(name)
        gaps = None if labels is None else observations.restore_row_order(labels < 0)
        columns[name] = ResultColumn(paths[0].states[name], model.states[name], gaps)
    for rank, path in enumerate(paths[1:], 2):
        columns |= {f"{name}#{rank}": ResultColumn(path.states[name], model.states[name]) for name in hidden}
    return columns


def _plot_first_sequence(
    model: Model, observations: Observations, hidden: Sequence[str], path: ViterbiResult, plot: Path, *, filter: bool
) -> None:
    from gmpitch.plotting.posteriors import plot_posteriors

    frames = slice(int(observations.evidence.last.argmax()) + 1)
    rows = frames if observations.rows is None else observations.rows[frames]
    first_sequence = replace(observations, evidence=observations.evidence[frames], rows=None)
    result = (model.filter if filter else model.posteriors)(first_sequence, hidden)
    plot_posteriors(
        model, result, best=path._replace(states={name: path.states[name][rows] for name in hidden}), path=plot
    )
