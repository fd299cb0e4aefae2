"""Max-product: the best path, found one block at a time. Frames are emitted as soon as they are decided."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from gmpitch.errors import Error
from gmpitch.inference.block_pass import BlockPass, ForwardOptions
from gmpitch.inference.component import ConnectedComponent
from gmpitch.inference.engine import Engine, raise_earliest_failure
from gmpitch.inference.errors import ZeroProbabilityError
from gmpitch.inference.evidence import Evidence, concatenate_evidence
from gmpitch.inference.history import ForwardHistory
from gmpitch.inference.kernels.encoding import MAX_PRODUCT
from gmpitch.inference.kernels.traceback import merge_survivors
from gmpitch.inference.partition import Block
from gmpitch.inference.paths import SequencePaths, complete_states

MAX_HISTORY_BYTES = 2**26  # for each component
_MERGE_THRESHOLD_BYTES = 2**23  # A history that is larger looks for frames to release.
_MERGE_HORIZON = 128  # the number of frames through which surviving paths are followed back
_LIVE_MERGE_HORIZON = 512
_LIVE_CAPACITY = 256  # the number of frames that short pushes share one pass for


class ViterbiResult(NamedTuple):
    """The likeliest path.

    Attributes:
        states: The state indices of every discrete variable, shaped (frames,); -1 where it is absent or summed out.
        log_prob: The joint log probability of the path and the evidence.
    """

    states: dict[str, np.ndarray]
    log_prob: float

    @property
    def is_approximate(self) -> bool:
        """Whether mean field computed this, instead of exact inference."""
        return False


class ComponentDecoder:
    """The best path of one component.

    Attributes:
        committed_count: The number of frames whose states are decided.
    """

    def __init__(self, component: ConnectedComponent, options: ForwardOptions) -> None:
        self.component, self.committed_count = component, 0
        self._history = ForwardHistory(component, options, MAX_HISTORY_BYTES)
        self._paths: list[np.ndarray] = []
        self._survivors: np.ndarray | None = None
        self._next_merge_frame = 0
        self._newest_pass: BlockPass | None = None
        self._earlier_score = 0.0  # the sum of the scores of the passes before the newest

    def compute_log_prob(self) -> float:
        """Return the log score of the best path through all the frames so far."""
        newest = self._newest_pass
        if newest is None:
            return 0.0
        return float(self._earlier_score + newest.scores[: newest.frame_count].sum() + newest.outgoing.max())

    def advance_frames(self, block: Block, min_capacity: int) -> np.ndarray:
        """Run the frames of `block` in a pass for at least `min_capacity` frames, and return their scores."""
        history, earlier_pass = self._history, self._newest_pass
        if history.retained_bytes > _MERGE_THRESHOLD_BYTES and history.stop >= self._next_merge_frame:
            self.commit_converged_frames(_MERGE_HORIZON)
            # Paths that have not merged for a long time are not expected to merge soon.
            self._next_merge_frame = 2 * history.stop - self.committed_count - _MERGE_HORIZON
        block_pass = self._newest_pass = history.load_block(block, min_capacity)
        if earlier_pass is not None and earlier_pass is not block_pass:
            self._earlier_score += earlier_pass.scores[: earlier_pass.frame_count].sum()
        return block_pass.run_forward()

    def commit_converged_frames(self, horizon: int) -> None:
        """Decide the frames on which all surviving paths agree, if they merge within the last `horizon` frames."""
        frame_count, state = self._find_merge(horizon)
        if frame_count > self.committed_count:
            self._commit_path(frame_count, state, frame_count)

    def commit_best_path(self, frame_count: int, horizon: int = -1) -> None:
        """Decide frames by the path that is best so far.

        Args:
            frame_count: The least number of frames to have decided.
            horizon: If at least 0, more frames are decided if all paths merge within this many frames of the last.
        """
        stop = self._history.stop
        if frame_count < stop and horizon >= 0:
            frame_count = max(frame_count, self._find_merge(horizon)[0])
        frame_count = min(frame_count, stop)
        if frame_count > self.committed_count:
            self._commit_path(stop, -1, frame_count)

    def _find_merge(self, horizon: int) -> tuple[int, int]:
        """Return the number of frames on which all surviving paths agree, and their state in the last of those.

        The number is 0 if they do not merge within the last `horizon` frames, or only in frames that are decided.
        """
        component, history = self.component, self._history
        if self.committed_count == history.stop or not component.plan.interface:
            return history.stop, 0
        if self._survivors is None:
            self._survivors = np.zeros((2, component.program.widths[0] + 1), np.int64)
        survivors, earliest = self._survivors, max(self.committed_count, history.stop - 1 - horizon)
        survivors[0, 0] = 0
        # A state further below the best than this cannot be on the best path, whatever follows.
        margin = component.transition_log_range + 1e-6
        for block_pass in history.iterate_retained_passes():
            start, stop = max(earliest + 1 - block_pass.start, 0), block_pass.frame_count
            arrays = (component.program.code, block_pass.table, block_pass.elements, survivors)
            frame = block_pass.start + merge_survivors(*arrays, start, stop, margin)
            if survivors[0, 0] == 1:
                return frame + 1, int(survivors[0, 1])
            if frame <= earliest:
                break
        return 0, 0

    def fix_static_states(self) -> None:
        """Rule out the values of the static variables that differ from those already decided."""
        component, message = self.component, self._history.outgoing
        if not self._paths or message is None:
            return
        states = np.unravel_index(self._paths[-1][0, -1], component.interface_shape)
        for axis in component.static_axes:
            is_other = np.arange(component.interface_shape[axis]) != states[axis]
            np.moveaxis(message.reshape(component.interface_shape), axis, 0)[is_other] = -np.inf

    def emit_frames(self, frame_count: int) -> dict[str, np.ndarray]:
        """Remove the next `frame_count` decided frames, and return each hidden variable's states in them."""
        if len(self._paths) == 1:
            path = self._paths[0]
        else:
            no_frames = np.empty((len(self.component.program.path_scopes), 0), np.int64)
            path = np.concatenate([no_frames, *self._paths], axis=1) if self._paths else no_frames
        self._paths = [path[:, frame_count:]] if frame_count < path.shape[1] else []
        return self.component.split_path(path[:, :frame_count])

    def _commit_path(self, stop: int, state: int, frame_count: int) -> None:
        """Trace back from `state` in frame `stop` - 1, and decide the first `frame_count` frames by that path."""
        start = self.committed_count
        path = np.empty((len(self.component.program.path_scopes), stop - start), np.int64)
        for block_pass, _ in self._history.iterate_backwards(start, stop):
            state = block_pass.trace_best_path(path, start, stop, state)
        self._paths.append(path[:, : frame_count - start])
        self.committed_count = frame_count
        self._history.discard_before(frame_count)


