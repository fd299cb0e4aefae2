"""Streams of frames through stages, a block at a time, with the same result as in one piece."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from gmpitch.runtime.executor import DIRECT_EXECUTOR, Executor, RecordingExecutor

# Maps an executor, a slice of frames and the inputs to those frames of the output.
RangeFunction = Callable[..., np.ndarray]

_NO_FRAMES = np.zeros(0)
_MAX_RECORDED_FRAMES = 16  # In a longer push, the arithmetic outweighs what a replay saves.
_MAX_RECORDING_COUNT = 128


def get_feature_stream_name(variable_name: str) -> str:
    """Return the name of the stream of a variable's concatenated features. No recipe's name has brackets."""
    return f"({variable_name})"


def get_encoded_stream_name(variable_name: str) -> str:
    """Return the name of the stream of a variable's evidence, as its CPD encodes it."""
    return f"(({variable_name}))"


class StreamProcessor(Protocol):
    """A computation that keeps its own state, and so is given each input frame once."""

    def push(self, frames: np.ndarray, /, *, final: bool = False) -> np.ndarray:
        """Take more `frames`, the last if `final`, and return the next output frames that are ready.

        Their number depends only on the numbers taken and returned before, up to a shift of both by the stage's
        stride. The caller may overwrite `frames` afterwards.
        """


class RangeComputation:
    """A stage's `compute` that computes only the frames that are requested, through an `Executor`."""

    def compute_range(self, executor: Executor, frames: slice, *inputs: np.ndarray) -> np.ndarray:
        """Return the `frames` of the output. The `inputs` include the stage's context, except at the stream's ends."""
        raise NotImplementedError

    def create_range_function(self, is_live: bool) -> RangeFunction:
        """Return `compute_range` for one stream, which `is_live` or not.

        Its frames are requested once each and in order, so a subclass may return a function with state in arrays.
        """
        return self.compute_range

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        """Return the output for whole `inputs`."""
        return self.create_range_function(False)(DIRECT_EXECUTOR, slice(0, len(inputs[0])), *inputs)


@dataclass(frozen=True)
class Stage:
    """A stream that is computed from other streams.

    Attributes:
        name: The stream that it produces.
        inputs: The streams that it reads.
        compute: Maps the inputs to one row for each of their rows. It pads the ends itself. A `RangeComputation`
            is faster on short blocks than a plain function.
        context: The frames before and after an output frame that it depends on.
        stride: The inputs of `compute` start at a multiple of this many frames.
        live_lookahead: The later frames that live input waits for, if fewer than `context` will do.
        context_input_count: How many of the inputs, from the first, have `context`; by default all.
        create_processor: For a stage with one input, replaces `compute` when the input comes in blocks, so that no
            context is computed twice.
    """

    name: str
    inputs: tuple[str, ...]
    compute: Callable[..., np.ndarray]
    context: tuple[int, int] = (0, 0)
    stride: int = 1
    live_lookahead: int | None = None
    context_input_count: int | None = None
    create_processor: Callable[[], StreamProcessor] | None = None

    def create_range_function(self, is_live: bool) -> RangeFunction:
        """Return `compute` as a range function for one stream, which `is_live` or not."""
        if isinstance(self.compute, RangeComputation):
            return self.compute.create_range_function(is_live)
        return lambda executor, frames, *inputs: executor.evaluate(self.compute, *inputs)[frames]

    def get_window_start(self, frame: int) -> int:
        """Return the first input frame that is needed to compute the output from `frame` on."""
        return max(frame - self.context[0], 0) // self.stride * self.stride

    def get_lookaheads(self, is_live: bool) -> list[int]:
        """Return, for each input, the frames that must follow a frame before it can be computed."""
        lookahead = self.live_lookahead if is_live and self.live_lookahead is not None else self.context[1]
        return [
            lookahead if self.context_input_count is None or index < self.context_input_count else 0
            for index in range(len(self.inputs))
        ]


def select_required_stages(stages: Sequence[Stage], outputs: Iterable[str]) -> list[Stage]:
    """Return those of the topologically sorted `stages` that the streams named in `outputs` depend on."""
    names, required = set(outputs), list[Stage]()
    for stage in reversed(stages):
        if stage.name in names:
            names.update(stage.inputs)
            required.append(stage)
    return required[::-1]


def compute_delay_frames(stages: Sequence[Stage], outputs: Iterable[str]) -> int:
    """Return the most frames by which any of the `outputs` of `stages` trails live input."""
    delays: dict[str, int] = {}
    for stage in stages:
        pairs = zip(stage.inputs, stage.get_lookaheads(is_live=True), strict=True)
        delays[stage.name] = max(delays.get(name, 0) + lookahead for name, lookahead in pairs)
    return max((delays.get(name, 0) for name in outputs), default=0)


