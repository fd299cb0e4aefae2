"""Speaker embeddings for the lower and the upper voice, each from three steps of that voice's spectral envelope."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from gmpitch.pitch.networks.layers import Convolution
from gmpitch.pitch.networks.options import STRIDE
from gmpitch.pitch.networks.two_speaker_options import TwoSpeakerOptions
from gmpitch.pitch.networks.voice_envelopes import BAND_COUNT, VoiceEnvelopes, encode_pitch_positions, split_voices

_WIDTH, _PITCH_CODE_SIZE = 128, 12


def _create_trunk() -> nn.Sequential:
    stem = Convolution(3 * BAND_COUNT + 2 * _PITCH_CODE_SIZE + 1, _WIDTH, 1.4)
    return nn.Sequential(stem, nn.ReLU(), Convolution(_WIDTH, _WIDTH, 1.4, (1, 3)), nn.ReLU())


class _SpeakerClassifier(nn.Module):
    """The logit that a voice is the first of an enrolled pair, from the encoder's inputs and its last hidden layer."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk, self.logit = _create_trunk(), Convolution(2 * _WIDTH, 1, 0.1)

    def forward(self, inputs: torch.Tensor, hidden: torch.Tensor) -> torch.Tensor:
        return self.logit(torch.cat([self.trunk(inputs), hidden], dim=1))


class FrameEncoder(nn.Module):
    """The encoder of the `voiceprint`, in steps of two frames. Arguments and shapes are as for `PooledEncoder`."""

    version_1_names: ClassVar[dict[str, str]] = {"naming": "classifier"}

    def __init__(self, options: TwoSpeakerOptions, columns: Mapping[str, slice], frequencies: np.ndarray) -> None:
        super().__init__()
        self.spectrum, self.stride = columns[next(iter(options.spectra))], STRIDE
        self.envelopes = VoiceEnvelopes(self.spectrum.stop - self.spectrum.start, options.fmax, frequencies)
        codes = encode_pitch_positions(len(frequencies), _PITCH_CODE_SIZE)
        self.register_buffer("pitch_codes", torch.tensor(codes, dtype=torch.float32), persistent=False)
        self.layers = nn.Sequential(*_create_trunk(), Convolution(_WIDTH, options.voiceprint, 0.5))
        self.classifier = _SpeakerClassifier() if options.enrolled else None

    def forward(self, features: torch.Tensor, posteriors: torch.Tensor) -> torch.Tensor:
        pitches, voicing = split_voices(posteriors[:, :: self.stride])
        own, other, background, level = self.envelopes(features[:, :: self.stride, self.spectrum], pitches, voicing)
        code = pitches @ self.pitch_codes
        inputs = torch.cat([own, other, background, code, (code * voicing).flip(1), level], dim=-1).permute(0, 3, 1, 2)
        hidden = self.layers[:-1](inputs)
        embeddings = self.layers[-1](hidden)
        if self.classifier:
            # Only the classifier learns from the pair, whose few recordings would degrade the general embedding.
            embeddings = torch.cat([self.classifier(inputs, hidden.detach()), embeddings[:, 1:].detach()], dim=1)
        return embeddings.permute(0, 2, 3, 1)
