"""The results of the queries that return paths, and their assembly from the components' hidden states."""

from typing import NamedTuple

import numpy as np

from gmpitch.inference.partition import Block, VariablePartition, shift_states, update_tail
from gmpitch.network.variable import VariableRef


class SequencePaths(NamedTuple):
    """One path through each of several sequences.

    Attributes:
        states: The state indices of every discrete variable, shaped (frames,); -1 where it is absent or summed out.
        log_probs: The joint log probability of each sequence's path and evidence, shaped (sequences,).
    """

    states: dict[str, np.ndarray]
    log_probs: np.ndarray


def complete_states(
    partition: VariablePartition,
    states: dict[str, np.ndarray],
    positions: np.ndarray | None,
    tails: dict[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """Add the mapped variables to consecutive frames of a path, and mark the absent frames with -1.

    Args:
        partition: The variables' roles.
        states: The states of the hidden, known and summed variables. The arrays are modified.
        positions: Each frame's index in its sequence, as in `Block`.
        tails: The latest states from earlier calls for the same path. It is updated.

    Returns:
        The states of the network's discrete variables, in the recipe's order.
    """
    network = partition.network
    if partition.mapped:
        sources = partition.expand_scope(tuple(map(VariableRef, partition.mapped)))
        hidden_states = {
            ref: shift_states(states[ref.name], tails.get(ref.name), ref.lag) if ref.lag else states[ref.name]
            for ref in sources
        }
        max_lag = max(ref.lag for ref in sources)
        for name in {ref.name for ref in sources if ref.lag}:
            tails[name] = update_tail(tails.get(name), states[name], max_lag)
        states |= {name: partition.compute_states(VariableRef(name), hidden_states) for name in partition.mapped}
    for name, frame_count in network.absent.items():
        if name in states and positions is not None:
            states[name][positions < frame_count] = -1
    return {name: states[name] for name in network.discrete}


def assemble_paths(
    partition: VariablePartition, sequences: Block, hidden_states: dict[str, np.ndarray], log_probs: np.ndarray
) -> list[SequencePaths]:
    """Complete several paths through the same `sequences`.

    Args:
        partition: The variables' roles.
        sequences: The evidence.
        hidden_states: Each hidden variable's states, shaped (paths, frames).
        log_probs: Shaped (paths, sequences).
    """
    paths = []
    for index, path_log_probs in enumerate(log_probs):
        states = {ref.name: column.copy() for ref, column in sequences.known.items() if ref.lag == 0}
        states |= {name: columns[index] for name, columns in hidden_states.items()}
        paths.append(SequencePaths(complete_states(partition, states, sequences.positions, {}), path_log_probs))
    return paths
