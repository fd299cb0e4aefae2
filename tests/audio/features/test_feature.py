"""The validation of a `features` section, and each feature in blocks."""

import numpy as np
import pytest

import gmpitch
from gmpitch.audio.features.feature import build_features
from gmpitch.audio.options import AudioOptions
from gmpitch.runtime.pipeline import StreamPipeline

AUDIO, FREQUENCIES = AudioOptions(rate=8000), {"pitch": np.geomspace(50, 500, 30)}


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"audio": {"type": "power"}}, "taken by the recording"),
        ({"a": {"type": "power", "input": "b"}}, "unknown input 'b'"),
        ({"a": {"type": "level", "input": "b"}, "b": {"type": "level", "input": "a"}}, "form a cycle"),
        ({"a": {"type": "power"}, "b": {"type": "power", "input": "a"}}, "expected audio"),
        ({"a": {"type": "spectrogram", "level": "audio"}}, "one value a frame"),
        ({"a": {"type": "nccf", "grid": "f0"}}, "unknown pitch variable 'f0'"),
    ],
)
def test_invalid_sections_are_refused(section, message):
    with pytest.raises(gmpitch.Error, match=message):
        build_features(section, AUDIO, FREQUENCIES)


def test_stages_follow_their_inputs():
    stages, sizes = build_features({"b": {"type": "level", "input": "a"}, "a": {"type": "power"}}, AUDIO, FREQUENCIES)
    assert [stage.name for stage in stages] == ["a", "b"]
    assert (sizes["audio"], sizes["b"]) == (80, 1)


@pytest.mark.parametrize(
    "entry",
    [
        {"type": "bandpass", "low": 60},
        {"type": "centre_clip"},
        {"type": "cochleagram", "fmax": 4000},
        {"type": "level", "input": "power", "before": 0.1, "after": 0.05, "recovery": 0.03, "steady": 3},
        {"type": "level", "input": "power", "before": 0.1, "floor": 0.5, "floor_before": 0.3, "floor_after": 0.1},
        {"type": "loudness", "input": "power", "level": "level"},
        {"type": "nccf", "grid": "pitch", "window": 0.02, "level": "level", "ballast": 0.1},
        {"type": "power"},
        {"type": "power_change", "input": "power", "level": "level"},
        {"type": "spectrogram", "window": 0.064, "lookahead": 0.012},
        {"type": "spectrogram", "every": 2, "level": "level"},
        {"type": "yin", "grid": "pitch"},
    ],
    ids=lambda entry: entry["type"],
)
@pytest.mark.parametrize("block_length", [1, 3, 40])
def test_blocks_give_the_same_frames_as_the_whole(entry, block_length):
    """The signal has a quiet passage and digital silence. Blocks of 1 and 3 rows are replayed."""
    levels = {"power": {"type": "power"}, "level": {"type": "level", "input": "power", "after": 0.02}}
    stages, _ = build_features({**levels, "result": entry}, AUDIO, FREQUENCIES)
    gains = np.repeat(np.array([1, 0.1, 1, 0, 0.03, 0.003, 0.03, 1], np.float32), 15)
    rows = np.random.default_rng(0).standard_normal((120, 80), np.float32) * gains[:, None]
    pipeline = StreamPipeline(stages, ["result"])
    pieces = [pipeline.push({"audio": block}) for block in rows.reshape(-1, block_length, 80)]
    pieces.append(pipeline.push({"audio": rows[:0]}, final=True))
    expected = StreamPipeline(stages, ["result"]).push({"audio": rows}, final=True)["result"]
    actual = np.concatenate([piece["result"] for piece in pieces if piece])
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
