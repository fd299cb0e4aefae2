"""Recordings read as clips and as sources of augmentation."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

import gmpitch
from gmpitch.audio.options import AudioOptions
from gmpitch.formats.manifests import read_recordings
from gmpitch.progress import NO_PROGRESS
from gmpitch.training.clip_loading import AugmentationPaths, load_augmentation_sources, load_clip, load_clips
from gmpitch.training.labellers import Labeller

AUDIO, LABELLER = AudioOptions(rate=8000), Labeller("rapt")


def test_manifest_gives_the_kind(corpus):
    Path("m.csv").write_text(f"audio,kind\n{corpus.parent}/al/0.wav,singing\n{corpus.parent}/al/1.wav,\n")
    assert [clip.kind for clip in load_clips(read_recordings("m.csv"), AUDIO, None, NO_PROGRESS)] == [
        "singing",
        "speech",
    ]


def test_worker_processes_keep_the_order_and_report_errors(corpus, monkeypatch):
    monkeypatch.setattr("gmpitch.training.clip_loading._MIN_PARALLEL_RECORDINGS", 2)
    recordings = read_recordings(corpus)[::3]
    for recording, clip in zip(recordings, load_clips(recordings, AUDIO, LABELLER, NO_PROGRESS), strict=True):
        np.testing.assert_array_equal(clip.f0, load_clip(recording, AUDIO, LABELLER).f0)
    with pytest.raises(gmpitch.Error, match=r"absent\.wav"):
        load_clips([*recordings, replace(recordings[0], audio=Path("absent.wav"))], AUDIO, LABELLER, NO_PROGRESS)


def test_responses_are_grouped_by_subdirectory_and_silence_is_skipped():
    Path("rooms/hall").mkdir(parents=True)
    for name, delay in {"hall/a": 160, "hall/b": 320, "office": 480, "silent": -1}.items():
        soundfile.write(f"rooms/{name}.wav", 0.5 * (np.arange(4000) == delay), 16000)
    sources = load_augmentation_sources(AugmentationPaths(rooms="rooms", music="rooms/hall"), 8000, NO_PROGRESS)
    assert sorted([response.direct_index for response in room] for room in sources.rooms) == [[80, 160], [240]]
    assert (len(sources.music), len(sources.ambience), len(sources.noises)) == (2, 0, 0)
