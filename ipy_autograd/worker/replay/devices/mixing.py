"""Which tensors of a call must share a device, as CUDA has it."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ipy_autograd.torch_compat import calls
from ipy_autograd.torch_compat.device_patches import is_factory
from ipy_autograd.torch_compat.placement import HOST, device_of
from ipy_autograd.torch_compat.tensors import is_tensor, safe_getattr, tensors_in


def deciding_tensors(name: str, func: Any, args: Any, kwargs: dict[str, Any]) -> list[Tensor]:
    """Returns the tensors whose device the result takes."""
    tensors = list(tensors_in((*args, *kwargs.values())))
    if name in calls.RECURRENT:  # the sizes of a packed batch are on the host
        return [tensor for tensor in tensors if safe_getattr(tensor, "is_floating_point")]
    if name in calls.LIKE_FIRST or name in calls.TAKE_ANY_DEVICE:
        return tensors[:1]
    copies_a_tensor = name in calls.REWRAPS and bool(args) and is_tensor(args[0])
    return [] if is_factory(func) and not copies_a_tensor else tensors


def clashing_device(name: str, tensors: list[Tensor], gpu: torch.device) -> torch.device | None:
    """Returns a device that the call cannot use together with `gpu`."""
    if name in calls.INDEXING:  # indices may come from the host, and a single one from anywhere
        values = tensors[-1]
        if name != "getitem" and device_of(values) == HOST and safe_getattr(values, "ndim"):
            return HOST
        is_from_host = device_of(tensors[0]) == HOST
        on_gpu = (index for index in tensors[1:] if device_of(index) == gpu)
        return HOST if is_from_host and any(safe_getattr(i, "ndim") for i in on_gpu) else None
    for tensor in tensors:
        device = device_of(tensor)
        is_number = device == HOST and not safe_getattr(tensor, "ndim")
        if device not in (None, gpu) and (not is_number or name in calls.TAKE_NO_HOST_NUMBERS):
            return device
    return None
