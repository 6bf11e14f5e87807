"""The numbers of the tensors being copied: measured first, and written only if they all fit."""

from __future__ import annotations

import ctypes
import os
import pickle
import time
import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor, nn

from ipy_autograd.snapshot import restore
from ipy_autograd.snapshot.budget import CHUNK_BYTES
from ipy_autograd.snapshot.job import LARGE, LOST, SMALL
from ipy_autograd.snapshot.restore import ALIGNMENT, Span
from ipy_autograd.torch_compat import hollow

ByteRange = tuple[Any, int, int]  # a storage, and the first and last byte in use


class Recipe:
    """A `Copier` pickles it as whatever its function makes of its arguments."""

    def __init__(self, reduced: Any) -> None:
        self.reduced = reduced


class Storages:
    """`reserve` is told how many bytes are about to be needed, and may raise.

    With `defers`, the numbers of large weights and floating tensors are set aside.
    """

    def __init__(self, reserve: Callable[[int], None], defers: bool) -> None:
        self._reserve, self._defers = reserve, defers
        self._small: dict[int, ByteRange] = {}
        self._large: dict[int, ByteRange] = {}
        self._counts = [(0, 0)]  # of small and of large storages, as each value ended

    def end_value(self) -> None:
        """The storages so far belong to values that were copied whole."""
        self._counts.append((len(self._small), len(self._large)))

    def recipe(self, tensor: Tensor) -> Recipe:
        """How to rebuild a tensor's numbers. Of a storage, only the part in use is copied."""
        is_plain = tensor.numel() and tensor.layout == torch.strided
        if not is_plain or tensor.is_meta and not self._defers:
            plain = tensor.detach()
            return Recipe((plain if tensor.is_meta else plain.cpu()).__reduce_ex__(5))
        storage, width = tensor.untyped_storage(), tensor.element_size()
        offset, stride = int(tensor.storage_offset()), tensor.stride()
        reach = sum((size - 1) * step for size, step in zip(tensor.shape, stride)) + 1
        start, end = offset * width // ALIGNMENT * ALIGNMENT, (offset + reach) * width
        is_weight = issubclass(type(tensor), nn.Parameter)
        group = self._large if self._is_deferred(tensor, is_weight) else self._small
        _, old_start, old_end = group.get(id(storage), (None, start, start))
        start, end = min(start, old_start), max(end, old_end)
        if group is self._small:
            self._reserve(end - start - (old_end - old_start))
        group[id(storage)] = storage, start, end
        layout = tensor.dtype, tuple(tensor.shape), stride, offset
        flags = is_weight, tensor.is_conj(), tensor.is_neg()
        return Recipe((restore.strided, (id(storage), *layout, *flags)))

    def _is_deferred(self, tensor: Tensor, is_weight: bool) -> bool:
        storage = tensor.untyped_storage()
        if id(storage) in self._small or id(storage) in self._large:
            return id(storage) in self._large
        is_large = storage.nbytes() > hollow.MOST_ELEMENTS * tensor.element_size()
        may_wait = is_large and (is_weight or tensor.is_floating_point())
        return self._defers and (may_wait or tensor.is_meta)

    def write(self, path: str, header: Any, end: float) -> tuple[int, LargeValues]:
        """Write the table of all storages, and the small ones until the `end`.

        Returns how many of the values have all their small storages written, and the large ones.
        """
        small = dict(islice(self._small.items(), self._counts[-1][0]))
        large = dict(islice(self._large.items(), self._counts[-1][1]))
        spans = _spans(small, is_large=False) | _spans(large, is_large=True)
        with open(path + SMALL, "wb") as file:
            pickle.dump((spans, header), file)
            written = _write(file, small.values(), end)
        values = bisect_right(self._counts, written, key=lambda counts: counts[0]) - 1
        return values, LargeValues(path, list(large.values()))


class LargeValues:
    """The numbers that a snapshot left where they are, until the worker asks for them.

    It keeps none of them alive, and stays in the kernel when its job is pickled.
    """

    def __init__(self, path: str, ranges: list[ByteRange]) -> None:
        real = [used for used in ranges if used[0].device.type != "meta"]
        self.size = sum(end - start for _, start, end in real)
        self.has_meta = len(real) < len(ranges)
        self._path = path
        self._ranges = [(weakref.ref(storage), start, end) for storage, start, end in real]

    def __reduce__(self) -> Any:
        return type(None), ()

    def __call__(self, deadline: float) -> None:
        """Write them as they are now. The file appears whole, or a mark says that it will not."""
        if os.path.exists(self._path + LARGE):  # a job that starts over asks again
            return
        ranges = [(storage(), start, end) for storage, start, end in self._ranges]
        try:
            if any(storage is None or storage.nbytes() < end for storage, _, end in ranges):
                raise LookupError
            with open(self._path + ".part", "wb") as file:
                if _write(file, ranges, deadline) < len(ranges):
                    raise TimeoutError
            os.replace(self._path + ".part", self._path + LARGE)
        except (LookupError, OSError, RuntimeError):  # freed, no room or time, a failing device
            Path(self._path + LOST).touch()


def _spans(ranges: dict[int, ByteRange], is_large: bool) -> dict[int, Span]:
    spans, at = {}, 0
    for key, (storage, start, end) in ranges.items():
        is_meta = storage.device.type == "meta"
        spans[key] = Span(start, end - start, at, is_large, is_meta)
        at += 0 if is_meta else end - start + -(end - start) % ALIGNMENT
    return spans


def _write(file: IO[bytes], ranges: Iterable[ByteRange], deadline: float) -> int:
    """Returns how many were written whole. The host holds one chunk of a device's at a time."""
    count = 0
    for storage, start, end in ranges:
        file.write(bytes(-file.tell() % ALIGNMENT))
        # A slice of the storage itself is a pointer with an offset, which MPS cannot follow.
        view = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
        if end > view.numel():  # it was shrunk under its tensor
            return count
        for first in range(start, end, CHUNK_BYTES):
            if time.monotonic() > deadline:
                return count
            part = view[first : min(first + CHUNK_BYTES, end)].cpu()
            file.write((ctypes.c_char * part.numel()).from_address(part.data_ptr()))
        count += 1
    return count
