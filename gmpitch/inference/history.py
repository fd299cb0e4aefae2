"""The forward passes over a long input, in bounded memory: old blocks are dropped, and recomputed from checkpoints."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gmpitch.inference.block_pass import BlockPass, ForwardOptions
from gmpitch.inference.component import ConnectedComponent
from gmpitch.inference.partition import Block

MAX_CHECKPOINT_BYTES = 2**27
_MIN_CHECKPOINT_COUNT = 4


@dataclass(slots=True)
class _Segment:
    """The frames of one `BlockPass`. Once that is dropped, only some segments keep their incoming message."""

    index: int
    start: int
    stop: int
    blocks: list[Block]
    block_pass: BlockPass | None
    checkpoint: np.ndarray | None = None


class ForwardHistory:
    """The forward passes of one component.

    The newest passes are kept. Older ones leave a checkpoint, and every second checkpoint is dropped whenever there are
    too many. The frames between two checkpoints are recomputed in a history of their own, so memory grows with the
    logarithm of the length.

    Args:
        component: The component.
        options: How its forward passes run.
        max_bytes: The memory for passes. The newest pass is always kept.
        start: The index of the first frame.
        incoming: The message before that frame, unless it starts a sequence.

    Attributes:
        stop: The index of the frame after the last one loaded.
        retained_bytes: The memory that the kept passes use.
    """

    def __init__(
        self,
        component: ConnectedComponent,
        options: ForwardOptions,
        max_bytes: int,
        start: int = 0,
        incoming: np.ndarray | None = None,
    ) -> None:
        self.component, self.options, self._max_bytes = component, options, max_bytes
        self.stop, self.retained_bytes, self._incoming = start, 0, incoming
        self._segments: list[_Segment] = []
        self._newest: BlockPass | None = None
        self._dropped_count = self._next_index = 0  # The first `_dropped_count` segments have no pass.
        self._checkpoint_interval = 1
        self._max_checkpoint_count = max(
            MAX_CHECKPOINT_BYTES // (8 * component.program.widths[0]), _MIN_CHECKPOINT_COUNT
        )

    @property
    def outgoing(self) -> np.ndarray | None:
        """The message after the last frame that has been run, if there is one."""
        return self._newest.outgoing if self._newest else self._incoming

    def load_block(self, block: Block, min_capacity: int = 0) -> BlockPass:
        """Load `block` into the newest pass, or into a new one for at least `min_capacity` frames, and return it.

        The caller runs the pass before it loads the next block.
        """
        newest = self._newest
        if newest is None or newest.frame_count + len(block) > newest.capacity:
            capacity = max(len(block), min_capacity)
            newest = self._newest = BlockPass(self.component, self.options, self.stop, capacity, self.outgoing)
            self._segments.append(_Segment(self._next_index, self.stop, self.stop, [], newest))
            self._next_index += 1
            self.retained_bytes += newest.byte_count
            while self.retained_bytes > self._max_bytes and self._dropped_count < len(self._segments) - 1:
                self._drop_oldest_pass()
        segment = self._segments[-1]
        segment.blocks.append(block)
        self.stop = segment.stop = self.stop + len(block)
        newest.load_frames(block)
        return newest

    def _drop_oldest_pass(self) -> None:
        segment = self._segments[self._dropped_count]
        assert segment.block_pass
        if self._dropped_count == 0 or segment.index % self._checkpoint_interval == 0:
            segment.checkpoint = segment.block_pass.incoming.copy()
        self.retained_bytes -= segment.block_pass.byte_count
        segment.block_pass = None
        self._dropped_count += 1
        if self._dropped_count > self._max_checkpoint_count * self._checkpoint_interval:
            self._checkpoint_interval *= 2
            for older in self._segments[1 : self._dropped_count]:
                if older.index % self._checkpoint_interval:
                    older.checkpoint = None

    def discard_before(self, frame: int) -> None:
        """Release what is needed only for the frames before `frame`. The newest pass stays."""
        segments, count = self._segments, 0
        while count < len(segments) - 1 and segments[count].stop <= frame:
            count += 1
        while count and segments[count].block_pass is None and segments[count].checkpoint is None:
            count -= 1
        if count:
            self.retained_bytes -= sum(
                segment.block_pass.byte_count for segment in segments[:count] if segment.block_pass
            )
            self._segments, self._dropped_count = segments[count:], max(self._dropped_count - count, 0)

    def iterate_retained_passes(self) -> Iterator[BlockPass]:
        """Yield the passes that are in memory, newest first."""
        for segment in reversed(self._segments):
            if segment.block_pass is None:
                return
            yield segment.block_pass

    def iterate_backwards(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[BlockPass, list[Block]]]:
        """Yield the passes that overlap the frames from `start` to `stop`, newest first, each with its blocks."""
        dropped: list[_Segment] = []
        for segment in reversed(self._segments):
            if segment.stop <= start and not dropped:
                return
            if stop is not None and segment.start >= stop:
                continue
            if segment.block_pass is not None:
                yield segment.block_pass, segment.blocks
                continue
            dropped.append(segment)
            if segment.checkpoint is not None:
                yield from self._recompute_segments(dropped[::-1]).iterate_backwards(start)
                dropped = []

    def _recompute_segments(self, segments: list[_Segment]) -> "ForwardHistory":
        history = ForwardHistory(
            self.component, self.options, self._max_bytes, segments[0].start, segments[0].checkpoint
        )
        for segment in segments:
            for block in segment.blocks:
                history.load_block(block, segment.stop - segment.start).run_forward()
                block.log_factors.clear()
        return history
