"""Tensors that have a shape, strides and a storage, and no numbers.

They claim to be on the CPU, so that they mix with real tensors and take the CPU's code paths, which
`meta` tensors do not. All lie on one stretch of memory that is never touched.
"""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ipy_autograd.torch_compat import dispatch

# A floating tensor with more elements than this goes without its numbers.
MOST_ELEMENTS = 1 << 14
CONTENT = "ipy_autograd_content"
# Libraries find tied weights by address, so each storage starts at another.
ADDRESSES, ALIGNMENT = 1 << 20, 64


class _Memory:
    def __init__(self) -> None:
        self._stretch: mmap.mmap | None = None
        self._made = 0

    def flat(self, count: int, dtype: torch.dtype) -> Tensor:
        needed = count * dtype.itemsize + ADDRESSES * ALIGNMENT
        if self._stretch is None or len(self._stretch) < needed:
            self._stretch = mmap.mmap(-1, needed + needed // 2, access=mmap.ACCESS_COPY)
        self._made += 1
        offset = self._made % ADDRESSES * ALIGNMENT
        return torch.frombuffer(self._stretch, dtype=dtype, count=count, offset=offset)


_memory = _Memory()
is_own_read = False


def flat(count: int, dtype: torch.dtype, on_meta: bool = False) -> Tensor:
    """A vector that is hollow once `set_content` has said what it stands for."""
    if on_meta or not count:
        return torch.empty(count, dtype=dtype, device="meta" if on_meta else "cpu")
    return _memory.flat(count, dtype)


def unknown(shape: tuple[int, ...], dtype: torch.dtype, *, is_parameter: bool) -> Tensor:
    """A hollow leaf that takes the place of one of which only the layout is known."""
    with dispatch.unobserved():
        tensor = torch.ones((), dtype=dtype, device="cpu").expand(shape).detach()
        set_content(tensor, SimpleNamespace(is_zero=False))
        tracked = dtype.is_floating_point or dtype.is_complex
        return (
            torch.nn.Parameter(tensor, tracked) if is_parameter else tensor.requires_grad_(tracked)
        )


def content_of(tensor: Tensor) -> Any:
    """What the tensor's storage stands for; None if it holds real numbers."""
    try:
        with torch._C.DisableTorchFunction():
            return getattr(tensor.untyped_storage(), CONTENT, None)
    except (RuntimeError, ValueError):  # sparse, lazy and wrapped tensors have no storage
        return None


def set_content(tensor: Tensor, content: Any) -> None:
    setattr(tensor.untyped_storage(), CONTENT, content)


def is_hollow(tensor: Tensor) -> bool:
    return content_of(tensor) is not None


def as_it_stands(tensor: Tensor) -> Tensor:
    """A hollow tensor of the same layout, which later writes to this one leave alone."""
    with dispatch.unobserved():
        count = tensor.untyped_storage().nbytes() // tensor.element_size()
        whole = flat(count, tensor.dtype, tensor.is_meta)
        set_content(whole, content_of(tensor))
        copy = whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        return (copy.conj() if tensor.is_conj() else copy).detach()


@contextmanager
def own_read() -> Iterator[None]:
    """Inside, calls on real tensors are ours: they are computed, however large, and not noted."""
    global is_own_read
    before, is_own_read = is_own_read, True
    try:
        with torch._C.DisableTorchFunction():
            yield
    finally:
        is_own_read = before