class ViterbiDecoder:
    """Viterbi decoding of evidence that arrives in pieces.

    Args:
        engine: The compiled network.
        lag: If given, no frame waits for more than this many later frames. With `final` states it is at least 1,
            because the newest frame may be the last.
        beam: If given, states more than this many nats below a frame's best are pruned.
        top_k: If given, each frame keeps only this many states.
        variables: If given, the results may lack the other variables, which saves computing the deterministic ones.

    Attributes:
        frames: The number of frames pushed.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        lag: int | None = None,
        beam: float | None = None,
        top_k: int | None = None,
        variables: Collection[str] | None = None,
    ) -> None:
        for name, value, kind, minimum in (
            ("lag", lag, Integral, 0),
            ("beam", beam, Real, 0),
            ("top_k", top_k, Integral, 1),
        ):
            if value is not None and not (isinstance(value, kind) and value >= minimum):
                expected = "a whole number" if kind is Integral else "a number"
                raise Error(f"found {name} {value!r}; expected {expected}, at least {minimum}")
        self.engine, self.lag, self.frames = engine, lag if lag is None else int(lag), 0
        self._options = ForwardOptions(MAX_PRODUCT, np.inf if beam is None else float(beam), int(top_k or 2**62))
        self._decoders = [ComponentDecoder(component, self._options) for component in engine.components]
        self._has_final_states = any(variable.final_states for variable in engine.network.variables.values())
        self._is_path_sufficient = variables is not None and all(
            name in engine.partition.hidden and name not in engine.network.absent for name in variables
        )
        self._run_count = self._emitted_count = 0
        self._constant_score = 0.0
        self._held: Evidence | None = None
        self._previous: Block | None = None
        self._waiting: dict[str | None, np.ndarray] = {}  # known states, and positions under None, not yet emitted
        self._tails: dict[str, np.ndarray] = {}

    @property
    def log_prob(self) -> float:
        """The log probability of the best path through all the frames so far."""
        return float(self._constant_score + sum(decoder.compute_log_prob() for decoder in self._decoders))

    def push(self, evidence: Evidence, *, final: bool = False) -> dict[str, np.ndarray]:
        """Take more `evidence`, and return the states of the frames that are now decided: all the rest, if `final`.

        Raises:
            ZeroProbabilityError: No path is compatible with the evidence.
            Error: Pruning has removed every such path.
        """
        block = self._create_block(evidence, final)
        self._advance_frames(block, final)
        return self._decide_frames(block, final)

    def decode_sequences(self, evidence: Evidence) -> SequencePaths:
        """Return the best path through each sequence of `evidence`. Nothing else may be pushed to the decoder."""
        block = self._create_block(evidence, final=True)
        scores = np.zeros(len(block)) if block.first[1:].any() else None
        self._advance_frames(block, final=True, scores=scores)
        log_probs = np.array([self.log_prob]) if scores is None else block.sum_by_sequence(scores)
        return SequencePaths(self._decide_frames(block, final=True), log_probs)

    def _create_block(self, evidence: Evidence, final: bool) -> Block:
        self.frames += len(evidence)
        if self._has_final_states:
            if self._held is not None:
                evidence = concatenate_evidence([self._held, evidence]) if len(evidence) else self._held
            if not final and len(evidence):
                evidence, self._held = evidence[:-1], evidence[-1:]
        block = self.engine.partition.create_block(evidence, self._previous, ends=final)
        if len(block):
            self._previous = block
        return block

    def _advance_frames(self, sequences: Block, final: bool, scores: np.ndarray | None = None) -> None:
        """Run the forward pass. Each frame's log score is added to `scores`, if they are given."""
        engine = self.engine
        failures: list[ZeroProbabilityError] = []
        if engine.constants:
            constant_scores = engine.compute_constant_scores(sequences)
            self._constant_score += constant_scores.sum()
            if scores is not None:
                scores += constant_scores
            failures = engine.find_constant_failures(sequences, constant_scores)
            for failure in failures:
                failure.frame += self._run_count
        min_capacity = 0 if final else min(_LIVE_CAPACITY, engine.block_frames)
        for frames, block in engine.iterate_blocks(sequences):
            is_stopped = False
            for decoder in self._decoders:
                try:
                    block_scores = decoder.advance_frames(block, min_capacity)
                    if scores is not None:
                        scores[frames] += block_scores
                except ZeroProbabilityError as failure:
                    failures, is_stopped = [*failures, failure], True
            block.log_factors.clear()
            if is_stopped:
                if self._options.is_pruned:
                    frame = min(failure.frame for failure in failures)
                    raise Error(f"no path survives at frame {frame}; prune less, or not at all")
                break
        raise_earliest_failure(failures, sequences.first)
        self._run_count += len(sequences.first)

    def _decide_frames(self, block: Block, final: bool) -> dict[str, np.ndarray]:
        decided_count = self._run_count
        for decoder in self._decoders:
            if final:
                decoder.commit_best_path(self._run_count)
            elif self.lag is None:
                decoder.commit_converged_frames(max(_MERGE_HORIZON, _LIVE_MERGE_HORIZON - len(block)))
            else:
                decoder.commit_best_path(self.frames - self.lag, horizon=self.lag)
                if decoder.component.static_axes:
                    decoder.fix_static_states()
            decided_count = min(decided_count, decoder.committed_count)
        return self._emit_frames(block, decided_count - self._emitted_count)

    def _emit_frames(self, block: Block, frame_count: int) -> dict[str, np.ndarray]:
        """Queue the known states of `block`, and return every variable's states in the next `frame_count` frames."""
        self._emitted_count += frame_count
        states: dict[str, np.ndarray] = {}
        for decoder in self._decoders:
            states |= decoder.emit_frames(frame_count)
        if self._is_path_sufficient:
            return states
        for ref, column in block.known.items():
            if ref.lag == 0:
                states[ref.name] = self._exchange_frames(ref.name, column, frame_count)
        positions = None if block.positions is None else self._exchange_frames(None, block.positions, frame_count)
        return complete_states(self.engine.partition, states, positions, self._tails)

    def _exchange_frames(self, key: str | None, column: np.ndarray, frame_count: int) -> np.ndarray:
        """Append `column` to the queue under `key`, and remove and return its first `frame_count` frames."""
        queue = np.concatenate([self._waiting[key], column]) if key in self._waiting else column.copy()
        self._waiting[key] = queue[frame_count:]
        return queue[:frame_count]


def decode_sequences(
    engine: Engine, evidence: Evidence, *, beam: float | None = None, top_k: int | None = None
) -> SequencePaths:
    """Find the likeliest joint assignment of the hidden variables in each sequence of `evidence`, in one pass.

    Args:
        engine: The network, compiled for the evidence's pattern.
        evidence: Encoded sequences.
        beam: As for `ViterbiDecoder`.
        top_k: As for `ViterbiDecoder`.

    Raises:
        ZeroProbabilityError: No path is compatible with a sequence.
    """
    return ViterbiDecoder(engine, beam=beam, top_k=top_k).decode_sequences(evidence)


def find_best_path(
    engine: Engine, evidence: Evidence, *, beam: float | None = None, top_k: int | None = None
) -> ViterbiResult:
    """Do what `decode_sequences` does with the same arguments, and sum the sequences' log probabilities."""
    states, log_probs = decode_sequences(engine, evidence, beam=beam, top_k=top_k)
    return ViterbiResult(states, float(log_probs.sum()))
