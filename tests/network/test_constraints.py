"""The mappings between parameters and unconstrained vectors."""

import numpy as np
import pytest

from gmpitch.network import constraints


@pytest.mark.parametrize(
    ("constraint", "values", "free_count"),
    [
        (constraints.REAL, [[-1.0], [2.0]], 2),
        (constraints.POSITIVE, [1e-3, 5.0], 2),
        (constraints.OPEN_UNIT_INTERVAL, [0.2, 0.999], 2),
        (constraints.PROBABILITY, [0.0, 0.3], 1),
        (constraints.SIMPLEX, [[0.2, 0.0, 0.8], [0.0, 1.0, 0.0], [0.1, 0.6, 0.3]], 3),
        (constraints.JOINT_SIMPLEX, [[0.2, 0.0], [0.7, 0.1]], 2),
        (constraints.COVARIANCE, [[[4.0, -1.0], [-1.0, 2.0]], np.eye(2)], 6),
        (constraints.MaskedConstraint(np.array([False, True])), [[0.0, 3.0], [0.0, -1.0]], 2),
    ],
)
def test_unpacking_inverts_packing_and_gives_valid_values(constraint, values, free_count):
    values = np.array(values)
    vector = constraint.pack_values(values)
    assert len(vector) == constraint.count_free_values(values) == free_count
    np.testing.assert_allclose(constraint.unpack_values(vector, values), values, atol=1e-15)
    moved = constraint.unpack_values(vector + 3, values)
    np.testing.assert_allclose(constraint.validate_values(moved), moved)
    assert not np.allclose(moved, values)
