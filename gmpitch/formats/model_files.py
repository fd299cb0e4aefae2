"""Model files: safetensors with the parameters as tensors, and the rest as JSON in the metadata. No pickle."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from gmpitch.errors import Error, prefix_errors
from gmpitch.formats.migrations import FORMAT_VERSION, StoredParameters, check_format_version, migrate_network
from gmpitch.formats.recipes import Recipe, convert_arrays_to_lists, to_builtin_types

MAX_MODEL_BYTES = 2**30
MODEL_SUFFIX = ".safetensors"

# ONNX names the file of an external tensor under the key "location". Protobuf stores a string contiguously, after its
# length, so this matches the key at any depth of a graph. The length is 8, or ends in 0 if its varint is padded.
_EXTERNAL_DATA_KEY = re.compile(rb"location(?<=[\x00-\x08]location)")


@dataclass(frozen=True)
class ModelData:
    """What a model file holds for one network.

    Attributes:
        recipe: The recipe, with `extends` resolved.
        parameters: Learned values, by variable and parameter name.
        speakers: The speakers that it was enrolled on.
    """

    recipe: Recipe
    parameters: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)
    speakers: tuple[str, ...] = ()


def serialise_model(networks: Sequence[ModelData]) -> bytes:
    """Return a model file's bytes. There are two `networks` where separately enrolled talkers were combined."""
    tensors = {
        f"{index}.{variable}.{parameter}": np.array(values, order="C")
        for index, network in enumerate(networks)
        for variable, parameters in network.parameters.items()
        for parameter, values in parameters.items()
    }
    entries = [
        {"recipe": convert_arrays_to_lists(network.recipe.data), "speakers": list(network.speakers)}
        for network in networks
    ]
    header = {"version": FORMAT_VERSION, "networks": entries, "sha256": _compute_checksum(entries, tensors)}
    return safetensors.numpy.save(tensors, {"gmpitch": json.dumps(header)})


def read_model(path: Path) -> list[ModelData]:
    """Read the networks of the model file at `path`, migrated to the current format version.

    Raises:
        Error: If the file is damaged, has a format version that cannot be read, or refers to other files.
    """
    with prefix_errors(path):
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise Error("the file is larger than the limit of 1 GiB")
        try:
            return _parse_networks(str(path), *_read_header_and_tensors(path))
        except Error:
            raise
        except (
            safetensors.SafetensorError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            RecursionError,
        ) as error:
            raise Error(f"the model file is damaged, or is not one ({error})") from None


def _read_header_and_tensors(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if "gmpitch" not in metadata:
            raise Error("this safetensors file is not a gmpitch model")
        header = json.loads(metadata["gmpitch"])
        check_format_version(header["version"])
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    if not header["networks"] or header["sha256"] != _compute_checksum(header["networks"], tensors):
        raise Error("the model file is damaged: its checksum does not match")
    return header, tensors


def _parse_networks(name: str, header: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> list[ModelData]:
    parameters_by_network: list[StoredParameters] = [{} for _ in header["networks"]]
    for key, values in tensors.items():
        index, variable, parameter = key.split(".", 2)
        # onnxruntime would open the files that a graph names.
        if parameter == "graph" and _EXTERNAL_DATA_KEY.search(values.tobytes()):
            raise Error(f"the ONNX graph of {variable!r} has external data; a model cannot name other files to read")
        parameters_by_network[int(index)].setdefault(variable, {})[parameter] = values
    networks = []
    for entry, parameters in zip(header["networks"], parameters_by_network, strict=True):
        recipe = to_builtin_types(dict(entry["recipe"]))
        migrate_network(header["version"], recipe, parameters)
        networks.append(ModelData(Recipe(name, recipe), parameters, tuple(entry["speakers"])))
    return networks


def _compute_checksum(entries: Any, tensors: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(entries).encode())
    for key in sorted(tensors):
        digest.update(key.encode() + tensors[key].tobytes())
    return digest.hexdigest()
