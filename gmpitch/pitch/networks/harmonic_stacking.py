"""Harmonic stacking: each pitch bin reads the spectra at multiples of its own frequency."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn
from torch.nn.functional import linear, relu

from gmpitch.pitch.networks.layers import Convolution, create_triangular_bands
from gmpitch.pitch.networks.options import STRIDE, HarmonicOptions

_POINTS_PER_OCTAVE = 48  # of the log-frequency axis that the harmonics are read from
_ENVELOPE_BAND_COUNT = 30
# These gains bring each kind of input to a standard deviation near 1.
_SPECTRUM_GAIN, _ENVELOPE_GAIN, _SCORE_GAIN = 0.25, 0.2, 2.0


class HarmonicStacking(nn.Module):
    """Rearranges features into channels for each pitch bin, and channels for the frame as a whole.

    Args:
        options: The network's options.
        streams: The size of each feature, in the order of the input's columns.
        frequencies: The pitch bins in Hz, shaped (bins,).
    """

    def __init__(self, options: HarmonicOptions, streams: Mapping[str, int], frequencies: np.ndarray) -> None:
        super().__init__()
        self._has_short_blocks, self._bin_count = options.short_blocks, len(frequencies)
        frame_size = sum(streams.values())
        starts = dict(zip(streams, np.cumsum([0, *streams.values()]).tolist(), strict=False))
        columns, gains, channels = list[np.ndarray](), list[np.ndarray](), list[np.ndarray]()

        def add_channels(name: str, positions: np.ndarray, gain: np.ndarray, indices: np.ndarray) -> None:
            """Interpolate a feature at `positions`, and add a channel for each row of `indices` into them."""
            for frame in range(1 if name in options.decimated_features else STRIDE):
                channels.append(sum(map(len, columns)) + indices)
                columns.append(frame * frame_size + starts[name] + positions)
                gains.append(gain)

        lowest = frequencies.min() * min(min(multiples) for multiples in options.spectra.values())
        point_count = int(np.log2(options.fmax / lowest) * _POINTS_PER_OCTAVE) + 2
        for name, multiples in options.spectra.items():
            points = (np.log2(np.outer(multiples, frequencies) / lowest) * _POINTS_PER_OCTAVE).round().astype(int)
            used, indices = np.unique(np.minimum(points, point_count - 1), return_inverse=True)
            positions = np.minimum(lowest * 2 ** (used / _POINTS_PER_OCTAVE) / options.fmax, 1) * (streams[name] - 1)
            gain = np.where(used < point_count - 1, _SPECTRUM_GAIN, 0.0)  # A harmonic above `fmax` reads 0.
            add_channels(name, positions, gain, indices.reshape(points.shape))
        for name in (*options.scores, *options.broadcast):
            size = streams[name]
            indices = np.minimum(np.arange(len(frequencies)), size - 1)[None]
            add_channels(name, np.arange(size), np.full(size, _SCORE_GAIN), indices)

        frame_starts = range(0, STRIDE * frame_size, frame_size)
        envelope = list(options.spectra)[-1]
        self._envelope_columns = slice(starts[envelope], starts[envelope] + streams[envelope])
        frame_columns = [
            start + starts[name] + index
            for start in frame_starts
            for name in options.list_frame_features(streams)
            for index in range(streams[name])
        ]
        column, gain = np.concatenate(columns), np.concatenate(gains)
        tables = {
            "lower_columns": np.floor(column).astype(np.int64),
            "upper_columns": np.ceil(column).astype(np.int64),
            "lower_weights": (gain * (1 - column % 1)).astype(np.float32),
            "upper_weights": (gain * (column % 1)).astype(np.float32),
            "channel_indices": np.concatenate(channels).astype(np.int64),
            "bands": _ENVELOPE_GAIN * create_triangular_bands(_ENVELOPE_BAND_COUNT, streams[envelope]).T.astype("f4"),
            "frame_columns": np.array(frame_columns, np.int64),
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.from_numpy(table.copy()), persistent=False)
        self.bin_channel_count = sum(map(len, channels))
        self.frame_channel_count = STRIDE * _ENVELOPE_BAND_COUNT + len(frame_columns)

    def forward(self, features: torch.Tensor, stem: Convolution) -> tuple[torch.Tensor, torch.Tensor]:
        """Stack the harmonics of `features`, shaped (batch, frames, size), and apply the 1 x 1 `stem` and a ReLU.

        Returns:
            The stem's output, shaped (batch, channels, steps, bins), and the frame's channels, with one bin.
        """
        steps = features.reshape(len(features), -1, STRIDE * features.shape[2])
        envelopes = (features[:, :, self._envelope_columns] @ self.bands).view(*steps.shape[:2], -1)
        frame = torch.cat([envelopes, steps.index_select(2, self.frame_columns)], dim=2)
        is_by_column = torch.compiler.is_exporting() and self._has_short_blocks
        bins = self._stack_by_column(steps, stem) if is_by_column else self._stack_by_row(steps, stem)
        return bins, frame[:, :, None].permute(0, 3, 1, 2)

    def _stack_by_column(self, steps: torch.Tensor, stem: Convolution) -> torch.Tensor:
        """Copy single values within each step, with ONNX's GatherElements, which is fastest on a few steps."""

        def select_columns(rows: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
            return rows.gather(2, indices.expand(*rows.shape[:2], -1))

        points = select_columns(steps, self.lower_columns) * self.lower_weights
        points = points + select_columns(steps, self.upper_columns) * self.upper_weights
        stacked = select_columns(points, self.channel_indices.T.flatten()).view(-1, self.bin_channel_count)
        outputs = relu(linear(stacked, stem.weight, stem.bias))
        return outputs.view(1, -1, self._bin_count, len(stem.bias)).permute(0, 3, 1, 2)

    def _stack_by_row(self, steps: torch.Tensor, stem: Convolution) -> torch.Tensor:
        """Copy each column's values for all steps at once."""
        rows = steps.flatten(0, 1).T.contiguous()
        points = rows.index_select(0, self.lower_columns) * self.lower_weights[:, None]
        points = points + rows.index_select(0, self.upper_columns) * self.upper_weights[:, None]
        if torch.is_autocast_enabled(points.device.type):
            points = points.bfloat16()
        stacked = points.index_select(0, self.channel_indices.flatten()).view(self.bin_channel_count, -1)
        if torch.compiler.is_exporting():
            outputs = relu(stem.weight @ stacked + stem.bias[:, None])
            return outputs.view(1, len(stem.bias), self._bin_count, -1).transpose(2, 3)
        outputs = relu(linear(stacked.T, stem.weight, stem.bias)).view(self._bin_count, *steps.shape[:2], -1)
        return outputs.permute(1, 2, 0, 3).contiguous().permute(0, 3, 1, 2)  # torch prefers channels last.
