"""Degradations for testing. They share no code with the augmentation that the models are trained on."""

import numpy as np
from materials import SAMPLE_RATE, read_signal
from scipy.signal import butter, fftconvolve, sosfilt

from gmpitch.formats.manifests import read_recordings

SCENE_CONDITIONS = ("clean", "scene", "room", "all")
SNR_RANGES_DB = ((-6, 2), (2, 8), (8, 20))
SOURCE_TYPES = ("noise", "ambience", "talker", "music")
MICROPHONE_CUTOFFS_HZ = (3400, 7500)


def read_signals(manifest):
    return [read_signal(recording) for recording in read_recordings(manifest)]


def draw_segment(signals, length, rng):
    """`length` samples of unit variance, looped from a random offset in one of `signals`."""
    while True:
        signal = signals[rng.integers(len(signals))]
        segment = np.resize(np.roll(signal, rng.integers(len(signal))), length)
        if segment.std() > 1e-4:
            return segment / segment.std()


def generate_coloured_noise(length, rng):
    """Noise between white and brown, of unit variance."""
    frequencies = np.maximum(np.fft.rfftfreq(length, 1 / SAMPLE_RATE), 50)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) * frequencies ** -rng.uniform(0, 1), length)
    return noise / noise.std()


def convolve_aligned(samples, response):
    """`samples` through an impulse response, whose direct path, the first arrival within 14 dB of its peak, is at 0."""
    direct_index = np.argmax(abs(response) >= 0.2 * abs(response).max())
    return fftconvolve(samples, response)[direct_index : direct_index + len(samples)]


def add_background(samples, background, snr_db, is_measured=slice(None)):
    """Add `background`, `snr_db` below the mean power of the samples that `is_measured` selects."""
    power_ratio = np.mean(samples[is_measured] ** 2) / np.mean(background**2)
    return samples + background * np.sqrt(power_ratio / 10 ** (snr_db / 10))


class SceneRenderer:
    """The conditions of the public protocol (lars76/pitch-benchmark), from the held-out recordings of one split."""

    def __init__(self, data_directory, split):
        self._signals = {
            name: read_signals(data_directory / f"{manifest}-{split}.csv")
            for name, manifest in (("ambience", "ambience"), ("talker", "speech"), ("music", "music"))
        }
        rooms = {}
        for recording in read_recordings(data_directory / f"rooms-{split}.csv"):
            rooms.setdefault(recording.speaker, []).append(read_signal(recording))
        self._rooms = list(rooms.values())

    def render_clip(self, clip, condition, index, rng):
        """The samples of `clip` in `condition`. `index` counts the clips, so that sources and levels are balanced."""
        samples, responses = clip.samples, []
        if condition in ("room", "all"):
            room = self._rooms[rng.integers(len(self._rooms))]
            responses = [room[position] for position in rng.integers(len(room), size=3)]
            samples = convolve_aligned(samples, responses.pop())
        if condition in ("scene", "all"):
            source_types = [SOURCE_TYPES[index % len(SOURCE_TYPES)]]
            if rng.random() < 0.5:
                source_types.append(rng.choice([name for name in SOURCE_TYPES if name not in source_types]))
            background = sum(self._draw_source(name, len(samples), responses, rng) for name in source_types)
            is_voiced = clip.reference.at(np.arange(len(samples)) / SAMPLE_RATE) > 0
            snr_db = rng.uniform(*SNR_RANGES_DB[index % len(SNR_RANGES_DB)])
            samples = add_background(samples, background, snr_db, is_voiced)
        if condition == "all":
            samples = sosfilt(butter(6, rng.uniform(*MICROPHONE_CUTOFFS_HZ), fs=SAMPLE_RATE, output="sos"), samples)
        return samples

    def _draw_source(self, source_type, length, responses, rng):
        if source_type == "noise":
            return generate_coloured_noise(length, rng)
        samples = draw_segment(self._signals[source_type], length, rng)
        if responses and source_type in ("talker", "music"):
            samples = convolve_aligned(samples, responses.pop())
        return samples / samples.std()


def create_speech_degradations(data_directory, split):
    """Functions of (samples, rng), by name, for the degradations of speech that the scenes lack."""
    speech = read_signals(data_directory / f"speech-{split}.csv")
    telephone_filter = butter(4, (300, 3400), "bandpass", fs=SAMPLE_RATE, output="sos")

    def add_white_noise(samples, rng):
        return add_background(samples, rng.standard_normal(len(samples)), 0)

    def add_babble(samples, rng):
        return add_background(samples, sum(draw_segment(speech, len(samples), rng) for _ in range(6)), 5)

    def apply_telephone_band(samples, rng):
        return sosfilt(telephone_filter, samples)

    return {"white noise, 0 dB": add_white_noise, "babble, 5 dB": add_babble, "telephone": apply_telephone_band}
