import tracemalloc

import numpy as np
import pytest

import gmpitch


def create_coupled_chains(chain_count, state_count):
    """Return a recipe in which each chain depends on its own and on its neighbour's previous state."""
    cpd = {
        "type": "table",
        "initial": np.full(state_count, 1 / state_count),
        "probs": np.full((state_count,) * 3, 1 / state_count),
    }
    names = [f"x{index}" for index in range(chain_count)]
    chains = {
        name: {"states": state_count, "parents": [f"{name}(-1)", f"{names[index - 1]}(-1)"], "cpd": cpd}
        for index, name in enumerate(names)
    }
    return {"variables": chains | {"v": {"parents": ["x0"], "cpd": {"type": "virtual"}}}}


@pytest.mark.parametrize(("chain_count", "state_count"), [(22, 2), (9, 20), (60, 2)])
def test_an_intractable_network_is_refused_by_name_before_anything_is_allocated(chain_count, state_count):
    model = gmpitch.load(create_coupled_chains(chain_count, state_count))
    tracemalloc.start()
    with pytest.raises(gmpitch.Error, match=r"intractable: x\d\(-1\), .* `inference: \{method: mean_field\}`"):
        model.decode({"v": np.zeros((1000, state_count))})
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 10e6


def test_a_long_lag_of_a_hidden_variable_is_refused_and_of_an_observed_one_is_free():
    cpd = {"type": "table", "initial": [0.5, 0.5], "probs": [[0.9, 0.1], [0.2, 0.8]]}
    chain = {"states": 2, "parents": ["s(-365)"], "cpd": cpd}
    model = gmpitch.load({"variables": {"s": chain, "v": {"parents": ["s"], "cpd": {"type": "virtual"}}}})
    with pytest.raises(gmpitch.Error, match=r"intractable: s\(-365\)"):
        model.decode({"v": np.zeros((400, 2))})
    assert model.log_likelihood({"s": np.zeros(400, int)}) == pytest.approx(365 * np.log(0.5) + 35 * np.log(0.9))
