"""Validation of users' samples, and their conversion to blocks of one float32 channel."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gmpitch.audio.channels import select_voice_channel
from gmpitch.audio.tensors import convert_tensor
from gmpitch.errors import Error

MAX_CHANNELS = 64
MIN_RATE, MAX_RATE = 2000, 768_000  # Hz
BLOCK_SECONDS = 10
_MAX_MAGNITUDE = 1e12


@dataclass(frozen=True)
class AudioSource:
    """A recording that can be read more than once.

    Attributes:
        blocks: Returns a new iterator of float32 arrays, shaped (frames, channels).
        rate: The sample rate, in Hz.
        channels: The number of channels.
        name: The path of its file, for error messages; None for an array.
    """

    blocks: Callable[[], Iterable[np.ndarray]]
    rate: int
    channels: int
    name: str | None = None

    def list_channels(self, channel: Any) -> list[int | None]:
        """Return every channel's number if `channel` is "each", and otherwise only `channel`."""
        return list(range(1, self.channels + 1)) if channel == "each" else [channel]

    def iterate_mono_blocks(self, channel: int | None = None) -> Iterator[np.ndarray]:
        """Return the blocks of `channel`, counted from 1; by default, of the channel that holds the one voice."""
        if channel is None:
            index = select_voice_channel(self.blocks(), self.rate, self.channels) if self.channels > 1 else 0
        elif channel in range(1, self.channels + 1):
            index = int(channel) - 1
        else:
            raise Error(f"found channel {channel}; expected 1 to {self.channels}")
        return (block[:, index] for block in self.blocks())

    def read_all_samples(self, channel: int | None = None) -> np.ndarray:
        """Return the blocks of `iterate_mono_blocks(channel)` as one array."""
        return np.concatenate([np.zeros(0, np.float32), *self.iterate_mono_blocks(channel)])


def validate_sample_rate(rate: Any) -> int:
    """Return `rate` as an integer, or raise `Error` unless it is a whole number of Hz within the limits."""
    if not isinstance(rate, int | float | np.number) or not MIN_RATE <= rate <= MAX_RATE or rate != int(rate):
        raise Error(f"found the sampling rate {rate}; expected a whole number from {MIN_RATE} to {MAX_RATE} Hz")
    return int(rate)


def convert_to_float32(block: np.ndarray) -> np.ndarray:
    """Return `block` as float32, with an integer type's full scale as 1. Raise `Error` unless all are finite."""
    if block.dtype.kind in "iu":
        # int64 is what a list of Python integers becomes, and is taken to hold 16-bit values.
        full_scale = 2 ** (8 * block.itemsize - 1) if block.itemsize < 8 else 2**15
        block = np.multiply(block, 1 / full_scale, dtype=np.float32)
    if block.dtype != np.float32:
        with np.errstate(over="ignore"):
            block = block.astype(np.float32)
    # `argmin` and `argmax` also find a NaN, and on a live block they take a fifth of the time of `min` and `max`.
    if block.size and not -_MAX_MAGNITUDE < block.item(block.argmin()) <= block.item(block.argmax()) < _MAX_MAGNITUDE:
        raise Error("the samples hold NaN, infinity or values beyond 1e12")
    return block


def validate_samples(samples: Any) -> np.ndarray:
    """Return real `samples` shaped (frames,), (frames, channels) or (channels, frames) as (frames, channels)."""
    try:
        array = np.asarray(convert_tensor(samples))
    except (ValueError, TypeError, RuntimeError) as error:
        raise Error(f"the samples are not an array of numbers: {error}") from None
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise Error(f"found samples of type {array.dtype} and shape {array.shape}; expected real (frames, channels)")
    if array.ndim == 1:
        array = array[:, None]
    elif array.shape[1] > MAX_CHANNELS:
        array = array.T
    if not 1 <= array.shape[1] <= MAX_CHANNELS:
        raise Error(
            f"found samples of shape {np.shape(samples)}; expected (frames, channels), "
            f"with 1 to {MAX_CHANNELS} channels"
        )
    return array


def create_array_source(samples: Any, rate: Any) -> AudioSource:
    """Wrap `samples` at `rate` Hz, in any layout that `validate_samples` takes."""
    array, sample_rate = validate_samples(samples), validate_sample_rate(rate)
    block_length = BLOCK_SECONDS * sample_rate

    def iterate_blocks() -> Iterator[np.ndarray]:
        for start in range(0, len(array), block_length):
            yield convert_to_float32(array[start : start + block_length])

    return AudioSource(iterate_blocks, sample_rate, array.shape[1])
