"""The evidence that a recording has two talkers and not one."""

import numpy as np

from gmpitch.inference.engine import Engine, EngineCache
from gmpitch.inference.evidence import Evidence
from gmpitch.inference.forward_backward import compute_log_likelihood, compute_marginals
from gmpitch.network.cpd import CPD
from gmpitch.network.graph import Network
from gmpitch.pitch.speakers.cpd import TalkerCPD, list_cpds
from gmpitch.pitch.speakers.features import CONTOUR
from gmpitch.pitch.speakers.options import TALKER_VARIABLE, SpeakerOptions


def _scale_weight(cpd: CPD, factor: float) -> None:
    cpd.options = cpd.options.model_copy(update={"weight": cpd.options.weight * factor})


class TalkerCounter:
    """Compares the two hypotheses under the speaker network, with weights of their own.

    Whatever tells two talkers apart also divides one talker, by vowel or by position. So here such embeddings weigh
    less, and the contour weighs more: talkers take turns, whereas vowels change at every syllable.

    Args:
        network: The network before adaptation.
        options: The `speakers` section.
        hop: The time between frames, in seconds.
        is_enrolled: Whether the user has enrolled two talkers. A second talker then needs less evidence.
    """

    def __init__(self, network: Network, options: SpeakerOptions, hop: float, *, is_enrolled: bool) -> None:
        self._options, self._hop = options, hop
        self._fixed_cost = options.enrolled_talker_cost if is_enrolled else options.second_talker_cost
        self._contour_weight = 1.0 if is_enrolled else options.count_contour_weight
        # The contour scores are not normalised, so the hypothesis of one talker includes their total too. Learned
        # tables are left out of that: one talker has probability 1 under them.
        null_network = self._create_counting_network(network)
        for cpd in null_network.discrete.values():
            if cpd.trainable_parameters:
                _scale_weight(cpd, 0)
        self._null_engines = EngineCache(null_network)

    def compute_margin(self, fitted: Network, evidence: Evidence, is_solo: np.ndarray) -> float:
        """Return the nats by which two talkers explain a recording better than one, less the second talker's cost.

        Args:
            fitted: The network, as adapted to `evidence`.
            evidence: The recording's elements.
            is_solo: Whether each element is the only voice of its frame.
        """
        network = self._create_counting_network(fitted)
        cpds = {cpd.variable.name: cpd for cpd in list_cpds(network, TalkerCPD)}
        engine = Engine(network, evidence.pattern(network), (TALKER_VARIABLE,))
        marginals, score = compute_marginals(engine, evidence, [TALKER_VARIABLE])
        score += sum(cpd.options.weight * float(cpd.compute_log_prior()) for cpd in network.cpds.values())
        other_evidence = evidence.drop_variables(cpds)
        null_engine = self._null_engines(other_evidence.pattern(network))
        one_talker_scores = np.full(2, compute_log_likelihood(null_engine, other_evidence))
        for name, cpd in cpds.items():
            if cpd.options.weight:
                one_talker_scores += cpd.options.weight * cpd.score_each_talker(evidence.values[name])
        cost = self._compute_cost(marginals[TALKER_VARIABLE], is_solo)
        return float(score - one_talker_scores.max() - cost)

    def _create_counting_network(self, network: Network) -> Network:
        network = network.copy()
        for cpd in network.continuous.values():
            if isinstance(cpd, TalkerCPD):
                _scale_weight(cpd, cpd.options.count_weight)
            elif CONTOUR in cpd.variable.streams:
                _scale_weight(cpd, self._contour_weight)
        return network

    def _compute_cost(self, marginals: np.ndarray, is_solo: np.ndarray) -> float:
        options = self._options
        lesser_seconds = marginals[is_solo].sum(axis=0).min() * self._hop
        overlap_seconds = np.count_nonzero(~is_solo) / 2 * self._hop
        # The longer the recording, the more the best split of one talker gains by chance.
        cost = self._fixed_cost + options.second_talker_growth * (len(is_solo) * self._hop) ** 0.5
        return cost + options.second_talker_rate * lesser_seconds - options.overlap_bonus * overlap_seconds
