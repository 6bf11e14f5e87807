"""The kernel's half of copying. Sizes are judged before any tensor's numbers are touched."""

from __future__ import annotations

import io
import sys
import threading
import warnings
import weakref
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import CellType, CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any

import cloudpickle
import torch
from torch import Tensor, nn

from ipy_autograd.model.message import Message, message
from ipy_autograd.model.settings import Limits
from ipy_autograd.snapshot import restore
from ipy_autograd.snapshot.budget import Budget, TooLarge, TooSlow, why_refused
from ipy_autograd.snapshot.job import Copies
from ipy_autograd.snapshot.libraries import package_of
from ipy_autograd.snapshot.state import ProcessState
from ipy_autograd.snapshot.storages import LargeValues, Storages
from ipy_autograd.source.locator import Locator
from ipy_autograd.source.ownership import is_users_file
from ipy_autograd.torch_compat.function_apply import function_of
from ipy_autograd.torch_compat.private import hooks_of, unobserved
from ipy_autograd.torch_compat.tensors import gradient_of, is_tensor, is_trainable, safe_getattr
from ipy_autograd.torch_compat.uncompiled import as_it_is, source_of_compiled

FUNCTION_STATE = ("__defaults__", "__kwdefaults__", "__dict__", "__name__", "__qualname__")
SET_FUNCTION_STATE = None, None, restore.set_function_state
LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
SHARE_OF_TIME, LEAST_TIME_S = 0.3, 2.0
FEW_BYTES = 8 << 20
# Reducing one of these twice would copy all its numbers twice.
KNOWN_TO_PICKLE = ("numpy", "pandas", "builtins", "collections", "types", "weakref", "abc")


