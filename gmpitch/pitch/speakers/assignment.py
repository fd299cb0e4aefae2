"""Adapts the recipe's speaker network to one recording by EM, and finds each voice's talker under it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gmpitch.errors import Error, RecipeError, prefix_recipe_key
from gmpitch.inference.engine import EngineCache
from gmpitch.inference.evidence import Evidence, concatenate_evidence, create_sequence, encode_evidence
from gmpitch.inference.forward_backward import compute_marginals
from gmpitch.learning.em import fit_network
from gmpitch.learning.options import TrainingOptions
from gmpitch.network.graph import Network, build_network, parse_declared_states
from gmpitch.pitch.networks.two_speaker_options import TwoSpeakerOptions
from gmpitch.pitch.speakers import regression_cpd  # noqa: F401 (registration)
from gmpitch.pitch.speakers.adaptation_sample import drop_repeats, sample_pieces
from gmpitch.pitch.speakers.cpd import SpeakerCPD, TalkerCPD, list_cpds, normalise_rows
from gmpitch.pitch.speakers.features import SpeakerFeatures, VoiceSequence
from gmpitch.pitch.speakers.options import TALKER_VARIABLE, SpeakerOptions
from gmpitch.pitch.speakers.starting_means import find_starting_sums
from gmpitch.pitch.speakers.talker_count import TalkerCounter
from gmpitch.pitch.speakers.voices import Voices

_BLOCK_STEPS = 4096  # Posteriors are computed in blocks, which bounds the memory.
_MIN_PROBABILITY = 1e-100
_SATURATED_LOGIT = -np.log(_MIN_PROBABILITY)
_MARGIN_WEIGHT = 0.1  # The margin sums frames that are far from independent, so it is as reliable as a tenth of it.
_MIN_MARGIN = 1e-6  # Logits that are limited to the margin must keep their sign.


class SpeakerModel(NamedTuple):
    """The speaker network as adapted to a recording.

    Attributes:
        engines: Its engines.
        only_talker: If one talker explains the recording better than two, that talker's index.
        margin: The nats in favour of that number of talkers. They limit the logits of the assignment.
    """

    engines: EngineCache
    only_talker: int | None = None
    margin: float = np.inf


class SpeakerAssigner:
    """The `speakers` section of a recipe, ready to run. It holds no state of any recording.

    Args:
        options: That section.
        architecture: The network that gives the embeddings.
        hop: The time between frames, in seconds.
        embedding_weight: The weight of one frame's embedding against the contour.

    Raises:
        RecipeError: If `options.variables` is not a speaker network.
    """

    def __init__(
        self, options: SpeakerOptions, architecture: TwoSpeakerOptions, hop: float, embedding_weight: float
    ) -> None:
        self.options, self.architecture, self.hop = options, architecture, hop
        self._features = SpeakerFeatures(options, architecture, hop, embedding_weight)
        with prefix_recipe_key("speakers", "variables"):
            states = parse_declared_states(options.variables)
            self.network = build_network(options.variables, states, self._features.sizes)
            self._validate_network()
        self._training = TrainingOptions(iterations=options.iterations, tolerance=options.tolerance, restarts=1)
        self._feature_names = {name for cpd in self.network.continuous.values() for name in cpd.variable.streams}
        self._counters = {flag: TalkerCounter(self.network, options, hop, is_enrolled=flag) for flag in (False, True)}

    def compute_enrolment(self, voices: Voices) -> np.ndarray:
        """Return the prior on one talker's mean, shaped (size,), from the `voices` of that talker alone.

        Raises:
            Error: If they have too little voiced time.
        """
        seconds, required = voices.f0.any(axis=1).sum() * self.hop, self.options.min_enrolment_seconds
        if seconds < required:
            raise Error(f"found {seconds:.1f} s of voice; enrolment needs at least {required:g} s, and is best with 10")
        return self._compute_prior_sum(self._sample_sequences(voices))

    def create_enrolled_model(self, enrolments: np.ndarray) -> SpeakerModel:
        """Return the model of `enrolments` alone, shaped (2, size), without adapting it to any recording."""
        return SpeakerModel(EngineCache(self._create_network(enrolments)))

    def adapt_model(self, voices: Voices, enrolments: np.ndarray | None = None) -> SpeakerModel:
        """Fit the talkers' means to a recording, by EM from several starts.

        Args:
            voices: The whole recording, with at least one voiced frame.
            enrolments: The results of `compute_enrolment`, shaped (2, size).
        """
        sequences = self._sample_sequences(voices)
        evidence = concatenate_evidence([self._create_evidence(sequence) for sequence in sequences])
        prior = self._create_network(None if enrolments is None else self._shift_enrolments(enrolments, sequences))
        sums = find_starting_sums(sequences, list_cpds(prior, SpeakerCPD))
        starts = [self._start_from_sums(prior, sums)]
        has_talker_evidence = voices.is_speaking.any() or self.architecture.enrolled
        if has_talker_evidence or enrolments is not None:  # From `prior`, the first E-step uses only those.
            starts += [self._start_from_sums(prior, [part[::-1] for part in sums]), prior]
        fits = (fit_network(start, evidence, self._training, seed=0) for start in starts)
        best = max(fits, key=lambda fit: fit.objective[-1])
        model = SpeakerModel(EngineCache(best.network))
        if has_talker_evidence:
            return model
        is_solo = np.concatenate([_flag_solo_elements(sequence) for sequence in sequences])
        margin = self._counters[enrolments is not None].compute_margin(best.network, evidence, is_solo)
        if margin > 0:
            return model._replace(margin=margin)
        if voices.f0.all(axis=1).sum() > self.options.max_spurious_overlap * voices.f0.any(axis=1).sum():
            return model
        return self._create_one_talker_model(evidence, is_solo, enrolments, -margin)

    def compute_swap_logits(self, model: SpeakerModel, voices: Voices) -> np.ndarray:
        """Return the posterior logit, shaped (frames,), that the lower voice is the second talker, or 0 if none."""
        logits, block_length = np.zeros(len(voices)), _BLOCK_STEPS * voices.stride
        context = int(self.options.context / self.hop) // voices.stride * voices.stride
        for start in range(0, len(voices), block_length):
            offset, stop = max(start - context, 0), start + block_length
            if voices.f0[start:stop].any():
                block_logits = self._compute_block_logits(model, voices.slice_frames(offset, stop + context))
                logits[start:stop] = block_logits[start - offset : stop - offset]
        limit = _MARGIN_WEIGHT * model.margin
        return logits.clip(-limit, limit) * (-1 if model.only_talker else 1)

    def _shift_enrolments(self, enrolments: np.ndarray, sequences: Sequence[VoiceSequence]) -> np.ndarray:
        """Centre `enrolments` on the mean of `sequences`, since another room or microphone moves both talkers alike."""
        return enrolments - enrolments.mean(axis=0) + self._compute_prior_sum(sequences)

    def _compute_prior_sum(self, sequences: Sequence[VoiceSequence]) -> np.ndarray:
        """Return the mean embedding of `sequences`, summed over the frames of `enrolment_seconds`."""
        seconds = sum(len(sequence.frames) for sequence in sequences) * self.hop
        total = np.sum([sequence.embedding_sum for sequence in sequences], axis=0)
        return total * self.options.enrolment_seconds / seconds

    def _create_one_talker_model(
        self, evidence: Evidence, is_solo: np.ndarray, enrolments: np.ndarray | None, margin: float
    ) -> SpeakerModel:
        """Return the model of one talker, who is the nearer of any `enrolments`, with the given `margin` in nats."""
        network, second_talker_logit = self._create_network(enrolments), 0.0
        for cpd in list_cpds(network, SpeakerCPD):
            sums = cpd.statistics(evidence.values[cpd.variable.name], np.outer(is_solo, [1, 0]))["sums"]
            second_talker_logit += cpd.options.weight * (np.diff(cpd.parameters["means"], axis=0) @ sums[0]).item()
            cpd.update("means", normalise_rows(sums))
        if enrolments is not None:
            margin = min(margin, abs(second_talker_logit))
        return SpeakerModel(EngineCache(network), int(second_talker_logit > 0), max(margin, _MIN_MARGIN))

    def _compute_block_logits(self, model: SpeakerModel, voices: Voices) -> np.ndarray:
        if model.only_talker is not None and not voices.f0.all(axis=1).any():  # Every voice is that talker's.
            return _SATURATED_LOGIT * np.sign(np.diff(voices.f0)[:, 0])
        sequence = self._compute_sequence(voices)
        evidence = self._create_evidence(sequence)
        if model.only_talker is not None:  # Its network has that talker's mean first.
            evidence = _label_elements(evidence, _flag_solo_elements(sequence))
        engine = model.engines(evidence.pattern(self.network), (TALKER_VARIABLE,))
        marginals = compute_marginals(engine, evidence, [TALKER_VARIABLE]).marginals[TALKER_VARIABLE]
        log_marginals, logits = np.log(marginals + _MIN_PROBABILITY), np.zeros(len(voices))
        logits[sequence.frames] = (log_marginals[:, 1] - log_marginals[:, 0]) * (1 - 2 * sequence.chains)
        return logits

    def _validate_network(self) -> None:
        talker, parts = self.network.variables.get(TALKER_VARIABLE), self.architecture.embedding_columns
        if talker is None or len(talker.states or ()) != 2 or not list_cpds(self.network, SpeakerCPD):
            raise Error(f"expected a variable {TALKER_VARIABLE!r} with two states, and one with a `speaker` CPD")
        for name, cpd in self.network.cpds.items():
            if name in self.network.continuous and not cpd.variable.streams:
                raise RecipeError((name,), f"expected a `feature` of: {', '.join(self._features.sizes)}")
            if isinstance(cpd, SpeakerCPD) and list(cpd.variable.streams) not in ([part] for part in parts):
                raise RecipeError((name,), f"expected one `feature` of: {', '.join(parts)}")
            if cpd.missing_parameters and not isinstance(cpd, TalkerCPD):
                raise RecipeError((name, "cpd"), f"expected values for {', '.join(cpd.missing_parameters)}")

    def _compute_sequence(self, voices: Voices) -> VoiceSequence:
        return self._features.compute_sequence(voices, self._feature_names)

    def _create_evidence(self, sequence: VoiceSequence) -> Evidence:
        values = {
            name: np.hstack([sequence.features[feature] for feature in cpd.variable.streams])
            for name, cpd in self.network.continuous.items()
        }
        return encode_evidence(self.network, create_sequence(values, len(sequence.frames)))

    def _sample_sequences(self, voices: Voices) -> list[VoiceSequence]:
        """Return the elements of at most `adaptation_seconds` of voice, without any repeated audio."""
        pieces = sample_pieces(voices, self.options.adaptation_seconds / self.hop)
        if self.options.repeat_similarity and (columns := self.architecture.embedding_columns.get("pooled")):
            pieces = drop_repeats(pieces, columns, self.options.repeat_similarity)
        return list(map(self._compute_sequence, pieces))

    def _create_network(self, enrolments: np.ndarray | None) -> Network:
        """Return a copy of the network whose means are those of `enrolments`, or zero."""
        network = self.network.copy()
        for cpd in list_cpds(network, TalkerCPD):
            if enrolments is not None and isinstance(cpd, SpeakerCPD) and cpd.options.enrolled:
                cpd.prior_sums = enrolments[:, self.architecture.embedding_columns[cpd.feature]]
            cpd.reset_means()
        return network

    def _start_from_sums(self, prior: Network, sums: Sequence[np.ndarray]) -> Network:
        """Return a copy of `prior` after one M-step with each speaker CPD's `sums`, shaped (2, size)."""
        network = prior.copy()
        for cpd, cpd_sums in zip(list_cpds(network, SpeakerCPD), sums, strict=True):
            cpd.maximise({"sums": cpd_sums})
        return network


def _flag_solo_elements(sequence: VoiceSequence) -> np.ndarray:
    return np.bincount(sequence.frames)[sequence.frames] == 1


def _label_elements(evidence: Evidence, is_first_talker: np.ndarray) -> Evidence:
    return Evidence({**evidence.values, TALKER_VARIABLE: np.where(is_first_talker, 0, -1)}, evidence.first)
