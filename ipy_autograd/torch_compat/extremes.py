"""Reads a tensor in the midst of the user's run, unseen by their modes and without a copy of it."""

from __future__ import annotations

import torch
from torch import Tensor

from ipy_autograd.torch_compat import dispatch, private
from ipy_autograd.torch_compat.tensors import dense, is_wrapper, safe_getattr


def has_numbers(tensor: Tensor) -> bool:
    """Whether its numbers can be read now, without running any code of a subclass."""
    if is_wrapper(tensor) or private.is_transforming():
        return False
    if safe_getattr(tensor, "is_meta") or safe_getattr(tensor, "is_nested"):
        return False
    # A read would spoil the CUDA graph that is being captured.
    return not (safe_getattr(tensor, "is_cuda") and torch.cuda.is_current_stream_capturing())


def extremes(tensor: Tensor) -> tuple[float, float] | None:
    """Returns the least and the greatest number that it stores, or None if they cannot be read.

    Both are NaN if any number is.
    """
    if not has_numbers(tensor):
        return None
    with dispatch.unobserved():
        try:
            is_compressed = tensor.layout not in (torch.strided, torch.sparse_coo)
            numbers = tensor.detach().values() if is_compressed else dense(tensor)
            if numbers.is_complex():
                numbers = torch.view_as_real(numbers.resolve_conj())
            if not numbers.numel():
                return 0.0, 0.0
            least, greatest = torch.stack([numbers.amin(), numbers.amax()]).tolist()
        except (RuntimeError, TypeError, ValueError):
            return None
    return least, greatest
