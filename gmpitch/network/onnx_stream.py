"""ONNX graphs run on streams of frames, with onnxruntime."""

import math
from collections import deque
from typing import Any

import numpy as np

from gmpitch.errors import Error
from gmpitch.network.architectures import Architecture

State = list[np.ndarray]

FEATURES_INPUT = "features"
_MAX_RUN_FRAMES = 384  # A stateful graph runs on at most this many at once, so that its tensors stay in the cache.


class OnnxGraph:
    """A graph that is ready to run.

    Args:
        data: The graph's bytes.
        name: The variable that it belongs to, for error messages.
        output_size: The expected number of outputs in each frame.

    Raises:
        Error: If onnxruntime cannot load the graph.
    """

    def __init__(self, data: np.ndarray, name: str, output_size: int) -> None:
        self.data, self.output_size, self._name = data, output_size, name
        self._session = self._create_session()
        self.input_names = [node.name for node in self._session.get_inputs()]
        self.output_names = [node.name for node in self._session.get_outputs()]
        self._state_shapes = [node.shape for node in self._session.get_inputs()[1:]]
        self._fixed_length_sessions: dict[int, Any] = {}

    def create_state(self) -> State:
        """Return the state at the start of a stream. It is empty for a stateless graph."""
        return [np.zeros(shape, np.float32) for shape in self._state_shapes]

    def select_state_inputs(self, state: State) -> State:
        """Return views of the parts of `state` that the next run takes: the end of any output that is longer."""
        return [
            array if list(array.shape) == shape else array[:, -shape[1] :]
            for array, shape in zip(state, self._state_shapes, strict=True)
        ]

    def compute_outputs(self, frames: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        """Map float32 `frames` shaped (frames, size) to outputs shaped (frames, output_size) and the next `state`."""
        inputs = dict(zip(self.input_names, [frames[None], *self.select_state_inputs(state)], strict=True))
        is_full_run = bool(state) and len(frames) == _MAX_RUN_FRAMES
        session = self.get_fixed_length_session(_MAX_RUN_FRAMES) if is_full_run else self._session
        try:
            outputs, *next_state = session.run(self.output_names, inputs)
        except Exception as error:  # onnxruntime's errors share no narrower class.
            raise Error(f"the network of {self._name!r} does not fit its recipe: {error}") from None
        if outputs.shape != (1, len(frames), self.output_size):
            raise Error(f"the network of {self._name!r} does not fit its recipe: it gives the shape {outputs.shape}")
        return outputs[0], next_state

    def get_fixed_length_session(self, frame_count: int) -> Any:
        """Return a session for exactly `frame_count` frames, whose known shapes let onnxruntime fuse more nodes."""
        if frame_count not in self._fixed_length_sessions:
            self._fixed_length_sessions[frame_count] = self._create_session(frame_count)
        return self._fixed_length_sessions[frame_count]

    def _create_session(self, frame_count: int | None = None) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # With one thread, results do not depend on the core count, and a forked worker inherits no thread pool.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.enable_mem_pattern = frame_count is not None  # A memory plan serves only one input length.
        if frame_count is not None:
            options.enable_mem_reuse = frame_count == _MAX_RUN_FRAMES  # On one step, it costs more than it saves.
            options.add_free_dimension_override_by_name(self._session.get_inputs()[0].shape[1], frame_count)
        try:
            return onnxruntime.InferenceSession(self.data.tobytes(), options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower class.
            raise Error(f"the network of {self._name!r} is damaged: {error}") from None


class _StepRunner:
    """Runs a stateful graph on one step at a time, in arrays that are bound to the session once.

    Two copies of the state take turns as the input and the output.

    Args:
        graph: The graph.
        step_shape: The shape of one step's frames.
        state: A state that the graph returned for one step, for its shapes.
    """

    def __init__(self, graph: OnnxGraph, step_shape: tuple[int, ...], state: State) -> None:
        from onnxruntime import OrtValue

        self._graph, self._session = graph, graph.get_fixed_length_session(step_shape[0])
        self._frames = np.zeros(step_shape, np.float32)
        self._outputs = np.zeros((step_shape[0], graph.output_size), np.float32)
        self._states, self._bindings = [list(map(np.empty_like, state)) for _ in range(2)], []
        for source, target in (self._states, self._states[::-1]):
            binding, inputs = self._session.io_binding(), [self._frames[None], *graph.select_state_inputs(source)]
            for name, array in zip(graph.input_names, inputs, strict=True):
                binding.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(array))
            for name, array in zip(graph.output_names, [self._outputs[None], *target], strict=True):
                binding.bind_ortvalue_output(name, OrtValue.ortvalue_from_numpy(array))
            self._bindings.append(binding)

    def compute_outputs(self, frames: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        """As `OnnxGraph.compute_outputs`. The state that it returns is overwritten by the call after the next."""
        if state is not self._states[0]:
            for target, source in zip(*map(self._graph.select_state_inputs, (self._states[0], state)), strict=True):
                target[...] = source
        self._frames[...] = frames
        self._session.run_with_iobinding(self._bindings[0])
        self._states.reverse()
        self._bindings.reverse()
        return self._outputs.copy(), self._states[0]


class GraphStream:
    """Runs a graph on one sequence. A stateful graph takes it in blocks; a stateless graph takes one final block.

    Args:
        graph: The graph.
        architecture: The options that it was built from.
    """

    def __init__(self, graph: OnnxGraph, architecture: Architecture) -> None:
        self._graph, self._state = graph, graph.create_state()
        self._stride, self._delay = architecture.stride, architecture.output_delay
        self._is_final = False
        self._pending = self._last_frame = np.zeros((0, 0), np.float32)  # `_pending` is less than one stride.
        self._input_count = self._output_count = 0
        self._missing_indices: deque[int] = deque()  # of the frames with NaN whose outputs are not yet returned
        self._step_runner: _StepRunner | None = None
        self._discard_count = self._delay  # The first outputs are for frames before the start.

    def push(self, frames: np.ndarray, *, final: bool = False) -> np.ndarray:
        """Take `frames` shaped (frames, size), and return the outputs that are ready; NaN where a frame has NaN."""
        frames, self._is_final = np.asarray(frames, np.float32), final
        if len(frames):
            if math.isnan(frames.item(frames.argmax())):  # `argmax` finds any NaN, and has less overhead than `max`.
                self._missing_indices += (self._input_count + np.flatnonzero(np.isnan(frames).any(axis=1))).tolist()
                frames = np.nan_to_num(frames)
            self._last_frame = frames[-1:].copy()
            self._input_count += len(frames)
        if len(self._pending):
            frames = np.concatenate([self._pending, frames]) if len(frames) else self._pending
        if final and self._output_count < self._input_count:
            padding = self._last_frame.repeat(-len(frames) % self._stride + self._delay, axis=0)
            frames = np.concatenate([frames, padding]) if len(frames) else padding
        usable_count = len(frames) - len(frames) % self._stride
        self._pending = frames[usable_count:].copy()
        stop = self._discard_count + self._input_count - self._output_count
        outputs = self._run_graph(frames[:usable_count])[self._discard_count : stop]
        self._discard_count = max(self._discard_count - usable_count, 0)
        while self._missing_indices and self._missing_indices[0] < self._output_count + len(outputs):
            outputs[self._missing_indices.popleft() - self._output_count] = np.nan
        self._output_count += len(outputs)
        return outputs

    def _run_graph(self, frames: np.ndarray) -> np.ndarray:
        if not len(frames):
            return np.zeros((0, self._graph.output_size), np.float32)
        if self._state and len(frames) > _MAX_RUN_FRAMES:
            starts = range(0, len(frames), _MAX_RUN_FRAMES)
            return np.concatenate([self._run_graph(frames[start : start + _MAX_RUN_FRAMES]) for start in starts])
        is_step = bool(self._state) and len(frames) == self._stride
        runner = self._step_runner if is_step and self._step_runner else self._graph
        outputs, self._state = runner.compute_outputs(frames, self._state)
        if is_step and not self._is_final and not self._step_runner:
            self._step_runner = _StepRunner(self._graph, frames.shape, self._state)
        return outputs
