"""The worker's half of copying: the functions that a pickle of the notebook calls."""

from __future__ import annotations

import importlib
import mmap
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

import cloudpickle
import torch
from torch import Tensor

from ipy_autograd.model.message import message
from ipy_autograd.snapshot import raw
from ipy_autograd.snapshot.job import LARGE, SMALL, Copies
from ipy_autograd.snapshot.state import ProcessState
from ipy_autograd.snapshot.uncopied import Uncopied
from ipy_autograd.torch_compat import hollow, placement
from ipy_autograd.torch_compat.private import negated_view

ALIGNMENT, MAPPED_FROM_BYTES = 64, 1 << 20


class Span(NamedTuple):
    """The `size` bytes of a storage from `first` on, which lie `at` a place in their file."""

    first: int
    size: int
    at: int
    is_large: bool
    is_meta: bool


MakeHollow = Callable[[int, int, torch.dtype, bool], Tensor]
GiveGraph = Callable[[Tensor], Tensor]


@dataclass
class _Loading:
    namespace: dict[str, Any] = field(default_factory=dict)
    find_code: Callable[[int, str, int, int], CodeType | None] = lambda *place: None
    spans: dict[int, Span] = field(default_factory=dict)
    small: Any = None
    large: Any = None
    make_hollow: MakeHollow | None = None
    give_graph: GiveGraph | None = None
    storages: dict[tuple[int, torch.dtype], Tensor] = field(default_factory=dict)


_loading = _Loading()


def load(
    copies: Copies,
    namespace: dict[str, Any],
    find_code: Callable[[int, str, int, int], CodeType | None],
    make_hollow: MakeHollow | None = None,
    give_graph: GiveGraph | None = None,
) -> ProcessState:
    """Fill a namespace with fresh copies. Returns the kernel's modes and generator states.

    Large tensors get their numbers, unless there is a way to `make_hollow` ones. A tensor that had
    a graph comes without one, unless there is a way to `give_graph` to it.
    """
    global _loading
    with open(copies.path + SMALL, "rb") as file:
        spans, state = pickle.load(file)
        start = file.tell() + -file.tell() % ALIGNMENT
    small, large = _mapped(copies.path + SMALL)[start:], None
    if not make_hollow and any(span.is_large and not span.is_meta for span in spans.values()):
        large = _mapped(copies.path + LARGE)
    _loading = _Loading(namespace, find_code, spans, small, large, make_hollow, give_graph)
    # cloudpickle would hand out the last trial's classes again, with all that it did to them.
    cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.clear()
    namespace.update({name: Uncopied(reason) for name, reason in copies.uncopied.items()})
    try:
        with open(copies.path, "rb") as file, torch.enable_grad(), raw.mending():
            _unpickle(_Unpickler(file), copies.names, namespace)
    finally:
        _loading = _Loading()
    return state


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, stand_in: Any) -> Any:
        return stand_in


