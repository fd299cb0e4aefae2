"""Conversion of torch tensors to NumPy arrays, without importing torch."""

import sys
from typing import Any


def convert_tensor(value: Any) -> Any:
    """Return a torch tensor's values as a NumPy array, from any device and without gradients; and else `value`."""
    torch = sys.modules.get("torch")  # If it has not been imported, `value` is no tensor.
    if torch is None or not isinstance(value, torch.Tensor):
        return value
    if value.is_floating_point() and value.element_size() < 4:  # NumPy has no bfloat16 or float8.
        value = value.detach().float()
    return value.numpy(force=True)
