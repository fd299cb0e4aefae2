"""A network whose evidence is computed from audio: its pitch variables, feature streams and engines."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from numbers import Real

import numpy as np

from gmpitch.audio.features.feature import AUDIO_STREAM, TALKER_STREAMS
from gmpitch.audio.features.power import Power
from gmpitch.audio.framing import frame_signal
from gmpitch.audio.options import AudioOptions
from gmpitch.errors import RecipeError, UsageError, format_unknown_name
from gmpitch.inference.engine import Engine, EngineCache
from gmpitch.inference.evidence import ObservationPattern
from gmpitch.network.cpd import ContinuousCPD
from gmpitch.network.encoding import create_encoding_stage
from gmpitch.network.graph import Network
from gmpitch.pitch.emission_scores import select_score_source
from gmpitch.pitch.grids import PitchGrid
from gmpitch.pitch.networks.options import HarmonicOptions
from gmpitch.pitch.networks.two_speaker_options import TwoSpeakerOptions
from gmpitch.pitch.postprocessing import TrackOptions
from gmpitch.pitch.refinement import create_waveform_stage
from gmpitch.pitch.speakers.assignment import SpeakerAssigner
from gmpitch.pitch.speakers.options import SpeakerOptions
from gmpitch.pitch.speakers.voices import sort_by_pitch
from gmpitch.runtime.executor import Executor
from gmpitch.runtime.pipeline import (
    RangeComputation,
    Stage,
    StreamPipeline,
    get_feature_stream_name,
    select_required_stages,
)

FrequencyRange = tuple[float, float]

MAX_VOICING_BIAS = 100  # nats


class _ColumnConcatenation(RangeComputation):
    def compute_range(self, executor: Executor, frames: slice, *inputs: np.ndarray) -> np.ndarray:
        if len(inputs) == 1:
            return inputs[0][frames]
        columns = [values[frames] for values in inputs]
        out = np.empty((len(columns[0]), sum(values.shape[1] for values in columns)), np.result_type(*columns))
        executor.call(np.concatenate, columns, 1, out)
        return out


def _check_spectrum_ranges(cpd: ContinuousCPD, features: Sequence[Stage]) -> None:
    """Refuse to train a harmonic network that would read its spectra at the wrong frequencies."""
    architecture = getattr(cpd, "architecture", None)
    if not isinstance(architecture, HarmonicOptions) or not cpd.missing_parameters:
        return
    expected = dict.fromkeys(architecture.spectra, architecture.fmax) | architecture.phase_features
    for stage in features:
        fmax = getattr(stage.compute, "fmax", None)
        if fmax and stage.name in expected and fmax != expected[stage.name]:
            raise RecipeError(
                ("variables", cpd.variable.name, "cpd", "network"),
                f"its `fmax` is {expected[stage.name]:g} Hz, and the spectrogram {stage.name!r} ends at {fmax:g} Hz; "
                "give both the same `fmax`",
            )


class Tracker:
    """The audio side of a model. It holds no state of any recording.

    Args:
        network: The pitch network.
        audio: The sample rate and hop of the features.
        features: The stages of the recipe's `features` section.
        track_options: The `track` section for each pitch variable, or one that applies to all.
        speaker_options: The `speakers` section, if the recipe has one.

    Attributes:
        grids: The states of each pitch variable. Each is one chain, and one column of the track.
        feature_cpds: The CPDs of the variables whose values are features.
        observed_variables: Those of them that a recording gives evidence for. The rest read unmixed talkers.
        score_sources: For each pitch variable that is read between states, the emission that scores its states.
        stages: The feature stages; each feature variable's raw and encoded evidence; and any waveform for refinement.
        embedding_variable: The variable with a `duet` network, if any. The chains are then the lower and upper voice.
        speaker_assigner: In that case, what assigns those voices to the talkers.

    Raises:
        RecipeError: If the network has no pitch variable or no feature, or cannot be read as `track.read` says.
    """

    def __init__(
        self,
        network: Network,
        audio: AudioOptions,
        features: Sequence[Stage],
        track_options: Sequence[TrackOptions],
        speaker_options: SpeakerOptions | None = None,
    ) -> None:
        self.network, self.audio, self.features = network, audio, features
        self.grids = {
            name: variable.states
            for name, variable in network.variables.items()
            if isinstance(variable.states, PitchGrid)
        }
        self.track_options = {name: track_options[index % len(track_options)] for index, name in enumerate(self.grids)}
        self.feature_cpds = {name: cpd for name, cpd in network.continuous.items() if cpd.variable.streams}
        self.stages = list(features)
        for name, cpd in self.feature_cpds.items():
            raw_stream = get_feature_stream_name(name)
            self.stages.append(Stage(raw_stream, tuple(cpd.variable.streams), _ColumnConcatenation()))
            self.stages.append(create_encoding_stage(name, raw_stream, cpd))
        if any(options.refine for options in self.track_options.values()):
            self.stages.append(create_waveform_stage(audio, self.frequency_range[0]))
        self.observed_variables = [name for name in self.feature_cpds if not self._reads_unmixed_talkers(name)]
        if not self.grids or not self.observed_variables:
            raise RecipeError(
                ("variables",),
                "a recipe with `features` needs a variable whose states are a pitch grid, and one with a `feature`",
            )
        emissions = [self.feature_cpds[name] for name in self.observed_variables]
        self.score_sources = {
            name: select_score_source(name, emissions)
            for name, options in self.track_options.items()
            if options.read != "state"
        }
        for cpd in self.feature_cpds.values():
            _check_spectrum_ranges(cpd, features)
        self.embedding_variable, self.speaker_assigner = self._create_speaker_assigner(speaker_options)
        self._engines = EngineCache(network)

    @property
    def frequency_range(self) -> FrequencyRange:
        """The lowest and highest pitch of any grid, in Hz."""
        return min(grid.fmin for grid in self.grids.values()), max(grid.fmax for grid in self.grids.values())

    @property
    def default_lag(self) -> float:
        """The decoder's lag in live decoding, in seconds, unless the caller gives one."""
        return max(options.lag for options in self.track_options.values())

    def validate_frequency_range(self, fmin: float | None, fmax: float | None) -> FrequencyRange:
        """Return the part of the model's pitch range from `fmin` to `fmax`, in Hz. None is no limit.

        Raises:
            UsageError: If that part is empty.
        """
        low, high = self.frequency_range
        fmin, fmax = low if fmin is None else fmin, high if fmax is None else fmax
        if not (fmin < fmax and fmin < high and fmax > low):
            raise UsageError(
                f"found fmin {fmin:g} and fmax {fmax:g}; "
                f"expected fmin < fmax, and some of that range within {low:g} to {high:g} Hz"
            )
        return max(fmin, low), min(fmax, high)

    def get_engine(
        self, frequency_range: FrequencyRange, query_variables: Iterable[str] = (), *, voicing_bias: float = 0.0
    ) -> Engine:
        """Return an engine for the observed variables.

        Args:
            frequency_range: The only pitches that it allows, in Hz.
            query_variables: The variables whose marginals it can compute.
            voicing_bias: Nats that it adds to each voiced state in each frame.

        Raises:
            UsageError: If `voicing_bias` is not a number within `MAX_VOICING_BIAS` of 0.
        """
        if not (isinstance(voicing_bias, Real) and abs(voicing_bias) <= MAX_VOICING_BIAS):
            raise UsageError(
                f"found `voicing_bias={voicing_bias}`; expected {-MAX_VOICING_BIAS} to {MAX_VOICING_BIAS} nats"
            )
        engines = self._engines
        if frequency_range != self.frequency_range or voicing_bias:
            engines = _create_adjusted_engines(self, frequency_range, float(voicing_bias))
        return engines(ObservationPattern(frozenset(self.observed_variables)), tuple(query_variables))

    def compute_streams(
        self, signals: Mapping[str, np.ndarray], rate: int, names: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """Compute streams of a whole recording.

        Args:
            signals: Mono samples by stream name: the audio and, in training, its unmixed talkers.
            rate: Their sample rate, in Hz.
            names: The streams to return, each shaped (frames, size).
        """
        pipeline = StreamPipeline(self.stages, names)
        required = {*names, *(name for stage in pipeline.stages for name in stage.inputs)} & signals.keys()
        return pipeline.push({name: frame_signal(signals[name], rate, self.audio) for name in required}, final=True)

    def compute_evidence(self, samples: np.ndarray, rate: int) -> dict[str, np.ndarray]:
        """Return each observed variable's features, shaped (frames, size), from mono `samples` at `rate` Hz."""
        stream_names = {name: get_feature_stream_name(name) for name in self.observed_variables}
        streams = self.compute_streams({AUDIO_STREAM: samples}, rate, list(stream_names.values()))
        return {name: streams[stream_name] for name, stream_name in stream_names.items()}

    def order_by_chain(self, f0: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Reorder `f0`, shaped (frames, talkers), to a column for each chain; and flag the frames that are swapped."""
        return sort_by_pitch(f0) if self.speaker_assigner else (f0, np.zeros(len(f0), bool))

    def _reads_unmixed_talkers(self, variable_name: str) -> bool:
        stages = select_required_stages(self.stages, [get_feature_stream_name(variable_name)])
        return any(name in TALKER_STREAMS for stage in stages for name in stage.inputs)

    def _create_speaker_assigner(self, options: SpeakerOptions | None) -> tuple[str, SpeakerAssigner | None]:
        for name in self.observed_variables:
            cpd = self.feature_cpds[name]
            architecture = getattr(cpd, "architecture", None)
            if isinstance(architecture, TwoSpeakerOptions):
                if [parent.name for parent in cpd.variable.parents] != list(self.grids):
                    raise RecipeError(("variables", name, "parents"), f"expected [{', '.join(self.grids)}]")
                self._check_power_feature(options)
                weight = next(iter(self.track_options.values())).voiceprint_weight
                return name, SpeakerAssigner(options or SpeakerOptions(), architecture, self.audio.hop, weight)
        if options:
            raise RecipeError(("speakers",), "this section needs a variable with a `duet` network")
        return "", None

    def _check_power_feature(self, options: SpeakerOptions | None) -> None:
        names = [stage.name for stage in self.features if isinstance(stage.compute, Power)]
        if options and options.faint_voices and options.faint_voices.power not in names:
            problem = format_unknown_name("feature of the type `power`", options.faint_voices.power, names)
            raise RecipeError(("speakers", "faint_voices", "power"), problem)


@lru_cache(maxsize=16)
def _create_adjusted_engines(tracker: Tracker, frequency_range: FrequencyRange, voicing_bias: float) -> EngineCache:
    """Create engines for a copy of the network whose voiced states gain `voicing_bias`, or are out of range."""
    network = tracker.network.copy()
    for name, grid in tracker.grids.items():
        end_states = grid.convert_to_positions(np.clip(frequency_range, grid.fmin, grid.fmax)).round()
        states, cpd = np.arange(len(grid)), network.discrete[name]
        is_allowed = (states == 0) | ((states >= end_states.min()) & (states <= end_states.max()))
        offsets = np.where(states == 0, -voicing_bias, 0.0) + (0.0 if cpd.offsets is None else cpd.offsets)
        cpd.offsets = np.where(is_allowed, offsets, -np.inf)
    return EngineCache(network)
