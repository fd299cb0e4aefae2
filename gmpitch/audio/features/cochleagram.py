"""`cochleagram`: the energy in each channel of a gammatone filter bank."""

import numpy as np
from pydantic import Field

from gmpitch.audio.features.feature import FEATURES, Feature, FeatureContext, LevelledOptions
from gmpitch.errors import Error
from gmpitch.runtime.compilation import kernel
from gmpitch.runtime.simd import load, splat, store

# Glasberg and Moore's equivalent rectangular bandwidth at f Hz is _MIN_ERB_HZ (1 + _ERB_SLOPE f).
_MIN_ERB_HZ, _ERB_SLOPE = 24.7, 0.00437
_GAMMATONE_BANDWIDTH_ERBS = 1.019
_DECAY_SECONDS = 0.16  # of the narrowest filter, to below float32's precision


@kernel
def _compute_channel_energies(signal: np.ndarray, block_length: int, bank: np.ndarray, out: np.ndarray) -> None:
    """Run four complex one-pole filters in series, y[n] = x[n] + pole y[n-1], for sixteen channels at a time.

    `bank` is shaped (groups, 3, 16): the poles' real parts, their imaginary parts, and the gains. out[b, c] is the sum
    of the squared real part of channel c's output over the b-th block of `block_length` samples.
    """
    for group in range(len(bank)):
        pole_re, pole_im, gain = load(bank, 48 * group), load(bank, 48 * group + 16), load(bank, 48 * group + 32)
        re1 = im1 = re2 = im2 = re3 = im3 = re4 = im4 = splat(np.float32(0))
        for block in range(len(out)):
            energy = splat(np.float32(0))
            for n in range(block * block_length, (block + 1) * block_length):
                # The constant keeps a state that decays in silence out of the subnormal range, which is slow.
                re1, im1 = gain * signal[n] + 1e-22 + pole_re * re1 - pole_im * im1, pole_re * im1 + pole_im * re1
                re2, im2 = re1 + pole_re * re2 - pole_im * im2, im1 + pole_re * im2 + pole_im * re2
                re3, im3 = re2 + pole_re * re3 - pole_im * im3, im2 + pole_re * im3 + pole_im * re3
                re4, im4 = re3 + pole_re * re4 - pole_im * im4, im3 + pole_re * im4 + pole_im * re4
                energy = energy + re4 * re4
            store(out, block * out.shape[1] + 16 * group, energy)


class CochleagramOptions(LevelledOptions):
    """The number of `channels`, and the centre frequencies of the first and the last, in Hz."""

    channels: int = Field(64, ge=1, le=512)
    fmin: float = Field(50, gt=0)
    fmax: float = Field(8000, gt=0)


@FEATURES.register("cochleagram")
class Cochleagram(Feature):
    """The cube root of each channel's power over two hops, relative to the `level` stream if one is named.

    The filters are fourth-order gammatones of unit gain, whose `centres` are evenly spaced on the ERB-rate scale.
    """

    Options = CochleagramOptions

    def __init__(self, options: CochleagramOptions, setting: FeatureContext) -> None:
        super().__init__(options, setting)
        sample_rate, self.size = setting.audio.rate, options.channels
        if not options.fmin <= options.fmax <= sample_rate / 2:
            raise Error(f"expected fmin <= fmax <= {sample_rate / 2:g} Hz, half the sample rate")
        relative_erbs = np.geomspace(1 + _ERB_SLOPE * options.fmin, 1 + _ERB_SLOPE * options.fmax, self.size)
        self.centres = (relative_erbs - 1) / _ERB_SLOPE
        phasors = np.exp(2j * np.pi * self.centres / sample_rate)
        poles = np.exp(-2 * np.pi * _GAMMATONE_BANDWIDTH_ERBS * _MIN_ERB_HZ * relative_erbs / sample_rate) * phasors
        gains = 2 / abs((1 - poles / phasors) ** -4 + (1 - poles.conj() / phasors) ** -4)
        bank = np.pad(np.stack([poles.real, poles.imag, gains]), ((0, 0), (0, -self.size % 16)))
        self._bank = np.ascontiguousarray(bank.reshape(3, -1, 16).transpose(1, 0, 2), np.float32)
        self.context = setting.audio.count_frames(_DECAY_SECONDS), 1

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        half_hop = self.audio.hop_length // 2
        signal = np.pad(inputs[0].ravel(), half_hop)
        energies = np.empty((len(signal) // half_hop, 16 * len(self._bank)), np.float32)
        _compute_channel_energies(signal, half_hop, self._bank, energies)
        hop_energies = energies[0::2, : self.size] + energies[1::2, : self.size]
        level = inputs[1] if len(inputs) > 1 else 1
        return np.cbrt((hop_energies[:-1] + hop_energies[1:]) / (2 * self.audio.hop_length * level))
