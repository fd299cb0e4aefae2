import numpy as np
import pytest
from signals import generate_speech

from gmpitch.audio.features.feature import AUDIO_STREAM, build_features
from gmpitch.audio.options import AudioOptions
from gmpitch.runtime.pipeline import StreamPipeline


@pytest.fixture(scope="session")
def samples():
    """Two seconds of speech at 8 kHz."""
    return generate_speech(rate=8000)[0]


@pytest.fixture(scope="session")
def compute_feature():
    """Compute a feature of `samples`. `streams` declares its inputs; the grid `pitch` has the lags 17 to 160."""

    def compute(samples, rate=8000, streams=None, live=False, **entry):
        frequencies = {"pitch": 8000 / np.arange(17, 161), "between": 8000 / np.array([40.5, 61.3])}
        stages, _ = build_features({**(streams or {}), "result": entry}, AudioOptions(rate=rate), frequencies)
        hop_length = rate // 100
        padded = np.pad(samples.astype(np.float32), (hop_length // 2, hop_length))
        rows = padded[: (len(samples) // hop_length + 1) * hop_length].reshape(-1, hop_length)
        return StreamPipeline(stages, ["result"], live=live).push({AUDIO_STREAM: rows}, final=True)["result"]

    return compute