def _mapped(path: str) -> memoryview:
    with open(path, "rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))


def _unpickle(
    unpickler: pickle.Unpickler, names: tuple[str, ...], namespace: dict[str, Any]
) -> None:
    """A value that fails to load spoils the rest of the pickle."""
    for n, name in enumerate(names):
        try:
            namespace[name] = unpickler.load()
        except Exception as error:  # loading runs the user's __setstate__
            reason = message(
                "The copy of `{name}` cannot be loaded ({error}).",
                name=name,
                error=type(error).__name__,
            )
            namespace.update(dict.fromkeys(names[n:], Uncopied(reason)))
            return


def strided(
    key: int,
    dtype: torch.dtype,
    shape: Any,
    stride: Any,
    offset: int,
    is_weight: bool,
    conjugated: bool,
    negated: bool,
) -> Tensor:
    """Tensors that shared a storage share one again, and with it their version counter."""
    if (key, dtype) not in _loading.storages:
        _loading.storages[key, dtype] = _flat(key, dtype, is_weight)
    flat = _loading.storages[key, dtype]
    made = flat.as_strided(shape, stride, offset - _loading.spans[key].first // dtype.itemsize)
    made = negated_view(made) if negated else made
    return (made.conj() if conjugated else made).detach()


def _flat(key: int, dtype: torch.dtype, is_weight: bool) -> Tensor:
    """Large data stays on disk until it is read.

    Weights get memory of their own, since the trace keeps a spare copy of whatever a graph saves
    from borrowed memory.
    """
    span = _loading.spans[key]
    count = span.size // dtype.itemsize
    if span.is_large and _loading.make_hollow:
        return _loading.make_hollow(key, count, dtype, span.is_meta)
    if span.is_meta:
        return torch.empty(count, dtype=dtype, device="meta")
    data = _loading.large if span.is_large else _loading.small
    whole = torch.frombuffer(data, dtype=dtype, count=count, offset=span.at)
    return whole.clone() if is_weight or span.size < MAPPED_FROM_BYTES else whole


def tensor(
    kind: type[Tensor],
    data: Tensor,
    requires_grad: bool,
    inference: bool,
    had_graph: bool,
    device: torch.device,
) -> Tensor:
    if inference:
        with torch.inference_mode():
            data = hollow.as_it_stands(data) if hollow.is_hollow(data) else data.clone()
    if device.type != "meta":
        placement.place(data, device)
    if inference:
        return data
    if kind is Tensor and had_graph and _loading.give_graph:
        return _loading.give_graph(data)
    if kind is Tensor:
        return data.requires_grad_(requires_grad)
    return Tensor._make_subclass(kind, data, requires_grad)


def set_tensor_state(target: Tensor, state: tuple[Any, list[Any], dict[str, Any]]) -> None:
    gradient, hooks, attributes = state
    if gradient is not None:
        target.grad = gradient
    for hook in hooks if target.requires_grad else ():
        target.register_hook(hook)
    vars(target).update(attributes)


def function(code: CodeType, place: tuple[int, str, int, int] | None, cells: Any) -> FunctionType:
    """A function of the notebook, compiled by the worker where it has the source."""
    own = _loading.find_code(*place) if place else None
    code = own if own and own.co_freevars == code.co_freevars else code
    return FunctionType(code, _loading.namespace, None, None, cells)


def code_in_file(code: CodeType, path: str) -> CodeType:
    """cloudpickle leaves out the name of a code's file."""
    return code.replace(co_filename=path)


def library_function(code: CodeType, module: str, cells: Any) -> FunctionType:
    """A closure that a library made, such as a hook."""
    return FunctionType(code, vars(importlib.import_module(module)), None, None, cells)


def set_function_state(target: FunctionType, state: dict[str, Any]) -> None:
    for name, value in state.items():
        setattr(target, name, value)


def empty_cell() -> CellType:
    return CellType()


def fill_cell(cell: CellType, contents: tuple[Any]) -> None:
    cell.cell_contents = contents[0]


def open_file(name: str, mode: str, encoding: str | None, position: int) -> Any:
    """A file that was open in the kernel, at the same place. Writes go to the overlay."""
    mode = mode.replace("x", "w").replace("w+", "r+").replace("wb+", "rb+").replace("w", "a")
    try:
        file = open(name, mode, encoding=encoding)  # noqa: SIM115
    except OSError as error:
        template = "{name} could not be opened again ({error})."
        return Uncopied(message(template, name=name, error=error.strerror))
    with suppress(OSError):
        file.seek(position)
    return file


def generator(seed: int) -> torch.Generator:
    """In place of a GPU's, whose state means nothing to the CPU's."""
    return torch.Generator().manual_seed(seed)


def stream() -> Any:
    return sys.stdout


def loader(kind: type, attributes: dict[str, Any]) -> Any:
    made: Any = object.__new__(kind)
    vars(made).update(attributes)
    without_workers(made)
    return made


def without_workers(data_loader: Any) -> None:
    """The worker may start no process, so a DataLoader loads its batches itself."""
    vars(data_loader).update(
        num_workers=0, persistent_workers=False, prefetch_factor=None, pin_memory=False, timeout=0
    )
