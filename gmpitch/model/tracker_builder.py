"""Building the components of a recipe with audio features, and combining two separately enrolled talkers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gmpitch.audio.features.feature import AUDIO_STREAM, build_features
from gmpitch.audio.options import AudioOptions
from gmpitch.errors import Error, RecipeError, prefix_recipe_key
from gmpitch.learning.options import TrainingOptions
from gmpitch.model.components import ModelComponents, Parameters, RecipeSections, build_parameterised_network
from gmpitch.network.cpd import CPD
from gmpitch.network.cpds.table import Table
from gmpitch.network.graph import Network, parse_declared_states
from gmpitch.network.variable import Variable, VariableRef, parse_states
from gmpitch.pitch.grids import PitchGrid
from gmpitch.pitch.postprocessing import TrackOptions
from gmpitch.pitch.speakers.options import SpeakerOptions
from gmpitch.pitch.tracker import Tracker

_UNISON_OCTAVES = 0.1  # Pitches this near are a unison: two bins of the papers' grid.


def build_tracker_components(sections: RecipeSections, parameters: Parameters) -> ModelComponents:
    """Build the network of `sections` with the learned `parameters`, and a tracker if there are features."""
    with prefix_recipe_key("audio"):
        audio = AudioOptions.parse(sections.audio or {})
    if abs(audio.hop_length - audio.rate * audio.hop) > 1e-6 or audio.hop_length % 2:
        raise RecipeError(("audio",), f"a hop is {audio.rate * audio.hop:g} samples; expected an even number")
    with prefix_recipe_key("track"):
        track_options = TrackOptions.parse(sections.track or {})
    with prefix_recipe_key("speakers"):
        speaker_options = None if sections.speakers is None else SpeakerOptions.parse(sections.speakers)
    with prefix_recipe_key("variables"):
        states = parse_declared_states(sections.variables)
    frequencies = {name: grid.frequencies for name, grid in states.items() if isinstance(grid, PitchGrid)}
    with prefix_recipe_key("features"):
        stages, feature_sizes = build_features(sections.features or {}, audio, frequencies)
    network = build_parameterised_network(sections.variables, states, feature_sizes, parameters)
    reads_audio = any(variable.streams for variable in network.variables.values())
    tracker = Tracker(network, audio, stages, [track_options], speaker_options) if stages or reads_audio else None
    parse_training = partial(_parse_pitch_training_options if tracker else TrainingOptions.parse, sections.train or {})
    return ModelComponents(network, tracker, parse_training, sections.tune, sections.description)


def _parse_pitch_training_options(section: object) -> TrainingOptions:
    from gmpitch.pitch.training.options import PitchTrainingOptions

    options = PitchTrainingOptions.parse(section)
    for section_name in ("vary", "augment"):
        options.parse_effects(section_name)
    return options


def combine_components(talkers: Sequence[ModelComponents], *, same_features: bool) -> ModelComponents:
    """Join two enrolled talkers into one network, with the suffixes _1 and _2. Only a `unison_cost` links their chains.

    Args:
        talkers: The components of two models that each enrol one talker.
        same_features: Whether their `features` sections are equal, so that each feature is computed once.
    """
    trackers = [talker.tracker for talker in talkers if talker.tracker and len(talker.tracker.grids) == 1]
    if len(talkers) != 2 or len(trackers) != 2 or any(getattr(talker.training, "enrol", 0) != 1 for talker in talkers):
        raise Error("only two models that each enrol one talker, such as sd-dnn's, can be combined")
    if trackers[0].audio != trackers[1].audio:
        raise Error(f"they cannot be combined: one has the audio settings {trackers[0].audio}, one {trackers[1].audio}")
    shares_features = same_features and list(trackers[0].grids.values()) == list(trackers[1].grids.values())
    cpds, stages = {}, {}
    for talker_number, tracker in enumerate(trackers, 1):
        stream_suffix = "" if shares_features else f"({talker_number})"
        stream_names = {stage.name: stage.name + stream_suffix for stage in tracker.features}
        stream_names.setdefault(AUDIO_STREAM, AUDIO_STREAM)
        for stage in tracker.features:
            inputs = tuple(stream_names.get(name, name) for name in stage.inputs)
            stages[stream_names[stage.name]] = replace(stage, name=stream_names[stage.name], inputs=inputs)
        for cpd in tracker.network.cpds.values():
            renamed = _rename_variables(cpd, f"_{talker_number}", stream_names)
            cpds[renamed.variable.name] = renamed
    track_options = [options for tracker in trackers for options in tracker.track_options.values()]
    if cost := max(options.unison_cost for options in track_options):
        grids = {f"{name}_{number}": grid for number, own in enumerate(trackers, 1) for name, grid in own.grids.items()}
        cpds["distinct"] = _create_unison_cpd("distinct", grids, cost)
    network = Network(cpds)
    tracker = Tracker(network, trackers[0].audio, list(stages.values()), track_options)
    return ModelComponents(network, tracker, talkers[0].parse_training_options, {}, "Two separately enrolled talkers")


def _create_unison_cpd(name: str, grids: Mapping[str, PitchGrid], cost: float) -> CPD:
    """Return a constant child `name` of the two pitch variables of `grids`, which charges `cost` nats for a unison.

    Neither talker's network knows the other's output, so without it both often report the only voice of a frame.
    """
    octaves_apart = abs(np.subtract.outer(*(np.log2(grid.frequencies) for grid in grids.values())))
    likelihoods = np.exp(-cost * np.pad(octaves_apart < _UNISON_OCTAVES, (1, 0)))  # State 0 is unvoiced.
    variable = Variable(name, parse_states(2), None, tuple(map(VariableRef, grids)), tuple(grids.values()), observed=1)
    probs = np.stack([1 - likelihoods, likelihoods], axis=-1)
    return Table(variable, {"type": "table", "probs": probs.tolist(), "fixed": ["probs"]})


def _rename_variables(cpd: CPD, suffix: str, stream_names: Mapping[str, str]) -> CPD:
    """Copy a CPD, with `suffix` on the names of its variable and parents, and its streams renamed."""
    renamed, variable = cpd.copy(), cpd.variable
    renamed.variable = replace(
        variable,
        name=variable.name + suffix,
        parents=tuple(parent._replace(name=parent.name + suffix) for parent in variable.parents),
        streams={stream_names.get(stream, stream): size for stream, size in variable.streams.items()},
    )
    return renamed
