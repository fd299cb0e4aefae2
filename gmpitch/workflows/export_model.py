"""The `export` workflow: a model written in the format of a file extension."""

from pathlib import Path

from gmpitch.errors import UsageError, format_unknown_name, prefix_errors
from gmpitch.formats.files import PathLike, write_bytes
from gmpitch.formats.model_files import MODEL_SUFFIX
from gmpitch.formats.pgmpy import format_bif
from gmpitch.formats.pomegranate import serialise_hmm
from gmpitch.model.conversion import BIF_SUFFIXES, TORCH_SUFFIXES, XML_SUFFIXES, format_recipe_with_values
from gmpitch.model.model import Model
from gmpitch.plotting.figures import FIGURE_SUFFIXES
from gmpitch.plotting.graph import format_dot_graph, plot_graph

_YAML_SUFFIXES = (".yaml", ".yml")
_SUFFIXES = (MODEL_SUFFIX, ".dot", *_YAML_SUFFIXES, *BIF_SUFFIXES, *TORCH_SUFFIXES, *FIGURE_SUFFIXES)


def export_model(model: Model, path: PathLike) -> None:
    """Write a model in the format of a file's extension.

    Args:
        model: The model. It must be fitted, except for a drawing or a model file.
        path: `.safetensors`; `.yaml`, a recipe with its values; `.bif` or `.xml`; `.pt`, a pomegranate HMM; or a
            drawing of the graph, as `.dot`, `.png`, `.svg` or `.pdf`.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise UsageError(f"{path}: {format_unknown_name('extension', suffix, _SUFFIXES)}")
    if suffix in FIGURE_SUFFIXES:
        plot_graph(model, path=path)
    elif suffix == MODEL_SUFFIX:
        model.save(path)
    elif suffix == ".dot":
        write_bytes(path, format_dot_graph(model.network).encode())
    else:
        write_bytes(path, _serialise_values(model, suffix))


def _serialise_values(model: Model, suffix: str) -> bytes:
    model.check_fitted()
    with prefix_errors(model.name):
        if suffix in TORCH_SUFFIXES:
            return serialise_hmm(model.network)
        if suffix in _YAML_SUFFIXES:
            return format_recipe_with_values(model).encode()
        return format_bif(model.network, xml=suffix in XML_SUFFIXES).encode()
