"""The `harmonic` network in torch.

It works at three resolutions. The fine path has channels for each pitch bin, from the spectra at multiples of its
frequency. The coarse path has channels for each group of four bins, and a long temporal context. The frame path has one
vector, from the spectral envelope and the strongest groups, and decides the voicing.

A step is two frames, stacked as channels: adjacent frames are so similar that this halves the cost for little loss.
Tensors are shaped (batch, channels, steps, bins).

A stateful network is causal, and its output trails its input by `output_delay` frames. Where a layer reads later
steps, the paths that bypass it are delayed by as many.
"""

from collections.abc import Mapping
from typing import ClassVar, cast

import numpy as np
import torch
from torch import nn
from torch.nn.functional import avg_pool2d, interpolate, linear, max_pool2d, relu

from gmpitch.network.stream_state import StreamState
from gmpitch.pitch.networks.harmonic_stacking import HarmonicStacking
from gmpitch.pitch.networks.layers import Convolution, Recurrence, TemporalConvolution, apply_pointwise
from gmpitch.pitch.networks.options import STRIDE, HarmonicOptions

_GROUP_SIZE = 4  # pitch bins
_RECURRENT_GROUP_CHANNELS = 4  # the channels of each group that the GRU reads and writes


def _pool_bins(x: torch.Tensor, bin_count: int) -> torch.Tensor:
    return max_pool2d(x, (1, bin_count))


def _repeat_bins(x: torch.Tensor, count: int) -> torch.Tensor:
    return interpolate(x, scale_factor=(1.0, float(count)))


def _add_to_bins(x: torch.Tensor, frame: torch.Tensor) -> torch.Tensor:
    """onnxruntime repeats and adds, inside the convolution that made `x`, five times as fast as it broadcasts."""
    return x + (_repeat_bins(frame, x.shape[3]) if torch.compiler.is_exporting() else frame)


def _delay(x: torch.Tensor, step_count: int, state: StreamState | None) -> torch.Tensor:
    return x if state is None else state.delay(x, step_count)


