"""The kernel's half of copying. Sizes are judged before any tensor's numbers are touched."""

from __future__ import annotations

import copyreg
import io
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import torch
from torch import Tensor, nn

from ipy_autograd.model.message import Message, message
from ipy_autograd.snapshot import database, images, raw, reloaded, restore, sizes
from ipy_autograd.snapshot.budget import Budget
from ipy_autograd.snapshot.libraries import package_of
from ipy_autograd.snapshot.storages import Recipe, Storages
from ipy_autograd.snapshot.uncopied import Uncopied
from ipy_autograd.source.code_objects import last_column
from ipy_autograd.source.locator import Locator
from ipy_autograd.source.ownership import is_users_file
from ipy_autograd.torch_compat.function_apply import function_of
from ipy_autograd.torch_compat.placement import ACCELERATORS, device_in_kernel
from ipy_autograd.torch_compat.private import hooks_of
from ipy_autograd.torch_compat.tensors import (
    gradient_of,
    is_tensor,
    is_trainable,
    is_wrapper,
    safe_getattr,
)
from ipy_autograd.torch_compat.uncompiled import as_it_is, source_of_compiled

FUNCTION_STATE = ("__defaults__", "__kwdefaults__", "__dict__", "__name__", "__qualname__")
SET_FUNCTION_STATE = None, None, restore.set_function_state
LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
NEW_OBJECT = vars(copyreg)["__newobj__"]


@dataclass
class Found:
    """What copying one name came across.

    `reason` tells of a part that was left out. If it `must_be_remade`, no replay can do without.
    """

    globals: list[str] = field(default_factory=list)
    modules: set[str] = field(default_factory=set)
    notes: list[Message] = field(default_factory=list)
    has_graph: bool = False
    reason: Message | None = None
    must_be_remade: bool = False


class _EndOfState:
    """Is pickled after an object's raw state, as whether a part of that was left out."""

    def __init__(self, losses_before: int) -> None:
        self.losses_before = losses_before


