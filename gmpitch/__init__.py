"""Dynamic Bayesian networks from YAML recipes, and pitch trackers declared in them.

>>> import gmpitch
>>> gmpitch.load("examples/umbrella").decode({"umbrella": ["yes", "yes", "no"]}).states["rain"]
array([0, 0, 1])
"""

# ruff: noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING

from gmpitch.errors import Error

if TYPE_CHECKING:
    from gmpitch.audio.features.feature import Feature, FeatureOptions, register_feature
    from gmpitch.formats.tracks import read_track, write_track
    from gmpitch.model.conversion import from_pgmpy, from_pomegranate, import_model, to_pgmpy, to_pomegranate
    from gmpitch.model.model import Model, load
    from gmpitch.model.note_segmentation import label_notes, segment_notes
    from gmpitch.network.cpd import ContinuousCPD, CPDOptions, DiscreteCPD, register_cpd
    from gmpitch.network.cpds.deterministic import register_function
    from gmpitch.pitch.example_audio import example_melody, example_voice
    from gmpitch.pitch.notes import Note
    from gmpitch.pitch.track import Track
    from gmpitch.plotting.diagnostics import plot_densities, plot_residuals
    from gmpitch.plotting.graph import plot_graph
    from gmpitch.plotting.posteriors import plot_posteriors
    from gmpitch.plotting.tracks import plot_track
    from gmpitch.progress import Progress
    from gmpitch.training.fit import learn
    from gmpitch.workflows.compare_models import compare
    from gmpitch.workflows.decode_files import decode_files
    from gmpitch.workflows.estimate_table import tabulate_estimates
    from gmpitch.workflows.evaluate_pitch import evaluate
    from gmpitch.workflows.export_model import export_model
    from gmpitch.workflows.measure_intervals import measure
    from gmpitch.workflows.review_tracks import review
    from gmpitch.workflows.write_labels import label
    from gmpitch.workflows.write_mixtures import mix

__version__ = "0.2.0.dev0"

# Each name is imported on first use, so that a command loads only what it runs. List it above too, for type checkers.
_EXPORTS_BY_MODULE = {
    "audio.features.feature": ["Feature", "FeatureOptions", "register_feature"],
    "formats.tracks": ["read_track", "write_track"],
    "model.conversion": ["from_pgmpy", "from_pomegranate", "import_model", "to_pgmpy", "to_pomegranate"],
    "model.model": ["Model", "load"],
    "model.note_segmentation": ["label_notes", "segment_notes"],
    "network.cpd": ["CPDOptions", "ContinuousCPD", "DiscreteCPD", "register_cpd"],
    "network.cpds.deterministic": ["register_function"],
    "pitch.example_audio": ["example_melody", "example_voice"],
    "pitch.notes": ["Note"],
    "pitch.track": ["Track"],
    "plotting.diagnostics": ["plot_densities", "plot_residuals"],
    "plotting.graph": ["plot_graph"],
    "plotting.posteriors": ["plot_posteriors"],
    "plotting.tracks": ["plot_track"],
    "progress": ["Progress"],
    "training.fit": ["learn"],
    "workflows.compare_models": ["compare"],
    "workflows.decode_files": ["decode_files"],
    "workflows.estimate_table": ["tabulate_estimates"],
    "workflows.evaluate_pitch": ["evaluate"],
    "workflows.export_model": ["export_model"],
    "workflows.measure_intervals": ["measure"],
    "workflows.review_tracks": ["review"],
    "workflows.write_labels": ["label"],
    "workflows.write_mixtures": ["mix"],
}

if not TYPE_CHECKING:  # A visible `__getattr__` would make type checkers accept any name.
    __all__ = ["Error", *(name for names in _EXPORTS_BY_MODULE.values() for name in names)]

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS_BY_MODULE.items():
            if name in names:
                globals()[name] = getattr(import_module(f"gmpitch.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'gmpitch' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted(__all__)
