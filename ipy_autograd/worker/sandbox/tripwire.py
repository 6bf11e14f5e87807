"""Ends a replay before it calls into a native library that the overlay does not cover.

Libraries import such a one whenever it is installed, and seldom use it. So the import goes
through, and its modules hand out stand-ins, which trip when they are called.
"""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from itertools import islice
from types import FrameType, ModuleType
from typing import Any

from ipy_autograd.source.ownership import is_users_file
from ipy_autograd.worker.sandbox import coverage
from ipy_autograd.worker.sandbox.patching import Patch, after_imports

NATIVE_FILES = (".so", ".pyd", ".dylib", ".dll")
MOST_FOLDERS = 300  # a package of the user's may hold a data set


class UncoveredCall(BaseException):
    """Not an Exception, which the library in between might catch and go on."""


class Tripwire:
    """`tripped` names the first library that was about to be called while `armed`."""

    def __init__(self) -> None:
        self.armed = False
        self.tripped: str | None = None
        self._is_native: dict[str, bool] = {}

    def install(self) -> None:
        after_imports(lambda name: not coverage.may_be_called(name), self._patch_for)

    def check(self) -> None:
        """Raise again, in case replayed code has caught it or a thread has met it."""
        if self.tripped:
            raise UncoveredCall(self.tripped)

    def _patch_for(self, spec: ModuleSpec) -> Patch | None:
        if spec.origin is None:
            return None  # the parts of a namespace package are judged one by one
        parent = spec.name.rpartition(".")[0]
        is_native = self._is_native.get(parent)
        self._is_native[spec.name] = _has_native_code(spec) if is_native is None else is_native
        return self._watch if self._is_native[spec.name] else None

    def _watch(self, module: ModuleType) -> None:
        if not isinstance(module, ModuleType):
            return
        home, kind = module.__name__, type(module)

        def read(module: ModuleType, name: str) -> Any:
            try:
                value = kind.__getattribute__(module, name)
            except AttributeError:
                if not hasattr(kind, "__getattr__"):
                    raise
                value = kind.__getattr__(module, name)
            if self.armed and callable(value) and not name.startswith("__"):
                return self._guarded(value, home, name, sys._getframe(1))
            return value

        module.__class__ = type(kind.__name__, (kind,), {"__getattribute__": read})

    def _guarded(self, value: Any, module: str, name: str, frame: FrameType) -> Any:
        caller, library = str(frame.f_globals.get("__name__")), module.partition(".")[0]
        if coverage.only_reads(module, name, caller) or type(value) is _StandIn:
            return value
        if isinstance(value, type) and issubclass(value, BaseException):
            return value
        # A module that is loading needs the real classes. It may keep a function for later.
        is_own = caller.partition(".")[0] == library
        if _is_importing(frame) and (is_own or not inspect.isroutine(value)):
            return value

        def before_call() -> None:
            if self.armed and not _is_importing(sys._getframe(1)):
                self.tripped = self.tripped or library
                self.check()

        return _StandIn(value, before_call)


class _StandIn:
    """Does what a function or a class does, also in `isinstance`, after a word before each call."""

    def __init__(self, value: Any, before_call: Callable[[], None]) -> None:
        self.__wrapped__, self.__before_call = value, before_call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self.__before_call()
        return self.__wrapped__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        return _StandIn(value, self.__before_call) if callable(value) else value

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self.__wrapped__)

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, self.__wrapped__)

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[Any, ...]:
        self.__before_call()
        return (self.__wrapped__,)


def _has_native_code(spec: ModuleSpec) -> bool:
    if str(spec.origin).endswith(NATIVE_FILES):
        return True
    return any(
        name.endswith(NATIVE_FILES)
        for folder in spec.submodule_search_locations or ()
        for _, _, names in islice(os.walk(folder), MOST_FOLDERS)
        for name in names
    )


def _is_importing(frame: FrameType | None) -> bool:
    """Whether a library is being loaded. The top level of a user's module is replayed code."""
    while frame is not None:
        code = frame.f_code
        if code.co_name == "_find_and_load":
            return True
        if code.co_name == "<module>" and is_users_file(code.co_filename):
            return False
        frame = frame.f_back
    return False
