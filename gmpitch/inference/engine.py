"""A network compiled for one pattern of evidence, and a cache of such engines."""

import functools
from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from gmpitch.inference.component import ConnectedComponent
from gmpitch.inference.errors import UnreachableEndError, ZeroProbabilityError
from gmpitch.inference.evidence import ObservationPattern
from gmpitch.inference.factors import (
    EndFactor,
    Factor,
    FrameFactor,
    JointStatisticsFactor,
    QueryFactor,
    needs_joint_factor,
)
from gmpitch.inference.junction_tree import find_connected_components
from gmpitch.inference.partition import Block, Scope, VariablePartition
from gmpitch.inference.potentials import build_factors, group_factors
from gmpitch.network.cpd import ContinuousCPD
from gmpitch.network.graph import Network
from gmpitch.network.variable import VariableRef

BLOCK_VALUES = 2**19  # the floats in a block's buffers, so that they stay in the processor's cache
_MAX_BLOCK_VALUES = 2**22
_MIN_BLOCK_FRAMES = 8
MAX_BLOCK_FRAMES = 2**15
_CACHE_SIZE = 16

# A variable's name asks for its marginal, and a scope for the joint posterior of its variables.
Query = str | Scope


class Engine:
    """Everything about a query that does not depend on the values of the evidence.

    Args:
        network: A network with values for its discrete CPDs.
        pattern: What the evidence observes.
        query_variables: The posteriors that will be read.
        for_training: Whether to join the parents of the CPDs whose statistics need a joint posterior.

    Attributes:
        components: The independent parts of the network, each with its own plan.
        constants: The factors that span no hidden variable.
        query_factors: A factor for each query that the messages and the evidence do not answer.
        block_frames: The number of frames in a block.

    Raises:
        Error: The network is intractable.
    """

    def __init__(
        self,
        network: Network,
        pattern: ObservationPattern,
        query_variables: Sequence[Query] = (),
        *,
        for_training: bool = False,
    ) -> None:
        self.network, self.partition = network, VariablePartition(network, pattern)
        self._query_variables, self._for_training = query_variables, for_training
        self._compile()

    def _compile(self) -> None:
        partition = self.partition
        self.factors = build_factors(partition)
        if self._for_training:
            self.factors += [JointStatisticsFactor(partition, cpd) for cpd in self._list_joint_cpds()]
        self.constants = [factor for factor in self.factors if not factor.hidden]
        self.query_factors = self._build_query_factors()
        spanning = [factor for factor in (*self.factors, *self.query_factors.values()) if factor.hidden]
        potentials = list(group_factors(spanning))
        groups = find_connected_components([partition.expand_scope(potential.hidden) for potential in potentials])
        self.components = [ConnectedComponent(partition, [potentials[index] for index in group]) for group in groups]
        # A frame factor computes all of its scope before the given variables select a row.
        selected = [factor for factor in self.factors if isinstance(factor, FrameFactor) and factor.given]
        width = 1 + sum(component.frame_width for component in self.components)
        width += sum(prod(factor.given_shape) * factor.size for factor in selected)
        min_frames = max(1, min(_MIN_BLOCK_FRAMES, _MAX_BLOCK_VALUES // width))
        self.block_frames = min(max(BLOCK_VALUES // width, min_frames), MAX_BLOCK_FRAMES)

    def _build_query_factors(self) -> dict[Query, Factor]:
        partition = self.partition
        lagged = {ref.name for factor in self.factors for ref in partition.expand_scope(factor.hidden) if ref.lag}
        carried = lagged | partition.static.intersection(partition.hidden)
        factors: dict[Query, Factor] = {}
        for query in self._query_variables:
            if not isinstance(query, str):
                factors[query] = QueryFactor(partition, "", query)
            elif query in partition.summed:
                factors[query] = QueryFactor(partition, query, self.network.variables[query].parents)
            elif query not in carried and query not in partition.known:
                factors[query] = QueryFactor(partition, query, (VariableRef(query),))
        return factors

    def _list_joint_cpds(self) -> list[ContinuousCPD]:
        named = self.partition.pattern.named
        return [cpd for name, cpd in self.network.continuous.items() if name in named and needs_joint_factor(cpd)]

    @functools.cached_property
    def training_engine(self) -> "Engine | None":
        """The engine for the E-step, or None if this one serves."""
        if self._for_training or not self._list_joint_cpds():
            return None
        return Engine(self.network, self.partition.pattern, for_training=True)

    def refresh_parameters(self) -> None:
        """Read the network's parameters again, after they were replaced. No query may be running."""
        are_factors_valid = all(factor.refresh_parameters() for factor in self.factors)
        if not (are_factors_valid and all(component.refresh_parameters() for component in self.components)):
            self._compile()
        if training_engine := vars(self).get("training_engine"):
            training_engine.refresh_parameters()

    def iterate_blocks(self, sequences: Block) -> Iterator[tuple[slice, Block]]:
        """Split `sequences` into blocks of an even size near `block_frames`. Yield each one's frames, and the block."""
        frame_count = len(sequences)
        block_count = max(1, round(frame_count / self.block_frames))
        if block_count == 1 and frame_count:
            yield slice(0, frame_count), sequences
            return
        length = max(1, -(-frame_count // block_count))
        for start in range(0, frame_count, length):
            frames = slice(start, min(start + length, frame_count))
            yield frames, sequences[frames]

    def compute_constant_scores(self, sequences: Block) -> np.ndarray:
        """Return each frame's log score from the factors that span no hidden variable, shaped (frames,)."""
        scores = np.zeros(len(sequences))
        if self.constants:
            for frames, block in self.iterate_blocks(sequences):
                for factor in self.constants:
                    scores[frames] += factor.compute_log_values(block)[:, 0]
        return scores

    def find_constant_failures(self, sequences: Block, scores: np.ndarray) -> list[ZeroProbabilityError]:
        """Return a list with the error for the first frame of `sequences` whose constant score is -inf, if any."""
        if not self.constants or scores.sum() > -np.inf or (scores > -np.inf).all():
            return []
        frame = int((scores > -np.inf).argmin())
        block = sequences[frame : frame + 1]
        for factor in self.constants:
            if isinstance(factor, EndFactor) and factor.compute_log_values(block)[0, 0] == -np.inf:
                return [UnreachableEndError(frame, None, factor.describe_constraint())]
        return [ZeroProbabilityError(frame)]


def raise_earliest_failure(failures: Sequence[ZeroProbabilityError], first: np.ndarray) -> None:
    """Raise the one of `failures` with the earliest frame, if any, located by the evidence's `first` flags."""
    if failures:
        raise min(failures, key=lambda failure: failure.frame).locate_sequence(first)


class EngineCache:
    """The engines of `network`, each compiled when it is first requested. A pickle leaves them out."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._engines: dict[tuple[ObservationPattern, tuple[Query, ...]], Engine] = {}

    def __call__(self, pattern: ObservationPattern, query_variables: tuple[Query, ...] = ()) -> Engine:
        """Return the engine for evidence with `pattern`, and for the posteriors of `query_variables`."""
        key = (pattern, query_variables)
        engine = self._engines.get(key)
        if engine is None:
            # `functools.lru_cache` cannot list its values for `refresh_parameters`. Replacing the dictionary, instead
            # of modifying it, is safe when threads share the cache.
            engine = Engine(self.network, pattern, query_variables)
            newest = list(self._engines.items())[1 - _CACHE_SIZE :]
            self._engines = dict([*newest, (key, engine)])
        return engine

    def refresh_parameters(self) -> None:
        """Update the engines in place, after the network's parameters were replaced."""
        for engine in self._engines.values():
            engine.refresh_parameters()

    def __reduce__(self) -> tuple[type, tuple[Network]]:
        return EngineCache, (self.network,)
