"""The recordings of the conversation benchmark: real ones with turns, and simulated ones with pitch references."""

import csv
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from scipy.signal import fftconvolve

from gmpitch.formats.tracks import read_track
from gmpitch.formats.turns import read_turns
from gmpitch.pitch.speakers.turns import flag_turn_frames, list_speakers
from gmpitch.pitch.training.rooms import align_impulse_response

RATE, HOP_LENGTH, FRAME_RATE = 16000, 160, 100
ENROLMENT_SECONDS, SPEECH_SECONDS = 10, (7, 25)  # The second is the least and the most that a talker says.
TURN_SECONDS, GAP_SECONDS = (1, 6), (-0.6, 0.9)
NOISE_SNR = 25
SEX_BOUNDARY_HZ = 160  # The manifests give no sex, so the median pitch stands in for it.


class Speech(NamedTuple):
    """Samples, and their pitch every 10 ms."""

    samples: np.ndarray
    f0: np.ndarray

    def slice_frames(self, start, stop):
        return Speech(self.samples[start * HOP_LENGTH : stop * HOP_LENGTH], self.f0[start:stop])


class Conversation(NamedTuple):
    """`is_speaking` and `f0` are shaped (frames, 2). `talkers` are the unmixed signals, as the microphone gets them."""

    name: str
    samples: np.ndarray
    is_speaking: np.ndarray
    f0: np.ndarray | None = None
    enrolments: list | None = None
    talkers: np.ndarray | None = None


def read_rows(manifest):
    with open(manifest, newline="") as file:
        return list(csv.DictReader(file))


