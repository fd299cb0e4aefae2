"""The `mlp` network in torch."""

import torch
from torch import nn


class MultilayerPerceptron(nn.Module):
    """Standardises its input, concatenates neighbouring frames, and applies fully connected layers.

    Args:
        input_size: The values in one frame.
        output_size: The logits for one frame.
        layers: The number of hidden layers.
        units: The width of each hidden layer.
        neighbours: The frames on each side that are concatenated with a frame.
        dropout: The probability that a hidden unit is dropped in training.
    """

    def __init__(
        self, input_size: int, output_size: int, layers: int, units: int, neighbours: int, dropout: float
    ) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.register_buffer("centre", torch.zeros(input_size))
        self.register_buffer("gain", torch.ones(input_size))
        widths = [input_size * (2 * neighbours + 1), *[units] * layers]
        hidden_layers: list[nn.Module] = []
        for width in widths[:-1]:
            linear = nn.Linear(width, units)
            nn.init.kaiming_normal_(linear.weight, nonlinearity="relu")
            hidden_layers += [linear, nn.ReLU(), nn.Dropout(dropout)]
        self.layers = nn.Sequential(*hidden_layers, nn.Linear(widths[-1], output_size))

    def fit_input_scale(self, features: torch.Tensor) -> None:
        """Set the standardisation from a batch shaped (batch, frames, size)."""
        self.centre.copy_(features.mean(dim=(0, 1)))
        deviation = features.std(dim=(0, 1))
        self.gain.copy_(1 / torch.where(deviation > 1e-12, deviation, 1.0))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """In training, the first and last `neighbours` frames are context only, and have no output."""
        margin = 0 if self.training else self.neighbours
        padded = nn.functional.pad((features - self.centre) * self.gain, (0, 0, margin, margin))
        frame_count = padded.shape[1] - 2 * self.neighbours
        shifted = [padded[:, offset : offset + frame_count] for offset in range(2 * self.neighbours + 1)]
        return self.layers(torch.cat(shifted, dim=2))
