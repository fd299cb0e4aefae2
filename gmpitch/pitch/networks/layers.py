"""Torch layers for the pitch networks. Temporal layers take tensors shaped (batch, channels, steps, bins)."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from gmpitch.network.stream_state import StreamState

_STATE_POOL_SIZE = 256


def create_triangular_bands(band_count: int, bin_count: int) -> np.ndarray:
    """Create weights that average a spectrum in triangular bands, which widen with frequency.

    Args:
        band_count: The number of bands.
        bin_count: The number of bins in the spectrum.

    Returns:
        Weights shaped (band_count, bin_count). Each row sums to 1.
    """
    edges = np.linspace(0, 1, band_count + 2) ** 1.5 * (bin_count - 1)
    corners = [edges[band : band + 3] + np.arange(-1, 2) for band in range(band_count)]
    bands = np.array([np.interp(np.arange(bin_count), positions, [0, 1, 0]) for positions in corners])
    return bands / bands.sum(axis=1, keepdims=True)


def apply_pointwise(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """Apply a 1 x 1 convolution, with `weight` shaped (outputs, inputs), to `x`."""
    if torch.compiler.is_exporting():
        return functional.conv2d(x, weight.view(*weight.shape, 1, 1), bias)
    return functional.linear(x.permute(0, 2, 3, 1), weight, bias).permute(0, 3, 1, 2)  # Twice as fast to train.


class Convolution(nn.Module):
    """A zero-padded 2-D convolution. Its weight is stored as a matrix, the shape that the Muon optimiser takes.

    Args:
        inputs: The number of input channels.
        outputs: The number of output channels.
        gain: The initial ratio of the output's standard deviation to the input's.
        size: The kernel's extent along the last two axes.
    """

    def __init__(self, inputs: int, outputs: int, gain: float, size: tuple[int, int] = (1, 1)) -> None:
        super().__init__()
        self.kernel_shape = (outputs, inputs, *size)
        fan_in = inputs * size[0] * size[1]
        self.weight = nn.Parameter(torch.randn(outputs, fan_in) * gain / fan_in**0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.kernel_shape[2:] == (1, 1):
            return apply_pointwise(x, self.weight, self.bias)
        padding = self.kernel_shape[2] // 2, self.kernel_shape[3] // 2
        return functional.conv2d(x, self.weight.view(self.kernel_shape), self.bias, padding=padding)


class TemporalConvolution(Convolution):
    """A convolution over three steps and `bin_count` pitch bins.

    Args:
        inputs: The number of input channels.
        outputs: The number of output channels.
        gain: The initial ratio of the output's standard deviation to the input's.
        bin_count: The kernel's extent along the pitch axis.
        dilation: The distance between the three steps.
        is_causal: Whether the last of the three steps is the current one. Otherwise the middle one is.
        is_depthwise: Whether each channel is filtered on its own. `inputs` must then equal `outputs`.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        gain: float,
        bin_count: int = 1,
        *,
        dilation: int = 1,
        is_causal: bool = False,
        is_depthwise: bool = False,
    ) -> None:
        super().__init__(1 if is_depthwise else inputs, outputs, gain, (bin_count, 3))
        self.dilation, self.groups = dilation, inputs if is_depthwise else 1
        self.lookahead = 0 if is_causal else dilation

    def forward(self, x: torch.Tensor, state: StreamState | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the output, and the input at the same steps.

        With a `state`, past steps come from it, and both results are delayed by `lookahead` steps.
        """
        return self._apply_kernel(x, self._get_kernel(), state)

    def add_to_input(self, x: torch.Tensor, state: StreamState | None) -> torch.Tensor:
        """Return the sum of the two results of `forward`, for a layer that is neither causal nor depthwise."""
        if not torch.compiler.is_exporting():
            return torch.add(*self(x, state))
        # As part of the kernel, the sum needs no pass over the tensor. In training, bfloat16 would round that kernel.
        padding = self.kernel_shape[2] // 2
        identity = functional.pad(torch.eye(len(self.bias))[:, :, None, None], (padding, padding, 1, 1))
        return self._apply_kernel(x, self._get_kernel() + identity, state)[0]

    def _get_kernel(self) -> torch.Tensor:
        """Return a view of the weight, shaped (outputs, inputs, steps, bins)."""
        return self.weight.view(self.kernel_shape).transpose(2, 3)

    def _apply_kernel(
        self, x: torch.Tensor, kernel: torch.Tensor, state: StreamState | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        history = 2 * self.dilation
        if state is not None:
            padded, step_padding = state.prepend_history(x, history), 0
            x = padded.narrow(2, history - self.lookahead, x.shape[2]) if self.lookahead else x
        elif self.lookahead:
            padded, step_padding = x, self.dilation
        else:
            padded, step_padding = functional.pad(x, (0, 0, history, 0)), 0
        padding = step_padding, self.kernel_shape[2] // 2
        if self.training and self.groups > 1 and self.dilation > 1 and not step_padding:
            return self._convolve_phases(padded, kernel, padding), x
        return functional.conv2d(padded, kernel, self.bias, 1, padding, (self.dilation, 1), self.groups), x

    def _convolve_phases(self, padded: torch.Tensor, kernel: torch.Tensor, padding: tuple[int, int]) -> torch.Tensor:
        """Convolve the steps of each residue modulo `dilation` as a sequence of their own, without dilation.

        The result is the same, but a dilated depthwise convolution's gradient takes five times as long on a CPU.
        """
        step_count, steps = padded.shape[2], padded.permute(0, 2, 3, 1)
        if extra_count := -step_count % self.dilation:
            steps = functional.pad(steps, (0, 0, 0, 0, 0, extra_count))
        phases = steps.unflatten(1, (-1, self.dilation)).transpose(1, 2).flatten(0, 1).permute(0, 3, 1, 2)
        outputs = functional.conv2d(phases, kernel, self.bias, padding=padding, groups=self.groups).permute(0, 2, 3, 1)
        steps = outputs.unflatten(0, (-1, self.dilation)).transpose(1, 2).flatten(1, 2)
        return steps[:, : step_count - 2 * self.dilation].permute(0, 3, 1, 2)


class Recurrence(nn.Module):
    """A forward GRU over tensors shaped (batch, steps, channels).

    In training, every other example starts from the final state of an earlier example, so that the state stays
    usable on recordings that are longer than the examples. The other examples start from zero, as a recording does.

    Args:
        inputs: The number of input channels.
        units: The size of the hidden state.
    """

    optional_weights = ("state_pool",)

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, units, batch_first=True)
        self.register_buffer("state_pool", torch.zeros(_STATE_POOL_SIZE, units))
        with torch.no_grad():
            # The update gates start with time constants of 1 to 100 steps.
            self.gru.bias_hh_l0[units : 2 * units] = torch.linspace(0, np.log(100), units)

    def forward(self, x: torch.Tensor, state: StreamState) -> torch.Tensor:
        hidden = state.read((1, len(x), self.gru.hidden_size), x.float())
        pooled = slice(1, min(len(x), _STATE_POOL_SIZE), 2)
        if self.training:
            hidden[0, pooled] = self.state_pool[pooled]
        with torch.autocast(x.device.type, enabled=False):
            outputs, hidden = (
                self._emit_onnx(x, hidden) if torch.compiler.is_exporting() else self.gru(x.float(), hidden)
            )
        if self.training:
            self.state_pool[pooled] = hidden[0, pooled].detach()
        state.write(hidden)
        return outputs.to(x.dtype)

    def _emit_onnx(self, x: torch.Tensor, hidden: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Emit one GRU node. torch's exporter would unroll the steps, which fixes their number."""
        gru, units = self.gru, self.gru.hidden_size

        def reorder_gates(weight: torch.Tensor) -> torch.Tensor:
            """From (reset, update, candidate) to (update, reset, candidate)."""
            return torch.cat([weight[units : 2 * units], weight[:units], weight[2 * units :]])[None]

        bias = torch.cat([reorder_gates(gru.bias_ih_l0), reorder_gates(gru.bias_hh_l0)], dim=1)
        steps = x.reshape(-1, 1, gru.input_size)
        outputs, hidden = torch.onnx.ops.symbolic_multi_out(
            "GRU",
            [steps, reorder_gates(gru.weight_ih_l0), reorder_gates(gru.weight_hh_l0), bias, None, hidden],
            {"hidden_size": units, "linear_before_reset": 1},
            dtypes=[x.dtype, x.dtype],
            shapes=[[x.shape[1], 1, 1, units], [1, 1, units]],
        )
        return outputs.view(1, -1, units), hidden
