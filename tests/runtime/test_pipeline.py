"""Stream pipelines give the same frames in any blocks as whole."""

from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import correlate1d

from gmpitch.runtime.pipeline import RangeComputation, Stage, StreamPipeline, compute_delay_frames


class RunningSum:
    def __init__(self):
        self.total = 0.0

    def push(self, frames, *, final=False):
        sums = self.total + np.cumsum(frames)
        self.total += frames.sum()
        return sums


class Doubling(RangeComputation):
    """Counts its calls, which a replay does not make. It negates live input."""

    call_count = 0

    def create_range_function(self, is_live):
        return partial(self.multiply_frames, -2 if is_live else 2)

    def multiply_frames(self, factor, executor, frames, x):
        self.call_count += 1
        out = np.empty_like(x[frames])
        executor.call(np.multiply, x[frames], factor, out)
        return out


STAGES = [
    Stage("filtered", ("x",), lambda x: correlate1d(x, [1, 2, 3, 4, 5], mode="constant", origin=1), (3, 1)),
    Stage("held", ("filtered",), lambda x: x[::3].repeat(3)[: len(x)], (2, 0), stride=3),
    Stage("sum", ("held",), np.cumsum, create_processor=RunningSum),
    Stage("product", ("x", "sum"), lambda x, y: np.append(x[2:], [0, 0])[: len(x)] * y, (0, 2), context_input_count=1),
    Stage("doubled", ("filtered",), Doubling()),
    Stage("unused", ("x",), lambda x: 1 / 0),
]
OUTPUTS = ["product", "filtered", "doubled"]


@given(st.lists(st.integers(0, 9), min_size=1, max_size=4).filter(any), st.integers(1, 15))
def test_blocks_give_the_same_frames_as_the_whole(cycle, cycle_count):
    """Cycles of short blocks are replayed, and the long block between them is not."""
    block_lengths = [*cycle * cycle_count, 30, *cycle * cycle_count]
    x = np.random.default_rng(0).normal(size=sum(block_lengths))
    expected = StreamPipeline(STAGES, OUTPUTS).push({"x": x}, final=True)
    pipeline, pieces, pushed_count = StreamPipeline(STAGES, OUTPUTS), [], 0
    for block in np.split(x, np.cumsum(block_lengths)[:-1]):
        pieces.append(pipeline.push({"x": block}))
        pushed_count += len(block)
        output_count = sum(len(piece["product"]) for piece in pieces if piece)
        assert output_count == max(pushed_count - compute_delay_frames(STAGES, OUTPUTS), 0)
    pieces.append(pipeline.push({"x": x[:0]}, final=True))
    for name in OUTPUTS:
        np.testing.assert_allclose(np.concatenate([piece[name] for piece in pieces if piece]), expected[name])


def test_live_input_waits_only_as_long_as_a_stage_asks():
    stages = [Stage("y", ("x",), Doubling(), (0, 5), live_lookahead=1)]
    assert compute_delay_frames(stages, ["y"]) == 1
    assert StreamPipeline(stages, ["y"], live=True).push({"x": np.arange(4)})["y"].tolist() == [0, -2, -4]
    assert StreamPipeline(stages, ["y"]).push({"x": np.arange(4)}) == {}


def test_recurring_push_is_replayed():
    doubling = Doubling()
    pipeline = StreamPipeline([Stage("y", ("x",), doubling, (1, 1))], ["y"])
    pieces = [pipeline.push({"x": block})["y"] for block in np.arange(200).reshape(100, 2)]
    assert np.concatenate(pieces).tolist() == list(range(0, 398, 2))
    assert doubling.call_count < 5
