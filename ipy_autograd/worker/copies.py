"""The kernel's half of copying. Sizes are judged before any tensor's numbers are touched."""

from __future__ import annotations

import ctypes
import io
import pickle
import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from types import CellType, CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any

import cloudpickle
import torch
from torch import Tensor, nn

from ipy_autograd.options import Limits, raise_limit
from ipy_autograd.source.locator import Locator
from ipy_autograd.torch_facts.private import hooks_of, unobserved
from ipy_autograd.torch_facts.tensors import gradient_of, is_tensor, is_trainable, read
from ipy_autograd.worker import restore
from ipy_autograd.worker.job import Copies

FUNCTION_STATE = ("__defaults__", "__kwdefaults__", "__dict__", "__name__", "__qualname__")
LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
ALIGNMENT = 64
# Reducing one of these twice would copy all its numbers twice.
KNOWN_TO_PICKLE = ("numpy", "pandas", "builtins", "collections", "types", "weakref", "abc")


class _TooLarge(Exception):
    pass


def make_copies(
    namespace: dict[str, Any], wanted: Iterable[str], path: str, locator: Locator, limits: Limits
) -> Copies:
    """Copy the wanted names, and the globals of the notebook's functions that they lead to."""
    refused: dict[str, str] = {}
    with unobserved(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        while True:
            with open(path, "wb") as file:
                copier = _Copier(file, namespace, locator, limits.copy_limit_mb << 20)
                failure = copier.dump_all(wanted, refused)
            if failure is None:
                copier.write_tensors(path + ".tensors")
                return copier.summary(path, refused)
            name, error = failure  # a failed dump spoils the pickle, so start again without it
            refused[name] = _reason(name, error, limits)


def _reason(name: str, error: Exception, limits: Limits) -> str:
    if isinstance(error, _TooLarge):
        limit = limits.copy_limit_mb
        return f"`{name}` goes past the copy limit of {limit} MB. {raise_limit('copy_limit_mb', limit)}"
    return f"`{name}` cannot be copied ({type(error).__name__})."


class _Copier(cloudpickle.Pickler):
    def __init__(self, file: Any, namespace: dict[str, Any], locator: Locator, most: int) -> None:
        super().__init__(file, protocol=5)
        self._file, self._namespace, self._locator, self._most = file, namespace, locator, most
        self._queue: list[str] = []
        self._done: list[str] = []
        self._spans: dict[int, tuple[Any, int, int]] = {}
        self._bytes = 0
        self._graphs: set[str] = set()
        self._holes: dict[str, str] = {}
        self._modules: set[str] = set()
        self._moved = False

    def dump_all(
        self, wanted: Iterable[str], refused: dict[str, str]
    ) -> tuple[str, Exception] | None:
        self._queue = list(wanted)
        for name in self._queue:
            if name not in self._namespace or name in self._done or name == "get_ipython":
                continue
            self._done.append(name)
            try:
                self.dump(restore.Hole(refused[name]) if name in refused else self._namespace[name])
                self._count(0)
            except Exception as error:  # pickling runs the user's __getstate__ and __reduce__
                return name, error
        return None

    def summary(self, path: str, refused: dict[str, str]) -> Copies:
        stateful = frozenset(name for name, v in self._namespace.items() if _is_stateful(v))
        holes, modules = self._holes | refused, frozenset(self._modules)
        graphs = frozenset(self._graphs)
        return Copies(path, tuple(self._done), graphs, holes, stateful, modules, self._moved)

    def _count(self, more: int) -> None:
        self._bytes += more
        if self._bytes + self._file.tell() > self._most:
            raise _TooLarge

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if is_tensor(value):
            return self._tensor(value)
        if kind is FunctionType and value.__globals__ is self._namespace:
            return self._function(value)
        if kind is CellType:
            return _cell(value)
        owner = value.__name__ if issubclass(kind, ModuleType) else kind.__module__
        if issubclass(kind, (type, FunctionType)):
            owner = value.__module__
        self._modules.add(str(owner).split(".")[0])
        if stand_in := self._stand_in(value, kind):
            return stand_in
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented or issubclass(kind, (type, ModuleType, FunctionType)):
            return reduced
        if (
            kind.__name__ == "ndarray"
            and value.nbytes + self._bytes + self._file.tell() > self._most
        ):
            raise _TooLarge
        is_plain = owner.startswith(KNOWN_TO_PICKLE) and kind is not GeneratorType
        if is_plain or kind in self.dispatch_table:
            return NotImplemented
        try:
            return value.__reduce_ex__(5)
        except Exception:  # whatever an object raises to say that it cannot be pickled
            return self._hole(f"a `{kind.__name__}`")

    def _stand_in(self, value: Any, kind: type) -> Any:
        """How to make, in the worker, a thing that belongs to this process."""
        if kind in LOCKS:
            return LOCKS[kind], ()
        if kind is ThreadPoolExecutor:
            return kind, (1,)
        if kind is torch.device:
            self._moved |= value.type not in ("cpu", "meta")
            return kind, ("meta" if value.type == "meta" else "cpu",)
        if value is sys.stdout or value is sys.stderr:
            return restore.stream, ()
        if issubclass(kind, torch.utils.data.DataLoader):
            return restore.loader, (kind, {**vars(value), "_iterator": None})
        if issubclass(kind, io.IOBase) and kind not in (io.StringIO, io.BytesIO):
            return self._open_file(value)
        if str(kind.__module__).startswith(("IPython.core", "ipykernel", "ipywidgets")):
            return self._hole("a part of the shell")
        return None

    def _hole(self, what: str) -> Any:
        name = self._done[-1]
        reason = self._holes.setdefault(name, f"`{name}` holds {what}, which cannot be copied.")
        return restore.Hole, (reason,)

    def _open_file(self, file: Any) -> Any:
        try:
            if type(file).__module__ == "_io" and isinstance(file.name, str):
                # Asking a text file for its position would flush what the user has written.
                position = 0 if file.writable() else file.tell()
                return restore.open_file, (
                    file.name,
                    file.mode,
                    getattr(file, "encoding", None),
                    position,
                )
        except (OSError, ValueError, AttributeError):
            pass
        return self._hole("an open file")

    def _function(self, function: FunctionType) -> Any:
        code, place = function.__code__, None
        self._queue += _global_names(code)
        origin = self._locator.origin(code)
        if origin and isinstance(origin[0].key, int) and code.co_firstlineno <= len(origin[1]):
            place = (
                origin[0].key,
                code.co_name,
                origin[1][code.co_firstlineno - 1],
                last_column(code),
            )
        state = {name: getattr(function, name) for name in FUNCTION_STATE}
        arguments = code, place, function.__closure__
        return restore.function, arguments, state, None, None, restore.set_function_state

    def _tensor(self, tensor: Tensor) -> Any:
        if nn.parameter.is_lazy(tensor) or read(tensor, "is_nested") or _is_special(tensor):
            return NotImplemented
        inference = bool(read(tensor, "is_inference"))
        tracked = bool(read(tensor, "requires_grad"))
        if inference or tracked and not is_trainable(tensor):
            self._graphs.add(self._done[-1])
        self._moved |= tensor.device.type not in ("cpu", "meta")
        trainable = is_trainable(tensor)
        arguments = type(tensor), _Numbers(self._numbers(tensor)), trainable, inference
        hooks = hooks_of(tensor) if trainable else []
        state = gradient_of(tensor) if trainable else None, hooks, vars(tensor)
        return restore.tensor, arguments, state, None, None, restore.set_tensor_state

    def _numbers(self, tensor: Tensor) -> Any:
        """How to rebuild a tensor's numbers. Of a storage, only the part in use is copied."""
        if tensor.is_meta or not tensor.numel() or tensor.layout != torch.strided:
            plain = tensor.detach()
            return (plain if tensor.is_meta else plain.cpu()).__reduce_ex__(5)
        if tensor.is_conj() or tensor.is_neg():
            tensor = tensor.detach().resolve_conj().resolve_neg()
        storage, width = tensor.untyped_storage(), tensor.element_size()
        offset, stride = int(tensor.storage_offset()), tensor.stride()
        reach = sum((size - 1) * step for size, step in zip(tensor.shape, stride)) + 1
        start, end = offset * width // ALIGNMENT * ALIGNMENT, (offset + reach) * width
        _, old_start, old_end = self._spans.get(id(storage), (None, start, start))
        start, end = min(start, old_start), max(end, old_end)
        self._spans[id(storage)] = storage, start, end
        self._count(end - start - (old_end - old_start))
        return restore.strided, (id(storage), tensor.dtype, tuple(tensor.shape), stride, offset)

    def write_tensors(self, path: str) -> None:
        table, at = {}, 0
        for key, (_, start, end) in self._spans.items():
            table[key] = start, end - start, at
            at += end - start + -(end - start) % ALIGNMENT
        with open(path, "wb") as file:
            pickle.dump((table, _global_state()), file)
            for storage, start, end in self._spans.values():
                file.write(bytes(-file.tell() % ALIGNMENT))
                part = storage[start:end].cpu()
                file.write((ctypes.c_char * (end - start)).from_address(part.data_ptr()))


class _Numbers:
    """Pickles as whatever its recipe makes."""

    def __init__(self, recipe: tuple[Callable[..., Tensor], tuple[Any, ...]]) -> None:
        self._recipe = recipe

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._recipe


def _is_special(tensor: Tensor) -> bool:
    """Quantised tensors and wrapper subclasses know best how they are stored."""
    return tensor.is_quantized or type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def _is_stateful(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, nn.Module):
        return bool(vars(value).get("_parameters") or vars(value).get("_modules"))
    return issubclass(kind, torch.optim.Optimizer) or is_tensor(value) and is_trainable(value)


def _cell(cell: CellType) -> Any:
    try:
        return restore.empty_cell, (), (cell.cell_contents,), None, None, restore.fill_cell
    except ValueError:
        return restore.empty_cell, ()


def _global_names(code: CodeType) -> list[str]:
    return list(cloudpickle.cloudpickle._extract_code_globals(code))


def last_column(code: CodeType) -> int:
    """Tells apart two lambdas on one line, where Python knows columns."""
    positions = code.co_positions() if hasattr(code, "co_positions") else ()
    return max((end or 0 for *_, end in positions), default=0)


def _global_state() -> dict[str, Any]:
    generators = sys.modules.get("numpy.random")
    return {
        "grad": torch.is_grad_enabled(),
        "anomaly": torch.is_anomaly_enabled(),
        "dtype": torch.get_default_dtype(),
        "torch": bytes(torch.get_rng_state().tolist()),
        "python": random.getstate(),
        "numpy": generators and generators.get_state(),
    }
