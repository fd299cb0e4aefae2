"""Models to and from other libraries and formats. What the other side cannot express is refused by name."""

from pathlib import Path
from typing import Any

from gmpitch.errors import Error, UsageError, format_unknown_name, prefix_errors
from gmpitch.formats.files import PathLike
from gmpitch.formats.pgmpy import convert_from_pgmpy, convert_to_pgmpy, read_bif
from gmpitch.formats.pomegranate import convert_from_pomegranate, convert_to_pomegranate, read_hmm
from gmpitch.formats.recipes import format_recipe
from gmpitch.model.model import Model, load
from gmpitch.options import validate_whole_number

XML_SUFFIXES = (".xml", ".xmlbif")
BIF_SUFFIXES = (".bif", *XML_SUFFIXES)
TORCH_SUFFIXES = (".pt", ".pth", ".torch")


def to_pgmpy(model: Model, frames: int | None = None) -> Any:
    """Convert a fitted discrete `model` to pgmpy.

    Returns:
        A DynamicBayesianNetwork; or with `frames`, a DiscreteBayesianNetwork that is unrolled over that many, with the
        nodes NAME_0, NAME_1 and so on.
    """
    model.check_fitted()
    return convert_to_pgmpy(model.network, None if frames is None else validate_whole_number("frames", frames, 1))


def from_pgmpy(network: Any) -> Model:
    """Convert pgmpy's dynamic, unrolled or static discrete `network` to a model."""
    return load(convert_from_pgmpy(network))


def to_pomegranate(model: Model) -> Any:
    """Convert a fitted HMM `model` with table, Gaussian, mixture, Poisson or gamma emissions to a DenseHMM."""
    model.check_fitted()
    return convert_to_pomegranate(model.network)


def from_pomegranate(hmm: Any, *, ignore_ends: bool = False) -> Model:
    """Convert a pomegranate HMM to a model with the variables `state` and `observation`.

    Args:
        hmm: A DenseHMM or SparseHMM.
        ignore_ends: Drop end probabilities that differ between states, instead of refusing them. A model takes each
            sequence's length as given.
    """
    return load(convert_from_pomegranate(hmm, ignore_ends=ignore_ends))


def import_model(path: PathLike, *, ignore_ends: bool = False) -> Model:
    """Read a model that another library wrote.

    Args:
        path: A BIF or XMLBIF file, or a pomegranate HMM that `torch.save` wrote.
        ignore_ends: As for `from_pomegranate`.
    """
    suffix, suffixes = Path(path).suffix.lower(), (*BIF_SUFFIXES, *TORCH_SUFFIXES)
    if suffix not in suffixes:
        raise UsageError(f"{path}: {format_unknown_name('extension', suffix, suffixes)}")
    with prefix_errors(path):
        if suffix in TORCH_SUFFIXES:
            return load(read_hmm(Path(path), ignore_ends=ignore_ends))
        return load(read_bif(Path(path), xml=suffix in XML_SUFFIXES))


def format_recipe_with_values(model: Model) -> str:
    """Format the recipe of `model` as YAML, with the values of its parameters in each `cpd` section."""
    if len(model.model_data) > 1:
        raise Error("it combines two models, whose values one recipe cannot hold")
    values = {
        f"variables.{name}.cpd.{key}": array
        for name, cpd in model.network.cpds.items()
        for key, array in cpd.export_parameters().items()
    }
    return format_recipe(model.model_data[0].recipe.apply_overrides(values).data)
