"""Draws from a model, as a table of evidence."""

from collections.abc import Collection
from pathlib import Path

from gmpitch.errors import UsageError, format_unknown_name, prefix_errors
from gmpitch.formats.evidence_sources import Observations, read_observations
from gmpitch.formats.evidence_tables import format_evidence_table
from gmpitch.model.model import Model

_DEFAULT_FRAME_COUNT = 100


def sample_table(
    model: Model, frame_count: int | None, repeat_count: int, inputs: Path | None, hidden: Collection[str], seed: int
) -> str:
    """Draw sequences from a model, and return them as CSV.

    Args:
        model: A fitted model.
        frame_count: The length of each sequence; by default that of its inputs, or 100.
        repeat_count: The number of sequences, or of draws for each sequence of `inputs`.
        inputs: A table with the values of the model's inputs. Its sequences keep their names, followed by `/1`, `/2`
            and so on if each is drawn several times.
        hidden: The variables to leave out.
        seed: The seed of the draws.
    """
    for name in hidden:
        if name not in model.network.variables:
            raise UsageError(format_unknown_name("variable", name, model.network.variables))
    sequences: list[Observations | None] = [None]
    input_names = None
    if inputs is not None:
        observations = read_observations(model.network, inputs)
        sequences = [Observations(sequence) for sequence in observations.evidence.split_sequences()]
        input_names = observations.sequence_names
    samples = []
    for sample_seed, sequence in enumerate(sequences * repeat_count, seed * len(sequences) * repeat_count):
        length = frame_count or (_DEFAULT_FRAME_COUNT if sequence is None else len(sequence.evidence))
        with prefix_errors(inputs):
            sample = model.sample(length, sample_seed, inputs=sequence)
        samples.append({name: values for name, values in sample.items() if name not in hidden})
    if not samples[0]:
        raise UsageError("`hide=` names every variable, which leaves nothing to write")
    return format_evidence_table(model.network, samples, _name_sequences(input_names, repeat_count))


def _name_sequences(input_names: list[str] | None, repeat_count: int) -> list[str] | None:
    """Return the values of the `sequence` column, or None if there is one sequence without a name."""
    if repeat_count == 1:
        return input_names
    prefixes = [f"{name}/" for name in input_names] if input_names else [""]
    return [f"{prefix}{number}" for number in range(1, repeat_count + 1) for prefix in prefixes]
