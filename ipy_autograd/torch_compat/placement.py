"""Which device a tensor is on. In the worker all are on the CPU, and each storage bears a mark."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ipy_autograd.torch_compat.private import unobserved

MARK = "ipy_autograd_device"
HOST = torch.device("cpu")
ACCELERATORS = ("cuda", "mps", "xpu")


def device_of(tensor: Tensor) -> torch.device | None:
    """Returns where the kernel would have the tensor, or None if no mode saw it being made."""
    return getattr(_storage_of(tensor), MARK, None)


def is_on_accelerator(tensor: Tensor | None) -> bool:
    """Answers for the kernel's tensors and for the worker's."""
    if tensor is None:
        return False
    with unobserved():
        return (device_of(tensor) or tensor.device).type in ACCELERATORS


def place(tensor: Tensor, device: torch.device) -> None:
    if (storage := _storage_of(tensor)) is not None:
        setattr(storage, MARK, device)


def share_memory(one: Tensor, other: Tensor) -> bool:
    return _storage_of(one) is _storage_of(other)


def _storage_of(tensor: Tensor) -> Any:
    """None for lazy tensors, and for others that have neither a storage nor one of values."""
    with unobserved():
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)
        try:
            if tensor.layout == torch.strided:
                return tensor.untyped_storage()
            with torch._C._DisableTorchDispatch(), torch.no_grad():
                return (tensor._values() if tensor.is_sparse else tensor.values()).untyped_storage()
        except (RuntimeError, ValueError):
            return None


def default_device() -> torch.device | None:
    """Unlike `torch.get_default_device`, this starts no GPU."""
    legacy = torch._C._get_default_device()  # from `set_default_tensor_type`
    chosen = torch.utils._device.CURRENT_DEVICE if hasattr(torch.utils, "_device") else None
    return chosen or (None if legacy == "cpu" else torch.device(legacy))


def is_gpu_emulated() -> bool:
    """Whether the notebook, or a library, has put its own `is_available` in torch's place."""
    return getattr(torch.cuda.is_available, "__module__", None) != "torch.cuda"


def device_in_kernel(tensor: Tensor) -> torch.device:
    """Call it where torch calls are unobserved. Only an emulated GPU's function mode is asked."""
    if not (is_gpu_emulated() and torch.cuda.is_available()):
        return tensor.device
    with torch._C._EnableTorchFunction(), torch._C.DisableTorchFunctionSubclass():
        return tensor.device
