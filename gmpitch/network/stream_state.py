"""The tensors that a stateful torch network carries from one block of frames to the next."""

from collections.abc import Sequence

import torch


class StreamState:
    """Gives the layers their state in the order in which they run, and collects the new state in `outputs`.

    An output may be longer on axis 1 than its input. The next block then takes its end.

    Args:
        inputs: The state after the previous block. Without it every tensor is zero, as at the start of a stream.
        is_channels_last: Whether histories are shaped (batch, steps, bins, channels). One sequence's steps are then
            contiguous, so a history is shortened without a copy, which matters on blocks of a few steps.

    Attributes:
        inputs: Those tensors, or the zeros that were read in their place.
    """

    def __init__(self, inputs: Sequence[torch.Tensor] = (), *, is_channels_last: bool = True) -> None:
        self.inputs, self._is_channels_last = list(inputs), is_channels_last
        self.outputs: list[torch.Tensor] = []

    def read(self, shape: Sequence[int], template: torch.Tensor) -> torch.Tensor:
        """Return the next state tensor, of this `shape` and with the type and device of `template`."""
        if len(self.inputs) == len(self.outputs):
            self.inputs.append(template.new_zeros(shape))
        return self.inputs[len(self.outputs)]

    def write(self, tensor: torch.Tensor) -> None:
        """Replace the tensor that was read last."""
        self.outputs.append(tensor)

    def prepend_history(self, x: torch.Tensor, step_count: int) -> torch.Tensor:
        """Return `x`, shaped (batch, channels, steps, bins), after the `step_count` steps that preceded it."""
        batch_size, channel_count, _, bin_count = x.shape
        if self._is_channels_last:
            history = self.read((batch_size, step_count, bin_count, channel_count), x)
            extended = torch.cat([history, x.permute(0, 2, 3, 1)], dim=1)
            self.write(extended)
            return extended.permute(0, 3, 1, 2)
        extended = torch.cat([self.read((batch_size, channel_count, step_count, bin_count), x), x], dim=2)
        self.write(extended[:, :, -step_count:])
        return extended

    def delay(self, x: torch.Tensor, step_count: int) -> torch.Tensor:
        """Return `x`, shaped (batch, channels, steps, bins), delayed by `step_count` steps."""
        return self.prepend_history(x, step_count)[:, :, :-step_count] if step_count else x