class _Stream:
    """The `frames` of a stream that are still needed: those from index `start` to `stop`."""

    def __init__(self, start: int, frames: np.ndarray) -> None:
        self.start, self.frames = start, frames
        self.stop = self.previous_stop = start + len(frames)

    def append(self, executor: Executor, frames: np.ndarray) -> None:
        self.stop += len(frames)
        if not len(self.frames):
            self.frames = frames
        elif len(frames):
            joined = np.empty((self.stop - self.start, *frames.shape[1:]), np.result_type(self.frames, frames))
            executor.copy(joined[: len(self.frames)], self.frames)
            executor.copy(joined[len(self.frames) :], frames)
            self.frames = joined

    def read(self, executor: Executor, start: int, stop: int) -> np.ndarray:
        """Return the frames from `start` to `stop`. Any that have not arrived repeat the last one."""
        if stop <= self.stop:
            return self.frames[start - self.start : stop - self.start]
        return executor.evaluate(self.frames.take, np.arange(start, stop).clip(max=self.stop - 1) - self.start, 0)


class _State(NamedTuple):
    """A pipeline between two pushes. Indices count from an origin that advances, so that states recur.

    Attributes:
        output_stop: The index of the next frame to return.
        ranges: The indices at which each stream's `frames` start and stop.
        frames: What each stream keeps.
    """

    output_stop: int
    ranges: tuple[tuple[int, int], ...]
    frames: list[np.ndarray]

    def copy(self) -> "_State":
        return self._replace(frames=[frames.copy() for frames in self.frames])


class _RecordedPush:
    """One push, which can be repeated from any state with the same indices, on inputs of the same shapes."""

    def __init__(
        self, advance: Callable[..., tuple[_State, dict[str, np.ndarray]]], state: _State, inputs: Mapping[str, Any]
    ) -> None:
        self._executor, state = RecordingExecutor(), state.copy()
        self._kept_frames = [(index, frames) for index, frames in enumerate(state.frames) if len(frames)]
        self._inputs = {name: frames.copy() for name, frames in inputs.items()}
        self.next_state, self.outputs = advance(self._executor, state, self._inputs, final=False)

    def replay(self, state: _State, inputs: Mapping[str, np.ndarray]) -> None:
        """Overwrite the arrays of `next_state` and `outputs` with the result for `state` and `inputs`."""
        for index, frames in self._kept_frames:
            frames[...] = state.frames[index]
        for name, frames in inputs.items():
            self._inputs[name][...] = frames
        self._executor.replay()


