import numpy as np

from gmpitch.inference.kernels.packing import exponentiate_rows


def test_exponentials_equal_numpys_and_negligible_ones_are_zero():
    logs = -np.concatenate([np.geomspace(1e-20, 599, 5000), [0, 601, 1e74, np.inf]])[None]
    values = logs.copy()
    exponentiate_rows(values)
    np.testing.assert_allclose(values, np.exp(logs) * (logs > -600), rtol=1e-15, atol=0)
