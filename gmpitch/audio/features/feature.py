"""The base class of features, and the `features` section of a recipe."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any, ClassVar

import numpy as np

from gmpitch.audio.options import AudioOptions
from gmpitch.errors import Error, RecipeError, format_unknown_name, prefix_recipe_key
from gmpitch.options import Options, validate_mapping
from gmpitch.registry import Registry
from gmpitch.runtime.pipeline import RangeComputation, Stage

AUDIO_STREAM = "audio"
TALKER_STREAMS = ("talker_1", "talker_2")  # The voices of a mixture before it was mixed: they exist only in training.
_INPUT_STREAMS = (AUDIO_STREAM, *TALKER_STREAMS)
POWER_FLOOR = 1e-30  # Added to powers, so that digital silence divides and has a logarithm.


@dataclass(frozen=True)
class FeatureContext:
    """What a feature's constructor may depend on.

    Attributes:
        audio: The recipe's `audio` section.
        frequencies: For each pitch variable, the frequencies of its voiced states in Hz.
        sizes: The number of values a frame in each stream that is computed earlier.
    """

    audio: AudioOptions
    frequencies: Mapping[str, np.ndarray]
    sizes: Mapping[str, int]


class FeatureOptions(Options):
    """The keys that any feature takes: its registered `type`, and the stream that is its `input`."""

    type: str
    input: str = AUDIO_STREAM

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the streams that the feature is called with."""
        return (self.input,)


class LevelledOptions(FeatureOptions):
    """For a feature that is measured relative to a `level` stream, if one is named."""

    level: str | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.input, self.level) if self.level else (self.input,)


class Feature:
    """The base class of features, which compute a stream of frames from other streams.

    Attributes:
        Options: The class that validates the feature's entry in a recipe.
        reads_audio: Whether the first input must be rows of samples.
        size: The number of values a frame.
        context: The number of frames before and after a frame on which its values depend.
        stride: The inputs of each call start at a multiple of this many frames.
        live_lookahead: The number of later frames that live input waits for, if that is fewer than `context[1]`.
    """

    Options: ClassVar[type[FeatureOptions]] = FeatureOptions
    reads_audio: ClassVar[bool] = True
    size = 1
    context = (0, 0)
    stride = 1
    live_lookahead: int | None = None

    def __init__(self, options: Any, setting: FeatureContext) -> None:
        self.options, self.audio = options, setting.audio

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        """Return float32 values shaped (frames, size), from `inputs` shaped (frames, values) with silence around."""
        raise NotImplementedError

    def create_stage(self, name: str) -> Stage:
        """Return the pipeline stage in which this feature computes the stream `name`."""
        inputs = self.options.inputs
        return Stage(name, inputs, self, self.context, self.stride, self.live_lookahead, context_input_count=1)

    def count_context_frames(self, sample_count: float) -> int:
        """Return the number of neighbouring rows that a window covers, `sample_count` samples from a frame's centre."""
        return max(0, math.ceil(sample_count / self.audio.hop_length - 0.5))


class RangeFeature(RangeComputation, Feature):
    """A feature that defines `compute_range`, or `create_range_function`, instead of `__call__`."""


FEATURES: Registry[type[Feature]] = Registry("feature type")
register_feature = FEATURES.register


def build_features(
    section: object, audio: AudioOptions, frequencies: Mapping[str, np.ndarray]
) -> tuple[list[Stage], dict[str, int]]:
    """Validate a recipe's `features` section, and construct its features.

    Args:
        section: The entries, by stream name.
        audio: The recipe's `audio` section.
        frequencies: For each pitch variable, the frequencies of its voiced states in Hz.

    Returns:
        A pipeline stage for each feature, after those of its inputs; and the size of every stream.
    """
    sizes = dict.fromkeys(_INPUT_STREAMS, audio.hop_length)
    declarations = _parse_declarations(validate_mapping(section))
    stages = []
    for name in _sort_by_inputs({name: options.inputs for name, (_, options) in declarations.items()}):
        feature_class, options = declarations[name]
        with prefix_recipe_key(name):
            if feature_class.reads_audio and sizes[options.input] != audio.hop_length:
                raise RecipeError(("input",), f"found {options.input!r}; expected audio, or a filter's output")
            if isinstance(options, LevelledOptions) and options.level and sizes[options.level] != 1:
                raise RecipeError(("level",), "expected a stream with one value a frame")
            feature = feature_class(options, FeatureContext(audio, frequencies, sizes))
        sizes[name] = feature.size
        stages.append(feature.create_stage(name))
    return stages, sizes


def _parse_declarations(entries: Mapping[str, Any]) -> dict[str, tuple[type[Feature], FeatureOptions]]:
    declarations, stream_names = {}, [*_INPUT_STREAMS, *entries]
    for name, entry in entries.items():
        with prefix_recipe_key(name):
            if name in _INPUT_STREAMS:
                raise Error("this name is taken by the recording itself")
            feature_class = FEATURES.resolve_entry(entry)
            options = feature_class.Options.parse(entry)
            unknown_inputs = [source for source in options.inputs if source not in stream_names]
            if unknown_inputs:
                raise Error(format_unknown_name("input", unknown_inputs[0], stream_names))
            declarations[name] = feature_class, options
    return declarations


def _sort_by_inputs(inputs_by_name: Mapping[str, tuple[str, ...]]) -> list[str]:
    try:
        return [name for name in TopologicalSorter(inputs_by_name).static_order() if name in inputs_by_name]
    except CycleError as error:
        cycle = error.args[1]
        raise RecipeError((cycle[0],), f"the inputs form a cycle, {' -> '.join(cycle)}") from None
