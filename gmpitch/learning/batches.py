"""Examples for neural training, cut into segments and grouped into batches. Nothing here needs torch."""

from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from gmpitch.inference.evidence import Evidence
from gmpitch.learning.options import NeuralTrainingOptions
from gmpitch.network.cpds.neural import Neural

# Examples are drawn and shuffled in groups of at least this many frames and, without replay, this many batches.
_GROUP_FRAMES, _GROUP_BATCHES = 60_000, 8
_MAX_EXAMPLE_FRAMES = 1000
UNKNOWN_TARGET = -1


class Example(NamedTuple):
    """Consecutive frames of a network's input, and its targets.

    Attributes:
        inputs: Shaped (frames, size).
        targets: Shaped (frames, heads): a state index, or -1 if unknown. A fraction divides the target between two
            adjacent states. Any columns after the heads' are labels for the network's extra outputs.
    """

    inputs: np.ndarray
    targets: np.ndarray


# Draws one example, using no randomness but the generator's.
ExampleSource = Callable[[np.random.Generator], Example]


class Checkpoint:
    """Stores the state of training, so that it can resume. This base class stores nothing."""

    def load(self) -> bytes | None:
        """Return the last state that was saved, if any."""
        return None

    def save(self, state: bytes) -> None:
        """Replace the stored state."""


def build_labelled_examples(cpd: Neural, sequences: Sequence[Evidence]) -> list[Example]:
    """Return an example for each of the `sequences` that observes `cpd`'s variable, with its parents as targets."""
    examples = []
    for sequence in sequences:
        inputs = sequence.values.get(cpd.variable.name, np.zeros(0))
        if len(inputs):
            targets = np.full((len(inputs), len(cpd.heads)), UNKNOWN_TARGET, np.float32)
            for head, parent in enumerate(cpd.variable.parents):
                targets[:, head] = sequence.values.get(parent.name, UNKNOWN_TARGET)
            targets[np.isnan(inputs).any(axis=1)] = UNKNOWN_TARGET
            examples.append(Example(np.nan_to_num(inputs).astype(np.float32), targets))
    return examples


def create_example_source(examples: Sequence[Example]) -> ExampleSource:
    """Return a source that draws parts of the `examples`, in which each of their frames is equally likely."""
    lengths = np.array([len(example.inputs) for example in examples])

    def draw_example(rng: np.random.Generator) -> Example:
        index = rng.choice(len(examples), p=lengths / lengths.sum())
        start = rng.integers(-_MAX_EXAMPLE_FRAMES, lengths[index]) if lengths[index] > _MAX_EXAMPLE_FRAMES else 0
        return Example(*(array[max(start, 0) : start + _MAX_EXAMPLE_FRAMES + 1] for array in examples[index]))

    return draw_example


def cut_segment(example: Example, start: int, frame_count: int, margin: int = 0) -> Example:
    """Return `frame_count` frames of `example` from `start`, with `margin` more input frames at each end.

    Beyond the example's ends, its first or last input is repeated and the targets are unknown.
    """
    first, stop = start - margin, start + frame_count + margin
    if first >= 0 and stop <= len(example.inputs):
        inputs = example.inputs[first:stop]
    else:
        inputs = example.inputs.take(np.arange(first, stop), axis=0, mode="clip")
    targets = np.full((frame_count, example.targets.shape[1]), UNKNOWN_TARGET, np.float32)
    targets[: len(example.targets) - start] = example.targets[start : start + frame_count]
    return Example(inputs, targets)


class BatchGroup(NamedTuple):
    """Segments of equal length, and the `indices` of those in each batch, shaped (batches, batch size).

    With replay, the indices refer to the replay buffer, after `segments` have been added to it.
    """

    segments: list[Example]
    indices: np.ndarray


class BatchDataset:
    """The batches of a training run, in groups. Each group has its own seed, so any process can draw it.

    Args:
        source: Draws the examples.
        options: The schedule.
        cpd: The CPD that is trained.
        seed: The run's seed.
        first_step: The step to start from.
    """

    def __init__(
        self, source: ExampleSource, options: NeuralTrainingOptions, cpd: Neural, seed: int, first_step: int
    ) -> None:
        self._source, self._options, self._seed = source, options, seed
        self._stride, self._margin = cpd.stride, cpd.architecture.margin
        group_steps = _GROUP_FRAMES * options.reuse // (options.batch * options.frames)
        min_batches = 1 if options.replay else _GROUP_BATCHES
        self._first_steps = range(first_step, options.steps, max(group_steps, min_batches * options.reuse))

    def __len__(self) -> int:
        return len(self._first_steps)

    def __getitem__(self, index: int) -> BatchGroup:
        options, first_step = self._options, self._first_steps[index]
        rng = np.random.default_rng([self._seed, first_step])
        step_count, segments = min(self._first_steps.step, options.steps - first_step), list[Example]()
        while len(segments) < max(step_count * options.batch / options.reuse, options.batch):
            segments += self._cut_segments(self._source(rng), rng)
        if options.replay:
            return BatchGroup(segments, rng.integers(options.replay, size=(step_count, options.batch)))
        order = np.concatenate([rng.permutation(len(segments)) for _ in range(options.reuse)])
        return BatchGroup(segments, order[: step_count * options.batch].reshape(step_count, -1))

    def _cut_segments(self, example: Example, rng: np.random.Generator) -> Iterator[Example]:
        """Yield consecutive segments, from a random multiple of the stride."""
        length, frame_count = len(example.inputs), ceil(self._options.frames / self._stride) * self._stride
        spare_count = length % frame_count if length >= frame_count else 0
        first = int(rng.integers(spare_count + 1)) // self._stride * self._stride
        for start in range(first, max(length - frame_count, 0) + 1, frame_count):
            yield cut_segment(example, start, frame_count, self._margin)
