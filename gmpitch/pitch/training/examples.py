"""Clips converted to neural examples and to evidence."""

from collections.abc import Mapping, Sequence

import numpy as np

from gmpitch.audio.features.feature import AUDIO_STREAM, TALKER_STREAMS
from gmpitch.inference.evidence import Evidence, create_sequence
from gmpitch.learning.batches import Example
from gmpitch.network.cpds.neural import Neural
from gmpitch.pitch.tracker import Tracker
from gmpitch.pitch.training.clips import Clip
from gmpitch.runtime.pipeline import get_encoded_stream_name, get_feature_stream_name


def compute_clip_streams(tracker: Tracker, clip: Clip, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Return `tracker`'s streams `names`, each shaped (frames, size), from `clip` and any unmixed talkers in it."""
    signals = {AUDIO_STREAM: clip.samples, **dict(zip(TALKER_STREAMS, clip.talkers, strict=False))}
    return tracker.compute_streams(signals, clip.rate, names)


def build_example(tracker: Tracker, cpd: Neural, clip: Clip) -> Example:
    """Return the features and targets of `clip` for the neural `cpd` of `tracker`.

    A spare head learns the talker that no parent stands for. A network with speaker embeddings gets three more
    columns: the index of the talker who is lower, and each talker's speaker class.
    """
    f0, is_swapped = tracker.order_by_chain(clip.f0)
    talkers = [list(tracker.grids).index(parent.name) for parent in cpd.variable.parents]
    talkers += [index for index in range(f0.shape[1]) if index not in talkers]
    grids, targets = list(tracker.grids.values()), np.full((len(f0), len(cpd.heads)), -1, np.float32)
    for head, talker in enumerate(talkers[: len(cpd.heads)]):
        targets[:, head] = grids[min(talker, len(grids) - 1)].convert_to_positions(f0[:, talker])
    if cpd.architecture.extra_outputs:
        targets = np.column_stack([targets, is_swapped, np.tile(clip.speaker_classes, (len(f0), 1))]).astype(np.float32)
    stream_name = get_feature_stream_name(cpd.variable.name)
    return Example(compute_clip_streams(tracker, clip, [stream_name])[stream_name], targets)


def build_evidence(tracker: Tracker, clip: Clip, names: Sequence[str]) -> Evidence:
    """Return the encoded evidence of `clip` for `tracker`'s variables `names`."""
    streams = compute_clip_streams(tracker, clip, list(map(get_encoded_stream_name, names))) if names else {}
    return create_sequence({name: streams[get_encoded_stream_name(name)] for name in names}, len(clip.f0))


def build_labelled_evidence(tracker: Tracker, clip: Clip, names: Sequence[str]) -> Evidence:
    """Like `build_evidence`, with the pitch states. Each run of labelled frames is a sequence; others are removed."""
    states: Mapping[str, np.ndarray] = {
        name: grid.convert_to_positions(f0).round().astype(np.int64)
        for (name, grid), f0 in zip(tracker.grids.items(), tracker.order_by_chain(clip.f0)[0].T, strict=False)
    }
    known = np.all([column >= 0 for column in states.values()], axis=0)
    starts = known & ~np.append(False, known[:-1])
    return Evidence({**build_evidence(tracker, clip, names).values, **states}, starts)[known]
