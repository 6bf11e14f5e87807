"""The ways to name a device, and the name that a library is given for the GPU."""

from __future__ import annotations

from typing import Any

import torch

from ipy_autograd.snapshot.accelerator import Accelerator
from ipy_autograd.torch_compat.placement import ACCELERATORS, HOST

# A library that is told "cuda" reaches for cuDNN or Triton. It is told "cpu:64" for "cuda:0", so
# it takes the CPU's paths, and what it makes on that device still counts as on the GPU.
FIRST_ALIAS = 64


def alias_of(device: torch.device) -> torch.device:
    is_gpu = device.type in ACCELERATORS
    return torch.device("cpu", FIRST_ALIAS + (device.index or 0)) if is_gpu else device


def device_named(value: Any, accelerator: Accelerator) -> torch.device | None:
    """Returns the host or a numbered GPU. None for `meta`, and for what is no device."""
    if type(value) is int:
        return torch.device(accelerator.kind, value)
    if isinstance(value, str) and value.partition(":")[0] in ("cpu", *ACCELERATORS):
        value = torch.device(value)
    if not isinstance(value, torch.device):
        return None
    if value.type in ACCELERATORS:
        return torch.device(value.type, accelerator.current if value.index is None else value.index)
    if value.type != "cpu":
        return None
    index = (value.index or 0) - FIRST_ALIAS
    return HOST if index < 0 else torch.device(accelerator.kind, index)


def host_type(given: Any) -> tuple[Any, bool]:
    """Returns what `Tensor.type` takes for this type on the CPU, and whether it named a GPU's."""
    if isinstance(given, type):
        given = f"{given.__module__}.{given.__name__}"
    on_host = given.replace(".cuda.", ".")
    return on_host, on_host != given
