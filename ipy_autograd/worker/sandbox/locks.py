"""Keeps replayed code from locking the user's files, and from waiting for the user's locks."""

from __future__ import annotations

import functools
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

from ipy_autograd.worker.sandbox.files import Files
from ipy_autograd.worker.sandbox.overlay import real
from ipy_autograd.worker.sandbox.patching import replace_everywhere

_LOCKING_COMMANDS = ("F_SETLK", "F_SETLKW", "F_OFD_SETLK", "F_OFD_SETLKW", "F_SETLEASE")


def patches(files: Files) -> dict[str, Callable[[ModuleType], None]]:
    """For each module, what to do once it is imported."""
    return {
        "fcntl": functools.partial(_patch_fcntl, files),
        "msvcrt": functools.partial(_patch_msvcrt, files),
    }


def release_all() -> None:
    """Give up the locks that native code took, on files that a trial has left open."""
    if sys.platform == "win32":
        return
    import fcntl

    with suppress(OSError):
        for descriptor in map(int, real.listdir("/dev/fd")):
            for unlock in (fcntl.flock, fcntl.lockf):
                with suppress(OSError):
                    if stat.S_ISREG(os.fstat(descriptor).st_mode):
                        getattr(unlock, "__wrapped__", unlock)(descriptor, fcntl.LOCK_UN)


def _patch_fcntl(files: Files, module: Any) -> None:
    commands = {getattr(module, name) for name in _LOCKING_COMMANDS if hasattr(module, name)}
    original = module.fcntl

    def control(file: Any, command: int, argument: Any = 0) -> Any:
        if command in commands and not _is_private(files, file):
            return 0 if isinstance(argument, int) else bytes(argument)
        return original(file, command, argument)

    lockers = {lock: _for_private_files(files, lock) for lock in (module.flock, module.lockf)}
    replace_everywhere({**lockers, original: control})


def _patch_msvcrt(files: Files, module: Any) -> None:
    replace_everywhere({module.locking: _for_private_files(files, module.locking)})


def _for_private_files(files: Files, lock: Callable[..., None]) -> Callable[..., None]:
    def call(file: Any, *args: Any) -> None:
        if _is_private(files, file):
            lock(file, *args)

    return call


def _is_private(files: Files, file: Any) -> bool:
    return files.is_private(file if isinstance(file, int) else file.fileno())
