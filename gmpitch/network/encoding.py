"""A continuous CPD's `encode` as a stage of a stream pipeline."""

from typing import Any

from gmpitch.runtime.pipeline import Stage, get_encoded_stream_name


def create_encoding_stage(variable_name: str, input_name: str, cpd: Any) -> Stage:
    """Return the stage in which the continuous `cpd` encodes the stream `input_name` for `variable_name`."""
    create_processor = cpd.create_encoder if getattr(cpd, "has_stateful_encoder", False) else None
    name = get_encoded_stream_name(variable_name)
    return Stage(name, (input_name,), cpd.encode, cpd.context, cpd.stride, create_processor=create_processor)
