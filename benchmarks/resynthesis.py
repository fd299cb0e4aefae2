"""How close WORLD's resynthesis of speech comes to the original, with our F0 and with Harvest's.

    python benchmarks/resynthesis.py CORPUS/fda-test.csv --biases 0 2

Only the F0 differs: CheapTrick, D4C and the synthesiser have their default settings. Choose a bias on dev data.
"""

import argparse
from functools import partial
from pathlib import Path

import librosa
import numpy as np
import pyworld
from report import print_table

import gmpitch
from gmpitch.formats.manifests import read_recordings

HOP_SECONDS = 0.005
FMIN, FMAX = 50, 800
MEL_BAND_COUNT, CEPSTRUM_ORDER = 80, 24
DYNAMIC_RANGE_DB = 80
MEASURES = ("log-mel distance, dB", "mel-cepstral distortion, dB", "spectral convergence")


def track_with_harvest(samples, sample_rate):
    return pyworld.harvest(samples, sample_rate, FMIN, FMAX, 1000 * HOP_SECONDS)[0]


def track_with_model(model, voicing_bias, samples, sample_rate):
    return model.track(samples, sample_rate, hop=HOP_SECONDS, fmin=FMIN, fmax=FMAX, voicing_bias=voicing_bias).f0


def resynthesise(samples, sample_rate, f0):
    times = np.arange(len(f0)) * HOP_SECONDS
    envelope = pyworld.cheaptrick(samples, f0, times, sample_rate)
    aperiodicity = pyworld.d4c(samples, f0, times, sample_rate)
    return pyworld.synthesize(f0, envelope, aperiodicity, sample_rate, 1000 * HOP_SECONDS)[: len(samples)]


def measure_distances(original, resynthesis, sample_rate):
    """The MEASURES, from spectrograms of 50 ms windows, which resolve the harmonics."""
    window_length = round(0.05 * sample_rate)
    magnitudes = abs(
        librosa.stft(np.stack([original, resynthesis]), n_fft=window_length, hop_length=sample_rate // 100)
    )
    mel_powers = librosa.feature.melspectrogram(S=magnitudes**2, sr=sample_rate, n_mels=MEL_BAND_COUNT)
    levels_db = 10 * np.log10(np.maximum(mel_powers, mel_powers[0].max() * 10 ** (-DYNAMIC_RANGE_DB / 10)))
    differences_db = levels_db[0] - levels_db[1]
    cepstral_differences = librosa.feature.mfcc(S=differences_db, n_mfcc=CEPSTRUM_ORDER + 1)[1:]
    return (
        abs(differences_db).mean(),
        np.linalg.norm(cepstral_differences, axis=0).mean() / MEL_BAND_COUNT**0.5,
        np.linalg.norm(magnitudes[0] - magnitudes[1]) / np.linalg.norm(magnitudes[0]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", default="voice")
    parser.add_argument("--biases", type=float, nargs="+", default=[0, 2], help="values of voicing_bias")
    parser.add_argument("--every", type=int, default=1, help="score only one recording in this many")
    arguments = parser.parse_args()
    model = gmpitch.load(arguments.model)
    trackers = {"Harvest": track_with_harvest}
    trackers |= {
        f"{arguments.model}, bias {bias:g}": partial(track_with_model, model, bias) for bias in arguments.biases
    }
    scores = {name: [] for name in trackers}
    for recording in read_recordings(arguments.manifest)[:: arguments.every]:
        samples, sample_rate = recording.read_samples()
        samples = samples.astype(float)
        for name, track_samples in trackers.items():
            f0 = np.ascontiguousarray(track_samples(samples, sample_rate))
            distances = measure_distances(samples, resynthesise(samples, sample_rate, f0), sample_rate)
            scores[name].append([*distances, 100 * np.mean(f0 > 0)])
    rows = [[name, *(f"{value:.3f}" for value in np.mean(values, axis=0))] for name, values in scores.items()]
    print_table(["F0", *MEASURES, "percent voiced"], rows)


if __name__ == "__main__":
    main()