class _DilatedLayer(nn.Module):
    """A residual convolution on the coarse path and on the frame path, each conditioned on the other."""

    version_1_names: ClassVar[dict[str, str]] = {"down": "frame_to_coarse", "up": "coarse_to_frame"}

    def __init__(self, options: HarmonicOptions, dilation: int, is_causal: bool) -> None:
        super().__init__()
        coarse, frame = options.coarse_channels, options.frame_channels
        self.is_separable = options.separable
        gain = 1.0 if options.separable else 0.7
        self.coarse = TemporalConvolution(
            coarse, coarse, gain, 3, dilation=dilation, is_causal=is_causal, is_depthwise=options.separable
        )
        self.pointwise = Convolution(coarse, coarse, 0.7) if options.separable else nn.Identity()
        self.frame = TemporalConvolution(frame, frame, 0.7, dilation=dilation, is_causal=is_causal)
        self.frame_to_coarse, self.coarse_to_frame = Convolution(frame, coarse, 0.3), Convolution(coarse, frame, 0.3)

    def forward(
        self, coarse: torch.Tensor, frame: torch.Tensor, state: StreamState | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        coarse_update, coarse = self.coarse(coarse, state)
        frame_update, frame = self.frame(frame, state)
        coarse = coarse + relu(_add_to_bins(self.pointwise(coarse_update), self.frame_to_coarse(frame)))
        return coarse, frame + relu(frame_update + self.coarse_to_frame(_pool_bins(coarse, coarse.shape[3])))


class _RecurrentLayer(nn.Module):
    """A GRU that reads a few channels of every group and the frame path, and adds to both."""

    def __init__(self, options: HarmonicOptions, group_count: int) -> None:
        super().__init__()
        self.sizes = group_count * _RECURRENT_GROUP_CHANNELS, options.frame_channels
        self.from_coarse = Convolution(options.coarse_channels, _RECURRENT_GROUP_CHANNELS, 0.5)
        self.recurrence = Recurrence(sum(self.sizes), options.recurrent_units)
        self.projection = nn.Linear(options.recurrent_units, sum(self.sizes))
        self.to_coarse = Convolution(_RECURRENT_GROUP_CHANNELS, options.coarse_channels, 1.0)

    def forward(
        self, coarse: torch.Tensor, frame: torch.Tensor, state: StreamState
    ) -> tuple[torch.Tensor, torch.Tensor]:
        inputs = torch.cat([x.permute(0, 2, 3, 1).flatten(2) for x in (self.from_coarse(coarse), frame)], dim=2)
        outputs = self.recurrence(inputs, state)
        weights, biases = self.projection.weight.split(self.sizes), self.projection.bias.split(self.sizes)
        groups = linear(outputs, weights[0], biases[0])
        coarse_update = self.to_coarse(groups.unflatten(2, (-1, _RECURRENT_GROUP_CHANNELS)).permute(0, 3, 1, 2))
        frame_update = apply_pointwise(outputs[:, :, None].permute(0, 3, 1, 2), weights[1], biases[1])
        return coarse + coarse_update, frame + frame_update


class HarmonicNetwork(nn.Module):
    """Maps features shaped (batch, frames, size) to each head's logits, for unvoiced and then for every pitch bin.

    Args:
        options: The network's options.
        streams: The size of each feature, in the order of the input's columns.
        frequencies: The pitch bins in Hz, shaped (bins,).
        head_count: The number of output heads.
    """

    version_1_names: ClassVar[dict[str, str]] = {
        "widen": "fine_to_coarse",
        "place": "position_embedding",
        "listen": "frame_stem",
        "gather": "coarse_to_frame",
        "tell": "frame_to_coarse",
        "narrow": "coarse_to_fine",
        "blend": "output_mixer",
        "voicing.0": "voicing_hidden",
        "voicing.2": "voicing_output",
    }

    def __init__(
        self, options: HarmonicOptions, streams: Mapping[str, int], frequencies: np.ndarray, head_count: int
    ) -> None:
        super().__init__()
        self.options, self.bin_count = options, len(frequencies)
        extra_bins = np.arange(1, -self.bin_count % _GROUP_SIZE + 1)
        frequencies = np.append(frequencies, frequencies[-1] * (frequencies[-1] / frequencies[-2]) ** extra_bins)
        group_count = len(frequencies) // _GROUP_SIZE
        fine, coarse, frame = options.channels, options.coarse_channels, options.frame_channels
        self.stacking = HarmonicStacking(options, streams, frequencies)
        self.stem = Convolution(self.stacking.bin_channel_count, fine, 1.4)
        self.fine = nn.ModuleList(TemporalConvolution(fine, fine, 1.0, 3) for _ in range(options.fine_layers))
        self.fine_to_coarse = Convolution(fine, coarse, 1.0) if coarse != fine else nn.Identity()
        self.position_embedding = nn.Parameter(torch.zeros(1, coarse, group_count, 1))
        self.frame_stem = TemporalConvolution(self.stacking.frame_channel_count, frame, 1.0)
        self.coarse_to_frame = Convolution(coarse, frame, 0.5)
        dilations = *options.dilations, *options.half_rate_dilations
        self.layers = nn.ModuleList(
            _DilatedLayer(options, dilation, is_causal=lookahead == 0)
            for dilation, lookahead in zip(dilations, options.layer_lookaheads, strict=True)
        )
        self.recurrent = _RecurrentLayer(options, group_count) if options.recurrent_units else None
        self.frame_to_coarse, self.coarse_to_fine = Convolution(frame, coarse, 0.3), Convolution(coarse, fine, 0.5)
        self.output_mixer = Convolution(fine, fine, 1.0)
        self.pitch = nn.Parameter(torch.randn(STRIDE * head_count, fine) * 0.3 / fine**0.5)
        self.voicing_hidden = TemporalConvolution(frame, frame, 1.0, is_causal=options.is_stateful)
        self.voicing_output = Convolution(frame, STRIDE * head_count, 0.1)

    def forward(self, features: torch.Tensor, state: StreamState | None = None) -> torch.Tensor:
        """The number of frames must be a multiple of the stride. A stateful network needs its `state`."""
        fine, frame = self.stacking(features, self.stem)
        for layer in cast(list[TemporalConvolution], self.fine):
            fine = relu(layer.add_to_input(fine, state))
        coarse = self.fine_to_coarse(_pool_bins(fine, _GROUP_SIZE)) + self.position_embedding.mT.to(fine.dtype)
        if self.options.short_blocks and torch.compiler.is_exporting():
            # onnxruntime keeps the residual sums in its convolutions' layout only if a pool or convolution starts them.
            coarse = _pool_bins(coarse, 1)
        frame = _delay(self.frame_stem(frame, state)[0], len(self.fine) - 1, state)
        frame = relu(frame + self.coarse_to_frame(_pool_bins(coarse, coarse.shape[3])))
        coarse, frame = self._run_layers(coarse, frame, state)
        context = self.coarse_to_fine(relu(_add_to_bins(coarse, self.frame_to_coarse(frame))))
        fine = self.output_mixer(_delay(fine, sum(self.options.layer_lookaheads), state))
        fine = relu(fine + _repeat_bins(context, _GROUP_SIZE))
        pitch = apply_pointwise(fine, self.pitch, torch.zeros(len(self.pitch), device=fine.device))
        voicing = self.voicing_output(relu(self.voicing_hidden(frame, state)[0]))
        logits = 3 * torch.cat([voicing + 1.5, pitch[..., : self.bin_count]], dim=3)
        return logits.transpose(1, 2).reshape(len(logits), -1, logits.shape[1] // STRIDE * logits.shape[3])

    def _run_layers(
        self, coarse: torch.Tensor, frame: torch.Tensor, state: StreamState | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Run the dilated layers. The half-rate ones read the mean of each two steps, and add to both."""
        layers, full_rate_count = list(self.layers), len(self.options.dilations)
        full_rate_layers, half_rate_layers = layers[:full_rate_count], layers[full_rate_count:]
        if self.recurrent is not None:
            host = half_rate_layers or full_rate_layers
            host.insert(len(host) // 2, self.recurrent)
        for layer in full_rate_layers:
            coarse, frame = layer(coarse, frame, state)
        if not half_rate_layers:
            return coarse, frame
        pooled = avg_pool2d(coarse, (2, 1)), avg_pool2d(frame, (2, 1))
        for layer in half_rate_layers:
            pooled = layer(*pooled, state)
        lookahead = sum(self.options.layer_lookaheads[full_rate_count:])
        coarse, frame = (
            _delay(bypass, lookahead, state) + interpolate(update, scale_factor=(2.0, 1.0))
            for bypass, update in zip((coarse, frame), pooled, strict=True)
        )
        return coarse, frame
