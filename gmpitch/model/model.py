"""A model: a recipe with values for its parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gmpitch.errors import Error, prefix_errors
from gmpitch.formats.builtin import resolve_model_source
from gmpitch.formats.evidence_sources import BlockReader
from gmpitch.formats.files import PathLike, write_bytes
from gmpitch.formats.model_files import ModelData, serialise_model
from gmpitch.inference.streaming import LiveDecoder
from gmpitch.model.analysis_methods import AnalysisMethods
from gmpitch.model.audio_methods import AudioMethods
from gmpitch.model.builder import build_components
from gmpitch.model.components import ModelComponents
from gmpitch.model.summary import describe_model
from gmpitch.options import validate_whole_number

if TYPE_CHECKING:
    from gmpitch.pitch.session import LiveTracker

DEFAULT_MODEL_NAME = "voice"

ModelSource = PathLike | Mapping[str, Any]


def load(*sources: ModelSource) -> Model:
    """Load a model.

    Args:
        sources: A built-in name, the path of a model or recipe file, or a recipe as a dict; `voice` if none is given.
            Two models that each enrol one talker become one network, with a column of the track for each.
    """
    sources = sources or (DEFAULT_MODEL_NAME,)
    return Model([data for source in sources for data in resolve_model_source(source, fitted=True)])


class Model(AudioMethods, AnalysisMethods):
    """A network with its parameters, made by `gmpitch.load` or `gmpitch.learn`.

    Attributes:
        name: The model's name in messages.
        speakers: The speakers that it was enrolled on.
        history: After `learn`, EM's objective at each iteration.
        converged: After `learn`, whether EM converged.
    """

    def __init__(self, model_data: Sequence[ModelData]) -> None:
        parts = [_build_located_components(data) for data in model_data]
        self.model_data = [
            replace(data, parameters=part.network.parameters) for data, part in zip(model_data, parts, strict=True)
        ]
        self.name = " and ".join(data.recipe.name for data in model_data)
        self.speakers = tuple(speaker for data in model_data for speaker in data.speakers)
        self.components = parts[0] if len(parts) == 1 else self._combine_talkers(parts)
        self.network = self.components.network
        self.history: list[float] = []
        self.converged: bool | None = None
        self._inference = self.components.inference.create_inference(self.network)

    def _combine_talkers(self, parts: Sequence[ModelComponents]) -> ModelComponents:
        from gmpitch.model.tracker_builder import combine_components

        first_features, second_features = (data.recipe.data.get("features") for data in self.model_data[:2])
        with prefix_errors(self.name):
            components = combine_components(parts, same_features=first_features == second_features)
            if len(set(self.speakers)) == 1:
                raise Error(f"both enrol {self.speakers[0]!r}; expected a model for each of two talkers")
        return components

    @property
    def is_approximate(self) -> bool:
        """Whether queries use mean field, so that posteriors are approximate and likelihoods are lower bounds."""
        return self._inference.is_approximate

    @property
    def states(self) -> dict[str, tuple[str, ...]]:
        """The names of each discrete variable's states, in the order of their indices."""
        return {name: variable.states.names for name, variable in self.network.variables.items() if variable.states}

    @property
    def parameters(self) -> dict[str, dict[str, np.ndarray]]:
        """Copies of the parameters' values, by variable and parameter name."""
        return {
            name: {parameter: values.copy() for parameter, values in cpd.parameters.items()}
            for name, cpd in self.network.cpds.items()
        }

    @property
    def free_parameters(self) -> int:
        """The number of values that learning chooses: those that are not fixed, tied or implied by a sum."""
        return sum(cpd.free_parameters for cpd in self.network.cpds.values())

    def check_fitted(self) -> None:
        """Raise `Error` if a parameter has no values."""
        if missing := self.network.missing_parameters:
            raise Error(f"{self.name}: it has no values for {', '.join(missing)}; fit it with `gmpitch learn`")

    def save(self, path: PathLike) -> None:
        """Write the model to `path` as one safetensors file, atomically."""
        write_bytes(path, serialise_model(self.model_data))

    def live(self, rate: int | None = None, *, lag: float | None = None, **options: Any) -> LiveTracker | LiveDecoder:
        """Start decoding input that is still arriving.

        Args:
            rate: The sample rate of the audio, in Hz. Without it, the input is evidence.
            lag: A frame is emitted once all surviving paths agree on it, or when it is this old: in seconds for audio
                (by default the recipe's), and in whole frames for evidence (by default without limit).
            options: As for `track` with audio, and as for `decode` with evidence.

        Returns:
            An object whose `push` takes more input and returns the frames that are decided, and whose `finish`
            returns the rest.
        """
        self.check_fitted()
        if rate is not None:
            from gmpitch.model.tracking import start_live_tracker

            return start_live_tracker(self.tracker, rate, lag, **options)
        with prefix_errors("without a `rate`, the lag counts frames of evidence"):
            lag_frames = None if lag is None else validate_whole_number("lag", lag, 0)
        engines = self._require_exact_inference("live decoding").engines
        return LiveDecoder(engines, BlockReader(self.network).read_block, lag=lag_frames, **options)

    def describe(self, *, parameters: bool = True) -> str:
        """Return the graph and the plan with its cost per frame as text; with `parameters`, their values too."""
        return describe_model(self.name, self.components, self.speakers, parameters=parameters)

    def __repr__(self) -> str:
        return f"<gmpitch.Model {self.name}: {', '.join(self.network.variables)}>"

    def _repr_markdown_(self) -> str:
        return f"```\n{self.describe(parameters=False)}\n```"


def _build_located_components(data: ModelData) -> ModelComponents:
    """Build the components of `data`, and report a mistake in its recipe with the file and line."""
    with data.recipe.add_error_location():
        components = build_components(data.recipe.data, data.parameters)
        for pattern in components.tuning:
            data.recipe.find_entries(pattern)
        if not data.parameters:  # A learned model's `train` section has been validated, which takes 25 ms for `voice`.
            _ = components.training
    return components
