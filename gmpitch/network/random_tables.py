"""Random starting values for tables of probabilities."""

import numpy as np

from gmpitch.network.variable import Variable, VariableRef


def draw_table_weights(
    variable: Variable, shape: tuple[int, ...], rng: np.random.Generator, *, is_transition: bool
) -> np.ndarray:
    """Draw unnormalised starting probabilities.

    Args:
        variable: The variable whose table is started.
        shape: The table's shape, with the states on the last axis.
        rng: The random generator.
        is_transition: Whether the table has the lagged parents' axes, unlike `initial`.
    """
    weights = rng.gamma(2.0 if variable.has_lagged_parent else 1.0, size=shape) + 0.01
    previous = VariableRef(variable.name, 1)
    if is_transition and previous in variable.parents and rng.random() < 0.75:
        # States usually persist, and EM converges sooner from a start in which they do.
        matrices = np.moveaxis(weights, variable.parents.index(previous), -2)
        matrices += np.eye(shape[-1]) * shape[-1] * rng.uniform(1, 10)
    return weights