def make_copies(
    namespace: dict[str, Any],
    wanted: Iterable[str],
    path: str,
    locator: Locator,
    limits: Limits,
    defers: bool = False,
) -> Copies:
    """Copy the wanted names, and the globals of the notebook's functions that they lead to.

    With `defers`, large tensors go as shapes, and with their numbers only if those are few.
    """
    refused: dict[str, Message] = {}
    oversized: set[str] = set()
    seconds = max(SHARE_OF_TIME * limits.time_limit, LEAST_TIME_S)
    with unobserved(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        while True:
            with open(path, "wb") as file:
                budget = Budget(file, limits.copy_limit_mb << 20, seconds)
                copier = _Copier(budget, namespace, locator, Storages(budget.reserve, defers))
                failure = copier.dump_all(wanted, refused)
            if failure is None:
                large = copier.storages.write(path, ProcessState.read())
                return _with_large(copier.summary(path, refused, oversized), large, limits)
            name, error = failure  # a failed dump spoils the pickle, so start again without it
            refused[name] = why_refused(name, error, limits)
            if issubclass(error, (TooLarge, TooSlow)):
                oversized.add(name)


def _with_large(copies: Copies, large: LargeValues, limits: Limits) -> Copies:
    if large.size > min(FEW_BYTES, limits.copy_limit_mb << 20):
        return replace(copies, is_large=True, deferred_bytes=large.size, send_values=large)
    large()
    return replace(copies, is_large=large.has_meta)


class _Copier(cloudpickle.Pickler):
    def __init__(
        self, budget: Budget, namespace: dict[str, Any], locator: Locator, storages: Storages
    ) -> None:
        super().__init__(budget, protocol=5)
        self._budget, self._namespace, self._locator = budget, namespace, locator
        self.storages = storages
        self._queue: list[str] = []
        self._done: dict[str, None] = {}
        self._current = ""
        self._graphs: set[str] = set()
        self._uncopied: dict[str, Message] = {}
        self._modules: set[str] = set()
        self._moved = False

    def dump_all(
        self, wanted: Iterable[str], refused: dict[str, Message]
    ) -> tuple[str, type[Exception]] | None:
        self._queue = list(wanted)
        for name in self._queue:
            if name not in self._namespace or name in self._done or name == "get_ipython":
                continue
            self._current, self._done[name] = name, None
            self._budget.start_value()
            try:
                self.dump(
                    restore.Uncopied(refused[name]) if name in refused else self._namespace[name]
                )
            except Exception as error:  # pickling runs the user's __getstate__ and __reduce__
                if name in refused:  # not the value's doing: the disk is full, say
                    raise
                return name, type(error)
        return None

    def summary(self, path: str, refused: dict[str, Message], oversized: set[str]) -> Copies:
        stateful = frozenset(name for name, v in list(self._namespace.items()) if _is_stateful(v))
        uncopied, modules = self._uncopied | refused, frozenset(self._modules)
        names, graphs = tuple(self._done), frozenset(self._graphs)
        return Copies(
            path, names, graphs, uncopied, stateful, modules, self._moved, frozenset(oversized)
        )

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if is_tensor(value):
            return self._tensor(value)
        if (source := source_of_compiled(value)) is not None:
            return as_it_is, (source,)
        if kind is FunctionType and value.__globals__ is self._namespace:
            return self._function(value)
        if (custom := function_of(value)) is not None:
            return getattr, (custom, "apply")  # the worker's own, which it can see into
        if kind is CellType:
            return _cell(value)
        package = package_of(value)
        self._modules.add(package)
        if stand_in := self._stand_in(value, kind):
            return stand_in
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and kind is FunctionType and (home := _library_of(value)):
            arguments = value.__code__, home, value.__closure__
            return restore.library_function, arguments, _state_of(value), *SET_FUNCTION_STATE
        if reduced is not NotImplemented or issubclass(kind, (type, ModuleType, FunctionType)):
            return reduced
        self._budget.check(_bytes_in(value))
        is_plain = package in KNOWN_TO_PICKLE and kind is not GeneratorType
        if is_plain or kind in self.dispatch_table:
            return NotImplemented
        try:
            return value.__reduce_ex__(5)
        except Exception:  # whatever an object raises to say that it cannot be pickled
            return self._leave_out(message("a `{kind}`", kind=kind.__name__))

    def _stand_in(self, value: Any, kind: type) -> Any:
        """How to make, in the worker, a thing that belongs to this process."""
        if kind in LOCKS:
            return LOCKS[kind], ()
        if kind.__module__ == "sqlite3" and kind.__name__ == "Connection":
            return restore.database, _database_state(value)
        if issubclass(kind, torch.optim.Optimizer):
            # Its own pickle keeps three attributes, and LBFGS and SAM cannot step without more.
            state = {key: item for key, item in vars(value).items() if key != "step"}
            return object.__new__, (kind,), state
        if kind is weakref.ref and (referent := value()) is not None:
            return kind, (referent,)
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
            return self._leave_out(message("a part of the shell"))
        if str(kind.__module__).startswith("tqdm."):
            return self._leave_out(message("a progress bar"))
        return None

    def _leave_out(self, what: Message) -> Any:
        name = self._current
        reason = message("`{name}` holds {what}, which cannot be copied.", name=name, what=what)
        return restore.Uncopied, (self._uncopied.setdefault(name, reason),)

    def _open_file(self, file: Any) -> Any:
        try:
            if type(file).__module__ == "_io" and isinstance(file.name, str):
                # Asking a text file for its position would flush what the user has written.
                position = 0 if file.writable() else file.tell()
                encoding = getattr(file, "encoding", None)
                return restore.open_file, (file.name, file.mode, encoding, position)
        except (OSError, ValueError, AttributeError):
            pass
        return self._leave_out(message("an open file"))

    def _function(self, function: FunctionType) -> Any:
        code, place = function.__code__, None
        self._queue += _global_names(code)
        origin = self._locator.origin(code)
        if origin and isinstance(origin[0].key, int) and code.co_firstlineno <= len(origin[1]):
            line = origin[1][code.co_firstlineno - 1]
            place = origin[0].key, code.co_name, line, last_column(code)
        arguments = code, place, function.__closure__
        return restore.function, arguments, _state_of(function), *SET_FUNCTION_STATE

    def _tensor(self, tensor: Tensor) -> Any:
        inference, trainable = bool(safe_getattr(tensor, "is_inference")), is_trainable(tensor)
        if inference or (safe_getattr(tensor, "requires_grad") and not trainable):
            self._graphs.add(self._current)
        if nn.parameter.is_lazy(tensor) or safe_getattr(tensor, "is_nested") or _is_special(tensor):
            return NotImplemented
        self._moved |= safe_getattr(tensor, "device").type not in ("cpu", "meta")
        arguments = type(tensor), self.storages.recipe(tensor), trainable, inference
        hooks = hooks_of(tensor) if trainable else []
        state = gradient_of(tensor) if trainable else None, hooks, vars(tensor)
        return restore.tensor, arguments, state, None, None, restore.set_tensor_state


def _state_of(function: FunctionType) -> dict[str, Any]:
    return {name: getattr(function, name) for name in FUNCTION_STATE}


def _library_of(function: FunctionType) -> str | None:
    """The library module whose globals a function has. They are the worker's own to import."""
    name, file = (function.__globals__.get(key) for key in ("__name__", "__file__"))
    module = sys.modules.get(name) if name and file and not is_users_file(file) else None
    return name if type(module) is ModuleType and vars(module) is function.__globals__ else None


def _bytes_in(value: Any) -> int:
    """The size of an array or storage, whose pickling would begin by copying it in memory."""
    numpy = sys.modules.get("numpy")
    if numpy and issubclass(type(value), numpy.ndarray):
        return numpy.ndarray.nbytes.__get__(value)
    return value.nbytes() if type(value) in (torch.TypedStorage, torch.UntypedStorage) else 0


def _is_special(tensor: Tensor) -> bool:
    """Quantised tensors and wrapper subclasses know best how they are stored."""
    return tensor.is_quantized or type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def _database_state(connection: Any) -> tuple[str, str, Any, Any]:
    """A file is opened again in the overlay. Only what no file holds is copied."""
    path = connection.execute("pragma database_list").fetchone()[2]
    in_file = path and not connection.in_transaction
    script = "" if in_file else "\n".join(connection.iterdump())
    return (
        path if in_file else ":memory:",
        script,
        connection.isolation_level,
        connection.row_factory,
    )


def _is_stateful(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, nn.Module):
        return bool(vars(value).get("_parameters") or vars(value).get("_modules"))
    return issubclass(kind, torch.optim.Optimizer) or (is_tensor(value) and is_trainable(value))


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
