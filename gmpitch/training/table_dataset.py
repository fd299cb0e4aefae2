"""Training data from tables and other evidence."""

import hashlib
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gmpitch.errors import Error
from gmpitch.formats.evidence_sources import Observations, read_observations
from gmpitch.inference.errors import ZeroProbabilityError
from gmpitch.inference.evidence import Evidence, concatenate_evidence, create_sequence, encode_evidence
from gmpitch.learning.batches import Example, ExampleSource, build_labelled_examples, create_example_source
from gmpitch.learning.options import TrainingOptions
from gmpitch.model.model import Model
from gmpitch.network.cpds.neural import Neural
from gmpitch.progress import Progress
from gmpitch.training.dataset import Validator, get_data_name, split_held_out

_DEV_DIVISOR = 8  # A single sequence gives up its last eighth as dev data.


class TableDataset:
    """The `TrainingDataset` of evidence, in which each variable that is left out is hidden.

    Args:
        model: The model to be learned.
        data: Training evidence, in any form that `read_observations` takes.
        dev: Dev evidence, or None.
        seed: The seed of the split.
        progress: Receives a note of the observed variables.
        needs_dev: Whether to hold out part of `data` if there is no `dev`.
    """

    def __init__(self, model: Model, data: Any, dev: Any, seed: int, progress: Progress, *, needs_dev: bool) -> None:
        self.name, network = get_data_name(data), model.network
        self._observations = read_observations(network, data)
        self._observations.report_variables(progress)
        self._training = self._observations.evidence
        if not len(self._training):
            raise Error("there are no frames in the data")
        self._label_names = sorted(self._training.values.keys() & network.discrete.keys() & network.parent_names)
        self._dev = None if dev is None else read_observations(network, dev).evidence
        if dev is None and needs_dev and self._label_names:
            rng = np.random.default_rng(seed)
            self._training, self._dev = _split_evidence(self._training, model.components.training, rng)
        self._separately_trained = [
            name for name, cpd in network.continuous.items() if cpd.trained_separately and name in self._training.values
        ]
        self.needs_second_fit = bool(self._separately_trained)

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for evidence in filter(None, [self._training, self._dev]):
            for column in evidence.values.values():
                digest.update(column.tobytes())
        return digest.hexdigest()

    def _locate_errors(self) -> AbstractContextManager[None]:
        # After a split, frame indices no longer match the rows of the input.
        is_whole = self._training is self._observations.evidence
        return (self._observations if is_whole else Observations(self._training)).locate_errors()

    def build_evidence(self, model: Model, *, include_separately_trained: bool) -> Evidence:
        excluded = () if include_separately_trained else self._separately_trained
        with self._locate_errors():
            return encode_evidence(model.network, self._training.drop_variables(excluded))

    def build_examples(self, model: Model, cpd: Neural) -> tuple[ExampleSource, list[Example]]:
        examples = build_labelled_examples(cpd, self._training.split_sequences())
        if not any((example.targets >= 0).any() for example in examples):
            raise Error(f"{self.name}: training {cpd.variable.name!r} needs frames that have both it and its parents")
        return create_example_source(examples), build_labelled_examples(
            cpd, self._dev.split_sequences() if self._dev else []
        )

    def create_validator(self, model: Model) -> Validator | None:
        if not self._label_names or not self._dev or not model.components.tuning:
            return None
        return _TableValidator(encode_evidence(model.network, self._dev), self._label_names)


def _split_evidence(
    evidence: Evidence, options: TrainingOptions, rng: np.random.Generator
) -> tuple[Evidence, Evidence]:
    """Split `evidence` into training and dev evidence: by whole sequences, unless there is only one."""
    sequences, dev_length = evidence.split_sequences(), len(evidence) // _DEV_DIVISOR
    if len(sequences) == 1 and dev_length:
        return evidence[:-dev_length], create_sequence(evidence[-dev_length:].values, dev_length)
    training_sequences, dev_sequences = split_held_out(sequences, options, rng)
    return concatenate_evidence(training_sequences), concatenate_evidence(dev_sequences)


class _TableValidator:
    """Scores a model by decoding dev evidence with its labels hidden."""

    def __init__(self, evidence: Evidence, label_names: list[str]) -> None:
        self._evidence = evidence.drop_variables(label_names)
        self._labels = {name: evidence.values[name] for name in label_names if name in evidence.values}

    def compute_error(self, model: Model) -> float:
        """Return the percentage of labels that the Viterbi path gets wrong."""
        try:
            states = (
                model.components.inference.create_inference(model.network).decode(self._evidence, None, None).states
            )
        except ZeroProbabilityError as error:
            raise Error(f"in the dev data, {error}") from None
        error_count = label_count = 0
        for name, labels in self._labels.items():
            error_count += int(np.count_nonzero((states[name] != labels) & (labels >= 0)))
            label_count += int(np.count_nonzero(labels >= 0))
        return 100 * error_count / max(label_count, 1)

    def fit_calibration(self, model: Model) -> dict[str, Any]:
        return {}
