"""A GPU's autocast, carried out by the CPU's."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ipy_autograd.torch_compat import calls
from ipy_autograd.torch_compat.tensors import map_tensors, tensors_in

HALVES = (torch.float16, torch.bfloat16)


def autocast_call(kind: str, name: str, func: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Make a call on tensors of the GPU, with the dtypes that its autocast would choose."""
    dtype = torch.get_autocast_dtype(kind)
    is_mixed = name in calls.IN_WIDEST and any(t.dtype == torch.float32 for t in tensors_in(args))
    if is_mixed or name in calls.IN_FLOAT32 or calls.is_loss(name):
        return func(*map_tensors(args, _widened), **kwargs)
    if name in calls.IN_WIDEST or name in calls.NOT_AUTOCAST:
        return func(*args, **kwargs)
    if name in calls.RECURRENT:  # most CPUs have no such kernel in half precision
        result = func(*map_tensors(args, _widened), **kwargs)
        return map_tensors(result, lambda tensor: tensor.to(dtype))
    was_enabled, old_dtype = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
    torch.set_autocast_enabled("cpu", True)
    torch.set_autocast_dtype("cpu", dtype)
    try:
        return func(*args, **kwargs)
    finally:
        torch.set_autocast_enabled("cpu", was_enabled)
        torch.set_autocast_dtype("cpu", old_dtype)


def _widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in HALVES else tensor
