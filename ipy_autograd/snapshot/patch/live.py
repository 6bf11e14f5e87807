"""What a patch needs from the process whose objects it changes."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any, Protocol

from ipy_autograd.model.message import Message
from ipy_autograd.source.text import Source

# One change, which has been checked and cannot fail.
Step = Callable[[], object]


class CannotPatch(Exception):
    """Raised before anything has been changed."""

    def __init__(self, reason: Message) -> None:
        super().__init__(reason)
        self.reason = reason


class Live(Protocol):
    @property
    def namespace(self) -> dict[str, Any]: ...

    @property
    def has_everything(self) -> bool:
        """False for copies, which lack the functions that the replayed cells do not use."""

    def compiled(self, source: Source) -> CodeType:
        """Returns the code of a whole cell or file, with its lines where they were typed."""

    def line_in(self, source: Source, code: CodeType) -> int | None:
        """Returns the typed line at which the code begins, or None if it is from elsewhere."""


def modules_from(path: str) -> list[dict[str, Any]]:
    """Returns the globals of each module that was imported from a file."""
    modules = (vars(each) for each in list(sys.modules.values()) if type(each) is ModuleType)
    return [scope for scope in modules if scope.get("__file__") == path]