class Copier(cloudpickle.Pickler):
    """Pickles one name after another, with their shared parts once. A failure spoils it."""

    def __init__(
        self, budget: Budget, namespace: dict[str, Any], locator: Locator, defers: bool
    ) -> None:
        super().__init__(budget, protocol=5)
        self.budget, self._namespace, self._locator = budget, namespace, locator
        self.storages = Storages(budget.reserve, defers)
        self.name, self.found = "", Found()
        self.indivisible: dict[int, Any] = {}  # containers that a constructor reads as it loads
        self._plain: set[type] = set()
        self._losses = 0
        self._raw_depth = 0
        self.moved = False

    def copy(self, name: str) -> Found:
        self.name, self.found = name, Found()
        self.dump(self._namespace[name])
        return self.found

    def note_loss(self, reason: Message, is_needed: bool) -> None:
        """Inside an object with pickling code of its own, that code may do without the part."""
        self._losses += 1
        self.found.reason = self.found.reason or reason
        self.found.must_be_remade |= is_needed and not self._raw_depth

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind in self._plain:
            return NotImplemented
        if kind is Recipe:
            return value.reduced
        if kind is _EndOfState:
            self._raw_depth -= 1
            return bool, (self._losses > value.losses_before,)
        if is_tensor(value):
            return self._tensor(value)
        if (source := source_of_compiled(value)) is not None:
            return as_it_is, (source,)
        if kind is FunctionType and value.__globals__ is self._namespace:
            return self._function(value)
        is_code = kind is FunctionType or issubclass(kind, type)
        if is_code and (current := reloaded.successor(value)):
            return as_it_is, (current,)
        if (custom := function_of(value)) is not None:
            return getattr, (custom, "apply")  # the worker's own, which it can see into
        if kind is CodeType and self._is_from_file(value):
            return restore.code_in_file, (value.replace(co_filename=""), value.co_filename)
        if kind is CellType:
            return _cell(value)
        self.found.modules.add(package_of(value))
        if stand_in := self._stand_in(value, kind):
            return stand_in
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and kind is FunctionType and (home := _library_of(value)):
            arguments = value.__code__, home, value.__closure__
            return restore.library_function, arguments, _state_of(value), *SET_FUNCTION_STATE
        if reduced is not NotImplemented or issubclass(kind, (type, ModuleType, FunctionType)):
            return reduced
        sizes.check(value, self.budget)
        return self._instance(value, kind)

    def _instance(self, value: Any, kind: type) -> Any:
        way = raw.way_to_copy(kind)
        if way is raw.Way.PLAIN and kind not in (type(sys.stdout), type(sys.stderr)):
            self._plain.add(kind)
            return NotImplemented
        if way is raw.Way.NONE:
            return self._leave_out(message("a `{kind}`", kind=kind.__name__))
        if way is raw.Way.RAW:
            return self._raw(value)
        try:
            reduce = self.dispatch_table.get(kind)
            reduced = reduce(value) if reduce else value.__reduce_ex__(5)
        except Exception:  # whatever an object raises to say that it cannot be pickled
            return self._leave_out(message("a `{kind}`", kind=kind.__name__))
        if type(reduced) is tuple and reduced[0] is not NEW_OBJECT:
            self._keep_whole(*reduced[1:3])
        return reduced

    def _raw(self, value: Any) -> Any:
        if by_name := raw.by_name(value):
            return by_name
        arguments, state = raw.take(value)
        self._keep_whole(arguments, state)
        self._raw_depth += 1
        return raw.make, arguments, (state, _EndOfState(self._losses)), None, None, raw.fill

    def _keep_whole(self, *groups: Any) -> None:
        for group in groups:
            parts = group if type(group) is tuple else ()
            self.indivisible.update((id(part), part) for part in (group, *parts))

    def _stand_in(self, value: Any, kind: type) -> Any:
        """How to make, in the worker, a thing that belongs to this process."""
        if kind in LOCKS:
            return LOCKS[kind], ()
        if database.is_connection(kind):
            return self._database(value)
        if images.is_image(kind) and images.is_unread(value):
            return images.way_to_open(value) or self._leave_out(message("an open file"))
        if issubclass(kind, torch.optim.Optimizer):
            # Its own pickle keeps three attributes, and LBFGS and SAM cannot step without more.
            state = {key: item for key, item in vars(value).items() if key != "step"}
            return object.__new__, (kind,), state
        if kind is weakref.ref and (referent := value()) is not None:
            return kind, (referent,)
        if kind is ThreadPoolExecutor:
            return kind, (1,)
        if kind is torch.device and value.type not in ("meta", *ACCELERATORS):
            self.moved |= value.type != "cpu"
            return kind, ("cpu",)
        if kind is torch.Generator and value.device.type != "cpu":
            return restore.generator, (value.initial_seed(),)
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
        template = "`{name}` holds {what}, which cannot be copied."
        reason = message(template, name=self.name, what=what)
        self.note_loss(reason, is_needed=True)
        return Uncopied, (reason,)

    def _database(self, connection: Any) -> Any:
        if (copy := database.take(connection, self.budget)) is None:
            return self._leave_out(message("a database connection"))
        if copy.lacks_changes:
            template = "The replay did not see the uncommitted changes to the database in `{name}`."
            self.found.notes.append(note := message(template, name=self.name))
            self.note_loss(note, is_needed=False)
        return database.connect, (copy,)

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

    def _is_from_file(self, code: CodeType) -> bool:
        """Whether it is from a script of the user's, as after %run."""
        origin = self._locator.origin(code)
        return origin is not None and isinstance(origin[0].key, str)

    def _function(self, function: FunctionType) -> Any:
        code, place = function.__code__, None
        self.found.globals += _global_names(code)
        origin = self._locator.origin(code)
        if origin and isinstance(origin[0].key, int) and code.co_firstlineno <= len(origin[1]):
            line = origin[1][code.co_firstlineno - 1]
            place = origin[0].key, code.co_name, line, last_column(code)
        arguments = code, place, function.__closure__
        return restore.function, arguments, _state_of(function), *SET_FUNCTION_STATE

    def _tensor(self, tensor: Tensor) -> Any:
        inference, trainable = bool(safe_getattr(tensor, "is_inference")), is_trainable(tensor)
        has_graph = bool(safe_getattr(tensor, "requires_grad")) and not trainable
        self.found.has_graph |= inference or has_graph
        if nn.parameter.is_lazy(tensor) or safe_getattr(tensor, "is_nested") or _is_special(tensor):
            if raw.has_foreign_hooks(type(tensor)):
                return self._leave_out(message("a `{kind}`", kind=type(tensor).__name__))
            return NotImplemented
        device = device_in_kernel(tensor)
        self.moved |= device.type not in ("cpu", "meta")
        flags = trainable, inference, has_graph
        arguments = type(tensor), self.storages.recipe(tensor), *flags, device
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


def _is_special(tensor: Tensor) -> bool:
    """Quantised tensors and wrapper subclasses know best how they are stored."""
    return tensor.is_quantized or is_wrapper(tensor)


def _cell(cell: CellType) -> Any:
    try:
        return restore.empty_cell, (), (cell.cell_contents,), None, None, restore.fill_cell
    except ValueError:
        return restore.empty_cell, ()


def _global_names(code: CodeType) -> list[str]:
    return list(cloudpickle.cloudpickle._extract_code_globals(code))
