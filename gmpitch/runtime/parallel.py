"""A parallel map: in this process, in a process pool, or on a Dask cluster."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from gmpitch.errors import Error, UsageError
from gmpitch.progress import Progress
from gmpitch.runtime.optional_imports import import_optional

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_WINDOWS_WORKERS = 61  # ProcessPoolExecutor refuses more there.
_MAX_BATCH_SIZE = 16
_PENDING_BATCHES_PER_WORKER = 8

_worker_task: Any = None  # set in each process of a pool


def count_available_cores() -> int:
    """Return the number of processors that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def connect_cluster(address: str) -> Iterator[Any]:
    """Yield a client of the Dask scheduler at `address`, once the scheduler has a worker."""
    distributed = import_optional("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"{address}: there is no Dask scheduler at this address ({error})") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise Error(f"{address}: the Dask scheduler has had no workers for 60 s") from None
        yield client


def return_argument(value: Item) -> Item:
    """Return `value`. Unlike scattered data, a Dask task's result is recomputed if the worker that holds it dies."""
    return value


def map_parallel(
    task: Callable[[Item], Result], items: Sequence[Item], jobs: int | None = None, scheduler: str | None = None
) -> Iterator[Result]:
    """Yield `task(item)` for each item, in order.

    Args:
        task: A picklable function. It is sent to each worker once.
        items: Its picklable arguments.
        jobs: The number of processes; by default, one for each core.
        scheduler: The address of a Dask scheduler, to run on its cluster instead.
    """
    if jobs is not None and jobs < 1:
        raise UsageError(f"found `jobs={jobs}`; expected 1 or more")
    worker_count = min(jobs or count_available_cores(), len(items))
    if sys.platform == "win32":
        worker_count = min(worker_count, _MAX_WINDOWS_WORKERS)
    if scheduler:
        yield from _map_on_cluster(task, items, scheduler)
    elif worker_count > 1:
        yield from _map_in_pool(task, items, worker_count)
    else:
        yield from map(task, items)


@dataclass(frozen=True)
class ErrorCapturingTask:
    """Wraps `task` to return an `Error` instead of raising it, so that one bad input does not stop the rest."""

    task: Callable[[Any], Any]

    def __call__(self, item: Any) -> Any:
        try:
            return self.task(item)
        except Error as error:
            return Error(str(error))


def iterate_successful_results(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    failures: list[str],
    progress: Progress,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Iterator[tuple[Item, Result]]:
    """Yield `(item, task(item))` for each item whose task raises no `Error`.

    The messages of the others are appended to `failures`, and passed to `progress.note`. The remaining arguments are
    those of `map_parallel`.
    """
    results = progress.iterate("Tracking", map_parallel(ErrorCapturingTask(task), items, jobs, scheduler), len(items))
    for result, item in zip(results, items, strict=True):
        if isinstance(result, Error):
            failures.append(str(result))
            progress.note(f"failed: {result}")
        else:
            yield item, result


def _map_on_cluster(task: Callable[[Item], Result], items: Sequence[Item], scheduler: str) -> Iterator[Result]:
    with connect_cluster(scheduler) as client:
        remote_task = client.submit(return_argument, task, pure=False)
        thread_count = max(sum(client.nthreads().values()), 1)
        yield from _iterate_in_order(
            lambda batch: client.submit(_run_batch, remote_task, tuple(batch), pure=False), items, thread_count
        )


def _map_in_pool(task: Callable[[Item], Result], items: Sequence[Item], worker_count: int) -> Iterator[Result]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(worker_count, initializer=_initialise_worker, initargs=(task,))
    try:
        yield from _iterate_in_order(lambda batch: pool.submit(_run_worker_batch, batch), items, worker_count)
    except BrokenProcessPool:
        raise Error("a worker process was killed, possibly for lack of memory; try a smaller `jobs=N`") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _iterate_in_order(
    submit_batch: Callable[[Sequence[Item]], Any], items: Sequence[Item], worker_count: int
) -> Iterator[Any]:
    """Yield the results in the order of `items`, with a bounded number of batches pending."""
    max_pending_count = _PENDING_BATCHES_PER_WORKER * worker_count
    batch_size = min(max(len(items) // max_pending_count, 1), _MAX_BATCH_SIZE)
    pending: deque[Any] = deque()
    for start in range(0, len(items), batch_size):
        pending.append(submit_batch(items[start : start + batch_size]))
        if len(pending) > max_pending_count:
            yield from pending.popleft().result()
    while pending:
        yield from pending.popleft().result()


def _run_batch(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [task(item) for item in items]


def _run_worker_batch(items: Sequence[Any]) -> list[Any]:
    return _run_batch(_worker_task, items)


def _initialise_worker(task: Callable[[Any], Any]) -> None:
    global _worker_task
    _worker_task = task
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C, once.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """End this worker when its parent ends. A parent that is killed cannot shut its pool down."""
    import multiprocessing

    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)
