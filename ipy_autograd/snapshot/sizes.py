"""Sizes of values whose pickling begins with one step that no deadline can interrupt."""

from __future__ import annotations

import io
import sys
from array import array
from collections import deque
from typing import Any

import torch

from ipy_autograd.snapshot import images
from ipy_autograd.snapshot.budget import Budget

# What a list of references costs to make, as the bytes that could be written in that time.
BYTES_PER_ITEM = 64
# Bytes that are first gathered or encoded in memory take this many times as long.
GATHERED = 4


def check(value: Any, budget: Budget) -> None:
    """Raise if the budget has no room or no time for that step."""
    kind, numpy = type(value), sys.modules.get("numpy")
    if numpy and issubclass(kind, numpy.ndarray):
        plain = numpy.ndarray.view(value, numpy.ndarray)
        if plain.dtype.hasobject:
            budget.check(plain.size * BYTES_PER_ITEM)
        else:
            budget.check(plain.nbytes, slowness=1 if plain.flags.forc else GATHERED)
    elif kind in (str, bytes, bytearray):
        budget.check(len(value), slowness=GATHERED if kind is str and not value.isascii() else 1)
    elif issubclass(kind, (dict, list, set, frozenset, tuple, deque)):
        base = next(b for b in (dict, list, set, frozenset, tuple, deque) if issubclass(kind, b))
        budget.check(base.__len__(value) * BYTES_PER_ITEM)
    else:
        budget.check(_bytes_gathered(value), slowness=GATHERED)


def _bytes_gathered(value: Any) -> int:
    kind = type(value)
    if kind in (array, io.BytesIO):
        return sys.getsizeof(value)
    if kind is io.StringIO and not value.closed:
        position, length = value.tell(), value.seek(0, io.SEEK_END)
        value.seek(position)
        return length * GATHERED  # it holds four bytes for each character
    if kind in (torch.TypedStorage, torch.UntypedStorage):
        return value.nbytes()
    if str(kind.__module__).startswith("pandas.") and "Arrow" in kind.__name__:
        return getattr(value, "nbytes", 0)  # its chunks are joined
    return images.size(value) if images.is_image(kind) else 0