def read_samples(path):
    """Return the sum of a file's channels at `RATE`, cut to whole frames."""
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    samples = soxr.resample(samples.sum(axis=1), rate, RATE)
    return samples[: len(samples) // HOP_LENGTH * HOP_LENGTH]


def load_real_conversations(manifest):
    """Keep each recording's two main talkers: the time in which anyone else speaks is cut out."""
    conversations = []
    for row in read_rows(manifest):
        frames = read_samples(manifest.parent / row["audio"]).reshape(-1, HOP_LENGTH)
        turns = read_turns(manifest.parent / row["turns"])
        is_speaking = flag_turn_frames(turns, list_speakers(turns), np.arange(len(frames)) / FRAME_RATE)
        is_speaking = is_speaking[:, np.argsort(-is_speaking.sum(axis=0))]
        is_kept = ~is_speaking[:, 2:].any(axis=1)
        name = (manifest.parent / row["audio"]).stem
        conversations.append(Conversation(name, frames[is_kept].ravel(), is_speaking[is_kept, :2]))
    return conversations


def load_utterances(manifest):
    """Return each speaker's recordings, at unit power."""
    speakers = {}
    for row in read_rows(manifest):
        samples = read_samples(manifest.parent / row["audio"])
        times = np.arange(len(samples) // HOP_LENGTH) / FRAME_RATE
        f0 = read_track(manifest.parent / row["reference"]).resample(times).f0
        speakers.setdefault(row["speaker"], []).append(Speech(samples / samples.std(), f0))
    return speakers


def concatenate_speech(utterances):
    return Speech(*map(np.concatenate, zip(*utterances, strict=True)))


def draw_same_sex_pairs(speakers, count, rng):
    """Return `count` pairs of the names in `speakers`, which maps each to its utterances."""
    pitches = {name: concatenate_speech(utterances).f0 for name, utterances in speakers.items()}
    is_high = {name: np.median(f0[f0 > 0]) > SEX_BOUNDARY_HZ for name, f0 in pitches.items()}
    names = list(speakers)
    pairs = [(first, second) for index, first in enumerate(names) for second in names[:index]]
    pairs = [(first, second) for first, second in pairs if is_high[first] == is_high[second]]
    return [pairs[index] for index in rng.permutation(len(pairs))[:count]]


def load_rooms(manifest):
    """Return the responses of each room that has several."""
    rooms = {}
    for row in read_rows(manifest):
        rooms.setdefault(row["speaker"], []).append(align_impulse_response(read_samples(row["audio"]), RATE))
    return [responses for responses in rooms.values() if len(responses) > 1]


def split_turns(speech, rng):
    """Cut `speech` into turns, each ending at its quietest frame within 0.4 s of a random length."""
    power = np.convolve(speech.samples.reshape(-1, HOP_LENGTH).var(axis=1), np.ones(5), "same")
    turns, start = [], 0
    while (stop := start + int(FRAME_RATE * np.exp(rng.uniform(*np.log(TURN_SECONDS))))) + 80 < len(power):
        stop += int(power[stop - 40 : stop + 40].argmin()) - 40
        turns.append(speech.slice_frames(start, stop))
        start = stop
    return [*turns, speech.slice_frames(start, len(power))]


def alternate_turns(first_turns, second_turns, rng, gap_seconds=GAP_SECONDS):
    """Return both talkers' samples (2, samples), pitches (frames, 2) and turns (frames, 2)."""
    turns = [turn for pair in zip(first_turns, second_turns, strict=False) for turn in pair]
    starts, ends, start = [], [0, 0], 0
    for index, turn in enumerate(turns):
        starts.append(max(start, ends[index % 2]))
        ends[index % 2] = starts[-1] + len(turn.f0)
        start = ends[index % 2] + int(FRAME_RATE * rng.uniform(*gap_seconds))
    samples = np.zeros((2, max(ends) * HOP_LENGTH), np.float32)
    f0, is_speaking = np.zeros((max(ends), 2)), np.zeros((max(ends), 2), bool)
    for index, (start, turn) in enumerate(zip(starts, turns, strict=True)):
        frames = slice(start, start + len(turn.f0))
        samples[index % 2, frames.start * HOP_LENGTH : frames.stop * HOP_LENGTH] = turn.samples
        f0[frames, index % 2], is_speaking[frames, index % 2] = turn.f0, True
    return samples, f0, is_speaking


def apply_response(samples, response):
    return fftconvolve(samples, response.samples)[response.direct_index :][: len(samples)]


def apply_random_responses(dry, is_speaking, room, rng):
    """Return one talker's `dry` samples as heard from a random position in `room` in each of its turns."""
    turn_indices = np.repeat(np.cumsum(np.diff(is_speaking.astype(int), prepend=0) > 0), HOP_LENGTH)
    turns = [dry * (turn_indices == index) for index in np.unique(turn_indices)]
    return sum(apply_response(turn, room[rng.integers(len(room))]) for turn in turns)


def simulate_conversations(speech_manifest, room_manifest, count, enrolment_seconds=0, *, is_moving=False):
    """Same-sex pairs take turns at two positions in a measured room. Enrolments are other speech, and dry.

    If `is_moving`, every turn has a random position instead, so that position says nothing of the talker.
    """
    rng, rooms = np.random.default_rng(0), load_rooms(room_manifest)
    enrolment_frames = enrolment_seconds * FRAME_RATE
    min_frames, max_frames = (enrolment_frames + seconds * FRAME_RATE for seconds in SPEECH_SECONDS)
    speakers = {
        name: utterances
        for name, utterances in load_utterances(speech_manifest).items()
        if sum(len(utterance.f0) for utterance in utterances) > min_frames
    }
    conversations = []
    for index, names in enumerate(draw_same_sex_pairs(speakers, count, rng)):
        pair, room = [concatenate_speech(speakers[name]) for name in names], rooms[index % len(rooms)]
        turns = [split_turns(speech.slice_frames(enrolment_frames, max_frames), rng) for speech in pair]
        dry, f0, is_speaking = alternate_turns(*turns, rng)
        responses = [room[position] for position in rng.choice(len(room), 2, replace=False)]
        if is_moving:
            signals = zip(dry, is_speaking.T, strict=True)
            talkers = np.array([apply_random_responses(*signal, room, rng) for signal in signals])
        else:
            talkers = np.array(list(map(apply_response, dry, responses)))
        talkers *= 10 ** (rng.uniform(-3, 3, (2, 1)) / 20) / talkers.std(axis=1, keepdims=True)
        samples = talkers.sum(axis=0)
        samples += rng.standard_normal(len(samples)) * samples.std() * 10 ** (-NOISE_SNR / 20)
        enrolments = [speech.slice_frames(0, enrolment_frames).samples for speech in pair]
        conversations.append(Conversation("+".join(names), samples, is_speaking, f0, enrolments, talkers))
    return conversations
