"""The E-step on a Dask cluster, sharded by sequence."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from gmpitch.inference.evidence import Evidence
from gmpitch.learning.e_step import Expectations, ShardExecutor, ShardMapper
from gmpitch.runtime.parallel import return_argument

_SHARDS_PER_THREAD = 2


def create_dask_executor(client: Any) -> ShardExecutor:
    """Return an executor that sends each shard to the cluster of `client` once, and then only each iteration's task."""

    def distribute_evidence(evidence: Evidence) -> ShardMapper:
        shard_count = _SHARDS_PER_THREAD * max(sum(client.nthreads().values()), 1)
        shards = [
            client.submit(return_argument, shard, pure=False) for shard in split_into_shards(evidence, shard_count)
        ]
        return lambda task: client.gather([client.submit(_apply_task, task, shard, pure=False) for shard in shards])

    return distribute_evidence


def split_into_shards(evidence: Evidence, shard_count: int) -> list[Evidence]:
    """Split `evidence` between sequences into at most `shard_count` shards of similar length."""
    sequence_starts = np.flatnonzero(evidence.first)
    even_offsets = np.arange(shard_count) * len(evidence) / shard_count
    offsets = np.unique(sequence_starts[np.searchsorted(sequence_starts, even_offsets, "right") - 1])
    return [evidence[start:stop] for start, stop in pairwise([*offsets, len(evidence)])]


def _apply_task(task: Callable[[Evidence], Expectations], shard: Evidence) -> Expectations:
    return task(shard)
