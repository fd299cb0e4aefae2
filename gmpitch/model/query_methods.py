"""The methods of `Model` that query evidence."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from gmpitch.errors import Error, UsageError, format_unknown_name
from gmpitch.formats.evidence_sources import Observations, read_observations
from gmpitch.inference.evidence import Evidence, encode_evidence
from gmpitch.inference.evidence_values import convert_indices_to_evidence
from gmpitch.inference.exact import ExactInference
from gmpitch.inference.forward_backward import Posteriors
from gmpitch.inference.interface import Inference
from gmpitch.inference.partition import VariablePartition
from gmpitch.inference.sampling import sample_sequence
from gmpitch.inference.viterbi import ViterbiResult
from gmpitch.network.graph import Network
from gmpitch.options import validate_whole_number


def validate_seed(seed: int | None) -> int | None:
    """Return `seed`, or raise `UsageError` unless it is None or a whole number from 0 up."""
    return None if seed is None else validate_whole_number("seed", seed, 0)


class _LazyMarginals(dict[str, np.ndarray]):
    """Marginals by variable. Those of observed variables are computed only when they are looked up."""

    def __init__(self, marginals: dict[str, np.ndarray], compute: Callable[[list[str]], Posteriors]) -> None:
        super().__init__(marginals)
        self._compute = compute

    def __missing__(self, name: str) -> np.ndarray:
        return self.setdefault(name, self._compute([name]).marginals[name])


class QueryMethods:
    """A base class of `Model`.

    Each query's `evidence` is a mapping from variables to one value per frame, a DataFrame, a table's path, or a list
    of these. A `sequence` column divides the rows into sequences. A variable that is left out is hidden. Results have
    one row per input row, in the input's order, and scores are summed over the sequences.
    """

    network: Network
    _inference: Inference

    def check_fitted(self) -> None:
        """Raise `Error` if a parameter has no values."""
        raise NotImplementedError

    def decode(self, evidence: Any, *, beam: float | None = None, top_k: int | None = None) -> ViterbiResult:
        """Find the likeliest joint assignment of the hidden discrete variables: the Viterbi path.

        Args:
            evidence: One or more sequences.
            beam: Prune states that fall this many nats below the best.
            top_k: Keep only this many states in each frame.

        Returns:
            `.states[name]`, state indices shaped (frames,); and `.log_prob`, their joint log probability with the
            evidence.
        """
        with self._read_evidence(evidence) as (observations, encoded):
            return _reorder_path(observations, self._inference.decode(encoded, beam, top_k))

    def best_paths(self, evidence: Any, k: int) -> list[ViterbiResult]:
        """Find the `k` likeliest paths through `evidence`, best first.

        With several sequences, result r joins the r-th best path of each. A sequence with fewer paths has the state -1.
        """
        path_count, inference = validate_whole_number("k", k, 1), self._require_exact_inference("the k best paths")
        with self._read_evidence(evidence) as (observations, encoded):
            return [_reorder_path(observations, path) for path in inference.rank_paths(encoded, path_count)]

    def sample_paths(self, evidence: Any, count: int, seed: int | None = None) -> list[ViterbiResult]:
        """Draw independent paths from the posterior.

        Args:
            evidence: One or more sequences.
            count: The number of draws.
            seed: The seed of the draws; by default a fresh one.

        Returns:
            One result per draw, as from `decode`.
        """
        path_count, rng = validate_whole_number("count", count, 1), np.random.default_rng(validate_seed(seed))
        with self._read_evidence(evidence) as (observations, encoded):
            paths = self._inference.sample_paths(encoded, path_count, rng)
        return [_reorder_path(observations, path) for path in paths]

    def posteriors(self, evidence: Any, variables: Sequence[str] | None = None) -> Posteriors:
        """Compute each frame's state probabilities, given all the evidence of its sequence.

        Args:
            evidence: One or more sequences.
            variables: The discrete variables to compute; by default the hidden ones.

        Returns:
            `.marginals[name]`, shaped (frames, states); and the `.log_likelihood` of the evidence.
        """
        with self._read_evidence(evidence) as (observations, encoded):
            return self._compute_marginals(observations, encoded, True, variables)

    def filter(self, evidence: Any, variables: Sequence[str] | None = None) -> Posteriors:
        """Compute the marginals of `variables` as `posteriors` does, given only the `evidence` up to each frame."""
        with self._read_evidence(evidence) as (observations, encoded):
            return self._compute_marginals(observations, encoded, False, variables)

    def log_likelihood(self, evidence: Any) -> float:
        """Compute the log probability of `evidence`, summed over all paths. Mean field gives a lower bound."""
        with self._read_evidence(evidence) as (_, encoded):
            return self._inference.compute_log_likelihood(encoded)

    def sample(self, frames: int, seed: int | None = None, *, inputs: Any = None) -> dict[str, np.ndarray]:
        """Draw one sequence from the model.

        Args:
            frames: Its length.
            seed: The seed of the random draws; by default a fresh one.
            inputs: If the model has inputs, one sequence of evidence whose first `frames` frames give their values.

        Returns:
            Evidence for every variable: floats shaped (frames, size), and state indices shaped (frames,). Where the
            states are named by integers, those names replace the indices.
        """
        self.check_fitted()
        frames, seed = validate_whole_number("frames", frames, 0), validate_seed(seed)
        if inputs is None:
            values = sample_sequence(self.network, frames, seed)
        else:
            observations = read_observations(self.network, inputs)
            if not self.network.inputs:
                raise UsageError("found `inputs=`, but the model has no variable of type `input`")
            if observations.evidence.first[1:].any():
                raise Error("found several sequences of inputs; expected one")
            with observations.locate_errors():
                values = sample_sequence(self.network, frames, seed, observations.evidence.values)
        for name, column in values.items():
            if states := self.network.variables[name].states:
                values[name] = convert_indices_to_evidence(column, states)
        return values

    def _require_exact_inference(self, purpose: str) -> ExactInference:
        if not isinstance(self._inference, ExactInference):
            raise Error(f"mean field cannot give {purpose}; that needs `inference: {{method: exact}}` in the recipe")
        return self._inference

    @contextmanager
    def _read_evidence(self, data: Any) -> Iterator[tuple[Observations, Evidence]]:
        """Yield `data` as read and as encoded. Errors about a frame that are raised inside get its location."""
        self.check_fitted()
        observations = read_observations(self.network, data)
        with observations.locate_errors():
            yield observations, encode_evidence(self.network, observations.evidence)

    def _compute_marginals(
        self, observations: Observations, evidence: Evidence, smoothed: bool, names: Sequence[str] | None
    ) -> Posteriors:
        if names is None:
            pattern = evidence.pattern(self.network)
            hidden = VariablePartition(self.network, pattern).hidden
            names = [
                name
                for name, cpd in self.network.discrete.items()
                if cpd.variable.observed is None and (name in hidden or name not in pattern.named)
            ]
        names = [names] if isinstance(names, str) else names
        unknown = [name for name in names if name not in self.network.discrete]
        if unknown:
            raise Error(format_unknown_name("discrete variable", unknown[0], self.network.discrete))
        if smoothed:
            result = self._inference.compute_marginals(evidence, names)
        else:
            result = self._require_exact_inference("filtered posteriors").compute_marginals(
                evidence, names, smoothed=False
            )
        marginals = {name: observations.restore_row_order(values) for name, values in result.marginals.items()}
        compute_others = partial(self._compute_marginals, Observations(evidence, observations.rows), evidence, smoothed)
        return result._replace(marginals=_LazyMarginals(marginals, compute_others))


def _reorder_path(observations: Observations, path: ViterbiResult) -> ViterbiResult:
    return path._replace(states={name: observations.restore_row_order(states) for name, states in path.states.items()})
