import tracemalloc

import numpy as np
import pytest

import gmpitch
from gmpitch.inference import engine, forward_backward, history, viterbi


@pytest.mark.parametrize("query", ["decode", "sample_paths"])
def test_memory_is_bounded_when_paths_never_merge(query, monkeypatch):
    state_count, frame_count = 2000, 1500  # Keeping every frame's scores would take 72 MB.
    monkeypatch.setattr(engine, "BLOCK_VALUES", 1)
    monkeypatch.setattr(history, "MAX_CHECKPOINT_BYTES", 2**18)
    monkeypatch.setattr(viterbi, "MAX_HISTORY_BYTES", 2**20)
    monkeypatch.setattr(forward_backward, "MAX_HISTORY_BYTES", 2**20)
    cycle = {"type": "deterministic", "map": np.roll(np.arange(state_count), -1), "initial": np.full(2000, 1 / 2000)}
    is_zero = {"type": "table", "probs": np.eye(2)[(np.arange(state_count) == 0).astype(int)]}
    variables = {
        "s": {"states": state_count, "parents": ["s(-1)"], "cpd": cycle},
        "is_zero": {"states": 2, "parents": ["s"], "cpd": is_zero},
    }
    model, evidence = gmpitch.load({"variables": variables}), {"is_zero": np.append(np.full(frame_count - 1, -1), 1)}

    def find_path():
        return model.decode(evidence) if query == "decode" else model.sample_paths(evidence, 1, seed=0)[0]

    find_path()  # The first call may compile kernels.
    tracemalloc.start()
    path = find_path()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert path.states["s"].tolist() == (np.arange(1 - frame_count, 1) % state_count).tolist()
    assert peak_bytes < 8e6
