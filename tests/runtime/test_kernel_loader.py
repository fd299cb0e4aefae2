"""The cache of machine code: what invalidates it, and that a warm process needs no numba."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gmpitch.runtime.compilation import inline_kernel, kernel

PROGRAM = """
import sys
import numpy as np
from gmpitch.runtime.compilation import kernel

@kernel
def compute_sum(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value
    return total

print(compute_sum(np.arange(5.0)), "numba" in sys.modules)
"""


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def create_kernel(body="value", helper_body="value", constant=0, cell=0):
    namespace = {"kernel": kernel, "inline_kernel": inline_kernel, "CONSTANT": constant}
    source = f"""
@inline_kernel
def apply_helper(value):
    return {helper_body} + CONSTANT

def create(cell):
    def compute(value: int) -> int:
        return apply_helper({body}) + cell
    return kernel(compute)
"""
    exec(source, namespace)
    return namespace["create"](cell)


def test_a_change_to_anything_that_a_kernel_uses_recompiles_it(cache_directory):
    assert [create_kernel()(5), create_kernel()(5)] == [5, 5]
    assert len(list(cache_directory.rglob("*.kernel"))) == 1
    assert create_kernel(body="2 * value")(5) == 10
    assert create_kernel(body="3 * value")(5) == 15
    assert create_kernel(helper_body="-value")(5) == -5
    assert create_kernel(constant=1)(5) == 6
    assert create_kernel(cell=2)(5) == 7


def test_a_warm_process_imports_no_numba_and_a_corrupt_entry_is_recompiled(cache_directory):
    def run_program():
        return subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split()

    assert run_program() == ["10.0", "True"]
    assert run_program() == ["10.0", "False"]
    [entry] = cache_directory.rglob("*.kernel")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert run_program() == ["10.0", "True"]


def test_kernels_run_without_a_writable_cache(monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", os.path.abspath("file/cache"))
    assert create_kernel(constant=4)(5) == 9
