"""The emissions of two talkers' embeddings: what they share, and `speaker`, a von Mises-Fisher distribution."""

from typing import TypeVar

import numpy as np
from pydantic import Field

from gmpitch.errors import Error
from gmpitch.network.cpd import CPDS, ContinuousCPD, CPDOptions, Statistics
from gmpitch.network.graph import Network

_Family = TypeVar("_Family", bound=ContinuousCPD)


def list_cpds(network: Network, family: type[_Family]) -> list[_Family]:
    """Return the CPDs of `network` that are instances of `family`."""
    return [cpd for cpd in network.continuous.values() if isinstance(cpd, family)]


class TalkerCPDOptions(CPDOptions):
    count_weight: float = Field(1.0, ge=0)  # scales `weight` in the evidence for a second talker


class TalkerCPD(ContinuousCPD):
    """An emission with `means` for each of two talkers, which are fitted to each recording."""

    parameter_names = ("means",)
    can_sample = False

    def validate(self) -> None:
        super().validate()
        if self.variable.parent_shape != (2,) or self.size < 2:
            raise Error(f"{self.description} needs one parent with two states, and at least two values")

    def reset_means(self) -> None:
        """Set the means that hold before any of the recording is seen."""
        self.update("means", np.zeros(1))

    def initialise(self, values: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> None:
        states = np.where(states >= 0, states, rng.integers(2, size=len(states)))
        self.maximise(self.statistics(values, np.eye(2)[states]))

    def score_each_talker(self, values: np.ndarray) -> np.ndarray:
        """Return this CPD's term of EM's objective, shaped (2,), if either talker has all of `values`."""
        fitted = self.copy()
        fitted.maximise(self.statistics(values, np.tile([1.0, 0.0], (len(values), 1))))
        return np.full(2, fitted.log_factors(values)[0][:, 0].sum())


class SpeakerCPDOptions(TalkerCPDOptions):
    max_similarity: float = Field(1.0, gt=-1, le=1)
    enrolled: bool = True  # whether enrolment recordings are a prior on the means


def normalise_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale `vectors`, shaped (..., size), to unit length. A zero vector stays zero."""
    return vectors / np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True) + 1e-30)


def fit_unit_means(sums: np.ndarray, max_similarity: float | np.ndarray) -> np.ndarray:
    """Return the unit means, with a cosine of at most `max_similarity`, that have the largest dot products with `sums`.

    `sums` and the result are shaped (..., 2, size), and `max_similarity` broadcasts against them. Means that are too
    similar are rotated apart, in the plane of the two sums.
    """
    means = normalise_rows(sums)
    first, second = means[..., :1, :], means[..., 1:, :]
    similarity = (first * second).sum(axis=-1, keepdims=True)
    if not (similarity > max_similarity).any():
        return means
    # With an angle theta between them, the means are at phi and phi + theta from the first sum.
    normal, theta = normalise_rows(second - similarity * first), np.arccos(max_similarity)
    lengths = (sums * means).sum(axis=-1, keepdims=True)
    first_length, second_length = lengths[..., :1, :], lengths[..., 1:, :]
    shortfall = theta - np.arccos(similarity.clip(-1, 1))
    phi = -np.arctan2(second_length * np.sin(shortfall), first_length + second_length * np.cos(shortfall))
    angles = np.concatenate([phi, phi + theta], axis=-2)
    return np.where(similarity > max_similarity, np.cos(angles) * first + np.sin(angles) * normal, means)


@CPDS.register("speaker")
class SpeakerCPD(TalkerCPD):
    """log p(x | talker k) = x . means[k] + constant, with `means` of unit length.

    The length of an embedding x is its concentration, so a zero vector is no evidence. The cosine between the two
    means is at most `max_similarity`: otherwise they would divide one talker's speech between them, where the other
    talker says little.

    Attributes:
        prior_sums: Shaped like `means`. The prior on the means is that of having observed these sums of embeddings.
    """

    Options = SpeakerCPDOptions

    def validate(self) -> None:
        super().validate()
        self.prior_sums = np.zeros((2, self.size))

    @property
    def feature(self) -> str:
        """The part of the embedding that this CPD scores."""
        return next(iter(self.variable.streams))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"means": (2, self.size)}

    def log_factors(self, values: np.ndarray) -> list[np.ndarray]:
        scores = values @ self.parameters["means"].T.astype(values.dtype)
        return [np.where(np.isnan(scores), 0.0, scores).astype(float)]

    def statistics(self, values: np.ndarray, posterior: np.ndarray) -> Statistics:
        sums = posterior.T.astype(values.dtype) @ values
        if np.isnan(sums).any():
            sums = posterior.T @ np.nan_to_num(values)
        return {"sums": sums.astype(float)}

    def compute_log_prior(self) -> float:
        return float((self.prior_sums * self.parameters["means"]).sum())

    def reset_means(self) -> None:
        self.maximise({"sums": np.zeros((2, self.size))})

    def score_each_talker(self, values: np.ndarray) -> np.ndarray:
        return np.linalg.norm([self.prior_sums + values.sum(axis=0), self.prior_sums[::-1]], axis=-1).sum(axis=0)

    def maximise(self, statistics: Statistics) -> None:
        self.update("means", fit_unit_means(statistics["sums"] + self.prior_sums, self.options.max_similarity))
