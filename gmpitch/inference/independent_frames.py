"""The best path of a network whose frames are independent, as stages that a stream pipeline can replay.

`ViterbiDecoder` gives the same states, but on a live block of two frames its bookkeeping costs four times as much.
"""

from collections.abc import Sequence

import numpy as np

from gmpitch.inference.engine import Engine
from gmpitch.inference.evidence import create_sequence
from gmpitch.inference.factors import Factor, TableFactor
from gmpitch.inference.partition import Block, VariablePartition
from gmpitch.network.variable import VariableRef
from gmpitch.runtime.executor import Executor
from gmpitch.runtime.pipeline import RangeComputation


class BestStates(RangeComputation):
    """The state with the highest sum of `factors` in each frame. The inputs are the continuous `evidence_names`."""

    def __init__(self, partition: VariablePartition, factors: Sequence[Factor], evidence_names: Sequence[str]) -> None:
        self._partition, self._factors, self._evidence_names = partition, factors, evidence_names

    def compute_range(self, executor: Executor, frames: slice, *inputs: np.ndarray) -> np.ndarray:
        evidence = {name: values[frames] for name, values in zip(self._evidence_names, inputs, strict=True)}
        block = self._partition.create_block(create_sequence(evidence, frames.stop - frames.start, starts=False))
        tables = [factor for factor in self._factors if isinstance(factor, TableFactor)]
        emissions = [factor for factor in self._factors if factor not in tables]
        table_scores = sum(factor.compute_log_values(block) for factor in tables)
        return executor.evaluate(_select_best_states, block, emissions, table_scores)


def _select_best_states(block: Block, emissions: Sequence[Factor], scores: np.ndarray) -> np.ndarray:
    for factor in emissions:
        scores = scores + factor.compute_log_values(block)
    block.log_factors.clear()
    return scores.argmax(axis=1)


def find_independent_variables(engine: Engine, evidence_names: Sequence[str]) -> dict[str, BestStates]:
    """Return the decoding of each hidden variable of `engine` that shares no factor with another or with a frame.

    Args:
        engine: The compiled network.
        evidence_names: All its evidence, which is continuous.
    """
    if any(
        variable.max_lag or variable.is_static or variable.final_states
        for variable in engine.network.variables.values()
    ):
        return {}
    return {
        name: BestStates(engine.partition, component.potentials[0].factors, evidence_names)
        for component in engine.components
        for name in component.state_counts
        if [potential.hidden for potential in component.potentials] == [(VariableRef(name),)]
        and component.potentials[0].support is None
    }
