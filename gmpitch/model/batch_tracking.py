"""Tracking a batch of waveforms on several threads.

Threads suffice because the kernels and onnxruntime release the GIL. Unlike processes, they cost nothing to start, and
are safe in a data loader's worker or beside CUDA.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from gmpitch.audio.tensors import convert_tensor
from gmpitch.errors import UsageError, prefix_errors
from gmpitch.options import validate_whole_number
from gmpitch.pitch.track import Track
from gmpitch.runtime.parallel import count_available_cores


def track_waveforms(
    track_waveform: Callable[[Any], Track], waveforms: Any, lengths: Any, jobs: int | None
) -> list[Track]:
    """Return `track_waveform` of each waveform, in order. The other parameters are those of `Model.track_batch`."""
    jobs = None if jobs is None else validate_whole_number("jobs", jobs, 1)
    items = _split_batch(waveforms)
    if lengths is not None:
        items = _remove_padding(items, lengths)

    def track_item(index: int) -> Track:
        with prefix_errors(f"waveform {index}"):
            return track_waveform(items[index])

    thread_count = min(jobs or count_available_cores(), len(items))
    if thread_count <= 1:
        return [track_item(index) for index in range(len(items))]
    executor = ThreadPoolExecutor(thread_count)
    try:
        # The longest start first, so that no thread is left alone with a long one at the end.
        order = sorted(range(len(items)), key=lambda index: -getattr(items[index], "size", 0))
        futures = {index: executor.submit(track_item, index) for index in order}
        return [futures[index].result() for index in range(len(items))]
    finally:
        executor.shutdown(cancel_futures=True)


def _split_batch(waveforms: Any) -> list[Any]:
    """Return the waveforms of a sequence or of a padded array, with any tensors as NumPy arrays."""
    waveforms = convert_tensor(waveforms)
    if isinstance(waveforms, np.ndarray) and waveforms.dtype != object:
        if waveforms.ndim == 3 and waveforms.shape[1] == 1:
            waveforms = waveforms[:, 0]
        if waveforms.ndim != 2:
            raise UsageError(
                f"found waveforms of shape {waveforms.shape}; expected (batch, samples), (batch, 1, samples) or a list"
            )
    elif isinstance(waveforms, str | os.PathLike) or not hasattr(waveforms, "__iter__"):
        raise UsageError(f"found waveforms of type {type(waveforms).__name__}; expected a list, or a padded array")
    return [convert_tensor(waveform) for waveform in waveforms]


def _remove_padding(waveforms: list[Any], lengths: Any) -> list[np.ndarray]:
    lengths = np.asarray(convert_tensor(lengths))
    if lengths.shape != (len(waveforms),) or (lengths.size and lengths.dtype.kind not in "iu"):
        raise UsageError(
            f"found lengths of shape {lengths.shape} and type {lengths.dtype}; "
            f"expected {len(waveforms)} integers, the number of samples in each waveform"
        )
    arrays = [np.asarray(waveform) for waveform in waveforms]
    for index, (array, length) in enumerate(zip(arrays, lengths, strict=True)):
        if array.ndim != 1 or not 0 <= length <= len(array):
            raise UsageError(
                f"waveform {index}: found the length {length} for the shape {array.shape}; "
                "expected one channel of at least that many samples"
            )
    return [array[:length] for array, length in zip(arrays, lengths, strict=True)]
