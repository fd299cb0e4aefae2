"""The parallel map."""

import concurrent.futures.process
import os
import signal
import subprocess
import sys

import pytest

import gmpitch
from gmpitch.progress import NO_PROGRESS
from gmpitch.runtime.parallel import iterate_successful_results, map_parallel

SLEEPING_POOL = """
import os, time
from gmpitch.runtime.parallel import map_parallel

def sleep(seconds):
    os.write(1, b"started\\n")
    time.sleep(seconds)

if __name__ == "__main__":
    list(map_parallel(sleep, [100, 100], jobs=2))
"""


def test_results_keep_their_order():
    assert list(map_parallel(abs, range(-300, 0), jobs=2)) == list(range(300, 0, -1))


def test_an_error_does_not_stop_the_other_items():
    def invert(value):
        if not value:
            raise gmpitch.Error("found 0")
        return 1 / value

    failures = []
    assert list(iterate_successful_results(invert, [2, 0, 4], failures, NO_PROGRESS, jobs=1)) == [(2, 0.5), (4, 0.25)]
    assert failures == ["found 0"]


def test_a_killed_worker_gives_an_error():
    with pytest.raises(gmpitch.Error, match="worker process was killed"):
        list(map_parallel(os._exit, [1, 1], jobs=2))


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_workers_exit_with_their_parent(tmp_path, signal_number):
    (tmp_path / "pool.py").write_text(SLEEPING_POOL)
    process = subprocess.Popen([sys.executable, "pool.py"], stdout=subprocess.PIPE, text=True)
    assert [process.stdout.readline() for _ in range(2)] == ["started\n", "started\n"]
    process.send_signal(signal_number)
    assert process.communicate(timeout=60) == ("", None)  # The pipe closes when the last worker has exited.


def test_windows_gets_at_most_61_workers(monkeypatch):
    worker_counts = []

    def create_pool(worker_count, **options):
        worker_counts.append(worker_count)
        raise InterruptedError

    monkeypatch.setattr(concurrent.futures.process, "ProcessPoolExecutor", create_pool)
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(sys, "platform", "win32")
        list(map_parallel(abs, range(200), jobs=128))
    assert worker_counts == [61]
