"""Generated speech whose pitch is known. Nothing here imports gmpitch."""

import numpy as np
import soundfile
from scipy.signal import lfilter

VOWELS = ((700, 1200, 2600), (300, 2200, 2900), (500, 900, 2500), (450, 1800, 2500))


def generate_vowel(f0, rate, formants=VOWELS[0]):
    """Band-limited pulses at the pitch `f0`, given for each sample, through three resonances."""
    phase = 2 * np.pi * np.cumsum(f0) / rate
    wave = sum(np.cos(k * phase) / k for k in range(1, int(3800 / f0.max()) + 1))
    for formant in formants:
        pole = np.exp((-np.pi * 120 + 2j * np.pi * formant) / rate)
        wave = lfilter([1], np.poly([pole, pole.conj()]).real, wave)
    return wave / wave.std()


def generate_speech(seed=0, centre=130, seconds=2.0, rate=16000, tract=1.0):
    """Syllables with pauses between them: the samples, and the pitch every 10 ms."""
    rng, length = np.random.default_rng(seed), int(seconds * rate)
    samples, f0, start = np.zeros(length), np.zeros(length + 1), int(rng.uniform(0.15, 0.3) * rate)
    while start + (count := int(rng.uniform(0.25, 0.45) * rate)) < length - rate // 10:
        pitch = f0[start : start + count] = np.geomspace(*centre * 2 ** rng.uniform(-0.2, 0.2, 2), count)
        envelope = np.minimum(1, np.minimum(np.arange(count), np.arange(count)[::-1]) / (0.008 * rate))
        samples[start : start + count] = (
            0.1 * envelope * generate_vowel(pitch, rate, np.multiply(VOWELS[rng.integers(4)], tract))
        )
        start += count + int(rng.uniform(0.08, 0.25) * rate)
    return (samples + 3e-4 * rng.standard_normal(length)).astype(np.float32), f0[:: rate // 100]


def compute_frame_error_rate(estimate, truth, tolerance=0.05):
    """Return the fraction of frames with a voicing or pitch error, excluding those near a voicing boundary."""
    edges = np.convolve(np.diff(truth > 0, append=False), np.ones(5), "same") > 0
    return np.mean((abs(estimate - truth) > tolerance * truth)[~edges])


def write_corpus(directory, speakers, files):
    """Write a subdirectory of WAV files and references for each speaker, and return the path of their manifest."""
    rows = ["audio,reference,speaker"]
    for number, (speaker, centre) in enumerate(speakers.items()):
        (directory / speaker).mkdir()
        for n in range(files):
            samples, f0 = generate_speech(100 * number + n, centre, 3.0, tract=(centre / 130) ** 0.25)
            soundfile.write(directory / speaker / f"{n}.wav", samples, 16000)
            columns = np.column_stack([np.arange(len(f0)) / 100, f0])
            np.savetxt(directory / speaker / f"{n}.csv", columns, "%.3f", ",", header="time,f0", comments="")
            rows.append(f"{speaker}/{n}.wav,{speaker}/{n}.csv,{speaker}")
    (directory / "manifest.csv").write_text("\n".join(rows) + "\n")
    return directory / "manifest.csv"