class StreamPipeline:
    """Runs stages over inputs that arrive in blocks. A short push that recurs is recorded, and then replayed.

    Args:
        stages: Stages in topological order. Those that `outputs` do not need are left out.
        outputs: The streams to return.
        live: Whether the input is live, so that stages may look less far ahead.
    """

    def __init__(self, stages: Sequence[Stage], outputs: Iterable[str], *, live: bool = False) -> None:
        self.outputs, self.live = list(outputs), live
        self.stages = select_required_stages(stages, self.outputs)
        self._names: list[str] = []  # of the streams, in the order of `_State`
        self._runners: list[Callable[[Executor, Mapping[str, _Stream], bool], None]] = []
        self._state: _State | None = None
        self._is_state_recorded = False  # whether a replay may overwrite its arrays
        self._recordings: dict[tuple[Any, ...], _RecordedPush | None] = {}  # None for a push that was seen once

    def push(self, inputs: Mapping[str, np.ndarray], *, final: bool = False) -> dict[str, np.ndarray]:
        """Take more frames.

        Args:
            inputs: The next frames of any of the input streams.
            final: Whether these are the last.

        Returns:
            The next frames of every output, equally many of each; or an empty dictionary if none are ready.
        """
        if self._state is None:
            if final and all(map(len, inputs.values())):
                return self._compute_whole_streams(dict(inputs))
            self._state = self._start_streams()
        frame_count = max(map(len, inputs.values()), default=0)
        if not final and frame_count <= _MAX_RECORDED_FRAMES:
            if not frame_count:
                return {}
            if recording := self._run_recording(self._state, inputs):
                self._state, self._is_state_recorded = recording.next_state, True
                return {name: frames.copy() for name, frames in recording.outputs.items()}
        state = self._state.copy() if self._is_state_recorded else self._state
        self._state, outputs = self._advance_streams(DIRECT_EXECUTOR, state, inputs, final)
        self._is_state_recorded = False
        return outputs

    def _compute_whole_streams(self, streams: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        for stage in self.stages:
            inputs = [streams[name] for name in stage.inputs]
            compute_range = stage.create_range_function(self.live)
            streams[stage.name] = compute_range(DIRECT_EXECUTOR, slice(0, len(inputs[0])), *inputs)
        return {name: streams[name] for name in self.outputs}

    def _start_streams(self) -> _State:
        self._names = list(dict.fromkeys([*self.outputs, *(name for stage in self.stages for name in stage.inputs)]))
        self._runners = [
            partial(_run_processor, stage, stage.create_processor())
            if stage.create_processor
            else partial(_run_window, stage, stage.create_range_function(self.live), stage.get_lookaheads(self.live))
            for stage in self.stages
        ]
        return _State(0, ((0, 0),) * len(self._names), [_NO_FRAMES] * len(self._names))

    def _run_recording(self, state: _State, inputs: Mapping[str, np.ndarray]) -> _RecordedPush | None:
        """Replay or record this push, and return its recording. If no push was like it, do nothing."""
        key = (state.output_stop, state.ranges, *[(name, array.shape, array.dtype) for name, array in inputs.items()])
        recording = self._recordings.get(key)
        if recording:
            recording.replay(state, inputs)
        elif key in self._recordings:
            recording = self._recordings[key] = _RecordedPush(self._advance_streams, state, inputs)
        else:
            if len(self._recordings) == _MAX_RECORDING_COUNT:
                self._recordings.clear()
            self._recordings[key] = None
        return recording

    def _advance_streams(
        self, executor: Executor, state: _State, inputs: Mapping[str, np.ndarray], final: bool
    ) -> tuple[_State, dict[str, np.ndarray]]:
        """Run every stage on the frames that are ready, and return the next state and the outputs."""
        streams = {
            name: _Stream(start, frames)
            for name, (start, _), frames in zip(self._names, state.ranges, state.frames, strict=True)
        }
        for name in inputs.keys() & streams.keys():
            streams[name].append(executor, inputs[name])
        for run_stage in self._runners:
            run_stage(executor, streams, final)
        start, stop = state.output_stop, min(streams[name].stop for name in self.outputs)
        outputs = {name: streams[name].read(executor, start, stop) for name in self.outputs if stop > start}
        return self._discard_used_frames(streams, stop), outputs

    def _discard_used_frames(self, streams: Mapping[str, _Stream], output_stop: int) -> _State:
        starts = {name: output_stop if name in self.outputs else stream.stop for name, stream in streams.items()}
        for stage in self.stages:
            if not stage.create_processor:
                window_start = stage.get_window_start(streams[stage.name].stop)
                for name in stage.inputs:
                    starts[name] = min(starts[name], window_start)
        period = math.lcm(*[stage.stride for stage in self.stages])
        origin = min(starts.values()) // period * period
        ranges = tuple([(starts[name] - origin, stream.stop - origin) for name, stream in streams.items()])
        frames = [stream.frames[starts[name] - stream.start :] for name, stream in streams.items()]
        return _State(output_stop - origin, ranges, frames)


def _run_window(
    stage: Stage,
    compute_range: RangeFunction,
    lookaheads: Sequence[int],
    executor: Executor,
    streams: Mapping[str, _Stream],
    final: bool,
) -> None:
    """Compute the frames of `stage` whose inputs have arrived, from those inputs and their context."""
    output, inputs = streams[stage.name], [streams[name] for name in stage.inputs]
    stop = min([stream.stop - (0 if final else count) for stream, count in zip(inputs, lookaheads, strict=True)])
    if stop > output.stop:
        window_start = stage.get_window_start(output.stop)
        window_stop = min(stop + stage.context[1], *[stream.stop for stream in inputs[: stage.context_input_count]])
        windows = [stream.read(executor, window_start, window_stop) for stream in inputs]
        frames = slice(output.stop - window_start, stop - window_start)
        output.append(executor, compute_range(executor, frames, *windows))


def _run_processor(
    stage: Stage, processor: StreamProcessor, executor: Executor, streams: Mapping[str, _Stream], final: bool
) -> None:
    """Give the new frames to the `processor` of `stage`."""
    source = streams[stage.inputs[0]]
    if source.stop > source.previous_stop or (final and source.stop > streams[stage.name].stop):
        frames = source.read(executor, source.previous_stop, source.stop)
        streams[stage.name].append(executor, executor.evaluate(partial(processor.push, final=final), frames))
