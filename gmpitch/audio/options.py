"""The `audio` section of a recipe."""

import math
from typing import Literal

from pydantic import Field

from gmpitch.options import Options


class AudioOptions(Options):
    """How a recording is resampled and cut into rows of one hop, each centred on its frame.

    Attributes:
        rate: The sample rate of the features, in Hz.
        reach: The resampling filter's half length, in samples at the lower rate. At 24 the filter is flat to 0.85 of
            the Nyquist frequency and stops everything from 1.05. A shorter one is faster, and serves features that
            ignore the top of the band.
        hop: The time between frames, in seconds.
        dc_offset: What is subtracted from the samples: the median of the first block, or the first sample, which is
            the same however the audio is divided into blocks.
    """

    rate: int = Field(16000, ge=2000, le=192_000)
    reach: int = Field(24, ge=4, le=128)
    hop: float = Field(0.01, ge=0.001, le=0.1)
    dc_offset: Literal["median", "first_sample"] = "median"

    @property
    def hop_length(self) -> int:
        """The hop in samples."""
        return round(self.rate * self.hop)

    def count_frames(self, seconds: float) -> int:
        """Return the fewest frames that span `seconds`."""
        return math.ceil(seconds / self.hop - 1e-9)
