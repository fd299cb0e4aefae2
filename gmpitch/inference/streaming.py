"""Decoding of evidence that is still arriving."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gmpitch.errors import Error
from gmpitch.inference.covariates import CovariateStream
from gmpitch.inference.engine import EngineCache
from gmpitch.inference.evidence import Evidence, ObservationPattern, create_sequence
from gmpitch.inference.viterbi import ViterbiDecoder
from gmpitch.network.encoding import create_encoding_stage
from gmpitch.runtime.pipeline import Stage, StreamPipeline, get_encoded_stream_name


class LiveDecoder:
    """Decodes one sequence from blocks of evidence, and returns each frame's states as soon as they are decided.

    The first block says which variables are observed. Any of them may be missing in any frame.

    Args:
        engines: The network's engines.
        read_block: Converts the argument of `push` to validated evidence.
        **options: `lag`, `beam` and `top_k`, as for `ViterbiDecoder`.
    """

    def __init__(self, engines: EngineCache, read_block: Callable[[Any], Evidence], **options: Any) -> None:
        self._engines, self._read_block, self._options = engines, read_block, options
        self._decoder: ViterbiDecoder | None = None
        self._pipeline: StreamPipeline | None = None
        self._covariates = CovariateStream(engines.network)
        self._names: list[str] = []
        self._no_frames: dict[str, np.ndarray] = {}
        self._is_finished = False

    @property
    def log_prob(self) -> float:
        """The log probability of the best path through all the frames so far."""
        return self._decoder.log_prob if self._decoder else 0.0

    def push(self, evidence: Any) -> dict[str, np.ndarray]:
        """Take the next frames of `evidence`, and return each discrete variable's states in the newly decided ones."""
        network = self._engines.network
        columns = self._read_block(evidence).values
        if self._decoder is None:
            self._names = list(columns)
            inputs = network.discrete.keys() & network.inputs
            partially_observed = (columns.keys() & network.discrete.keys()) - inputs
            pattern = ObservationPattern(frozenset(columns.keys() | inputs), frozenset(partially_observed))
            self._decoder = ViterbiDecoder(self._engines(pattern), **self._options)
        if columns.keys() != set(self._names):
            raise Error(
                f"found evidence for {', '.join(columns)}; expected {', '.join(self._names)}, as in the first block"
            )
        # The decoder keeps the frames that it has not decided, and the caller may reuse its arrays.
        columns = {name: column.copy() for name, column in columns.items()}
        return self._decode_frames(self._covariates.push(columns), final=False)

    def finish(self) -> dict[str, np.ndarray]:
        """End the sequence, and return the states of the frames that were still undecided."""
        return self._decode_frames({}, final=True)

    def _decode_frames(self, columns: dict[str, np.ndarray], *, final: bool) -> dict[str, np.ndarray]:
        if self._decoder is None or self._is_finished:
            raise Error("live decoding has had no evidence, or is already finished")
        self._is_finished = final
        if self._pipeline is None:
            self._pipeline = self._create_pipeline(columns)
            self._no_frames = {name: column[:0] for name, column in columns.items()}
        streams = self._pipeline.push(columns, final=final)
        values = dict(zip(self._no_frames, streams.values(), strict=True)) if streams else self._no_frames
        evidence = create_sequence(values, len(values[self._names[0]]), starts=not self._decoder.frames)
        return self._decoder.push(evidence, final=final)

    def _create_pipeline(self, columns: Mapping[str, np.ndarray]) -> StreamPipeline:
        """Return the pipeline that encodes `columns`, with its outputs in their order."""
        continuous = self._engines.network.continuous
        stages: list[Stage] = [
            create_encoding_stage(name, name, continuous[name]) for name in columns if name in continuous
        ]
        outputs = [get_encoded_stream_name(name) if name in continuous else name for name in columns]
        return StreamPipeline(stages, outputs, live=True)
