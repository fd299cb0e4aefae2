"""Which frames the speaker network is adapted on."""

from dataclasses import replace

import numpy as np
import pytest

from gmpitch.pitch.speakers import adaptation_sample
from gmpitch.pitch.speakers.adaptation_sample import drop_repeats, sample_pieces
from gmpitch.pitch.speakers.voices import Voices

STRIDE = 4


def create_voices(source_steps):
    """Return one voice, whose embedding at each step is the random vector with that index in `source_steps`."""
    embeddings = np.random.default_rng(0).standard_normal((3000, 2, 64))[source_steps]
    f0 = np.tile([120.0, 0], (STRIDE * len(embeddings), 1))
    return Voices(f0, embeddings, STRIDE, np.zeros(f0.shape, bool))


def test_pieces_span_the_recording_and_know_where_they_start():
    voices = create_voices(np.arange(2560))
    pieces = sample_pieces(voices, len(voices) * 0.3)
    assert [piece.first_frame // STRIDE for piece in pieces] == [0, 1024, 2304]
    assert np.array_equal(pieces[1].embeddings[0], voices.embeddings[1024])


@pytest.mark.parametrize("block_steps", [7, 256])
def test_only_the_later_copy_of_a_passage_is_dropped(block_steps, monkeypatch):
    monkeypatch.setattr(adaptation_sample, "_BLOCK_STEPS", block_steps)
    voices = create_voices(np.r_[0:300, 100:200, 300:400, 0:100])
    pieces = [voices.slice_frames(STRIDE * start, STRIDE * stop) for start, stop in [(0, 350), (350, 500), (500, 600)]]
    kept = drop_repeats(pieces, slice(None), 0.9)
    is_voiced = np.concatenate([piece.f0[::STRIDE, 0] > 0 for piece in kept])
    assert np.flatnonzero(is_voiced).tolist() == np.r_[0:300, 400:500].tolist()
    assert len(kept) == 2


def test_short_steady_sound_is_no_repeat():
    (kept,) = drop_repeats([create_voices(np.zeros(20, int))], slice(None), 0.9)
    assert kept.f0[:, 0].all()


def test_known_turns_are_kept_however_short_and_even_in_a_repeat():
    voices = create_voices(np.arange(2560) % 100)
    voices.is_speaking[2100:2130, 1] = True
    pieces = drop_repeats(sample_pieces(voices, len(voices) * 0.3), slice(None), 0.9)
    assert sum(np.sum(piece.is_speaking[:, 1] & (piece.f0[:, 0] > 0)) for piece in pieces) == 30


@pytest.mark.parametrize("step_count", [0, 512])
def test_last_piece_may_end_before_its_first_embedding(step_count):
    voices = create_voices(np.arange(step_count + 1)).slice_frames(0, STRIDE * step_count + 1)
    pieces = sample_pieces(replace(voices, embeddings=voices.embeddings[:step_count]), len(voices) * 0.6)
    assert len(drop_repeats(pieces, slice(None), 0.9)[-1]) == 1
