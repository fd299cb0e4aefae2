"""An emission's scores for the voiced states of one pitch variable, from which pitches between states are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gmpitch.errors import RecipeError
from gmpitch.network.cpd import ContinuousCPD
from gmpitch.network.cpds.matched import Matched
from gmpitch.network.cpds.neural import Neural
from gmpitch.network.variable import VariableRef
from gmpitch.runtime.executor import Executor


@dataclass(frozen=True)
class ScoreSource:
    """The factor number `factor_index` of `cpd`, whose scope contains the variable `pitch`."""

    cpd: ContinuousCPD
    factor_index: int
    pitch: VariableRef

    @property
    def other_parents(self) -> list[str]:
        """The other variables in the factor's scope."""
        return [parent.name for parent in self.cpd.scopes[self.factor_index] if parent != self.pitch]

    def compute_scores(self, evidence: np.ndarray, states: Mapping[str, np.ndarray], executor: Executor) -> np.ndarray:
        """Return scores shaped (frames, voiced states), which peak at the likeliest pitch.

        Args:
            evidence: The emission's encoded values, shaped (frames, size).
            states: The decoded states of `other_parents`, each shaped (frames,). The factor is read at those.
            executor: Runs the computation.
        """
        if isinstance(self.cpd, Neural):  # Posteriors locate a pitch better than posteriors divided by priors.
            return self.cpd.split(evidence)[self.factor_index][:, 1:]
        if isinstance(self.cpd, Matched):
            return evidence
        return executor.evaluate(self._read_factor, evidence, states)

    def _read_factor(self, evidence: np.ndarray, states: Mapping[str, np.ndarray]) -> np.ndarray:
        scope = self.cpd.scopes[self.factor_index]
        factor = np.moveaxis(self.cpd.log_factors(evidence)[self.factor_index], 1 + scope.index(self.pitch), -1)
        scores = factor[np.arange(len(factor)), *(states[name] for name in self.other_parents)][:, 1:]
        return np.maximum(scores - np.nan_to_num(scores.max(axis=1, keepdims=True)), -1e30)


def select_score_source(pitch_name: str, emissions: Sequence[ContinuousCPD]) -> ScoreSource:
    """Choose among `emissions` the factor that scores the variable `pitch_name`, preferring a neural or matched one.

    Raises:
        RecipeError: If no emission depends on that variable and only on variables of the same frame.
    """
    pitch = VariableRef(pitch_name)
    sources = [
        ScoreSource(cpd, index, pitch)
        for cpd in emissions
        for index, scope in enumerate(cpd.scopes)
        if pitch in scope and not any(parent.lag for parent in scope)
    ]
    if not sources:
        raise RecipeError(
            ("track", "read"),
            f"`peak` and `mean` need a feature variable whose parents are in one frame and include {pitch_name!r}",
        )
    return max(sources, key=lambda source: isinstance(source.cpd, Neural | Matched))
