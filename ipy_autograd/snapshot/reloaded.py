"""Recognises a class or function that a reload has replaced by one with the same code.

`%autoreload` leaves such objects behind. They are not found under their names, so they would be
copied by value, and no edit to their file would reach them.
"""

from __future__ import annotations

import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ipy_autograd.source.code_objects import methods_of
from ipy_autograd.source.ownership import is_users_file


def successor(value: type | FunctionType) -> type | FunctionType | None:
    """Returns what the module now has under the value's name, if that is its equal."""
    module = sys.modules.get(value.__module__)
    scope = vars(module) if type(module) is ModuleType else {}
    current, path = scope.get(value.__qualname__), scope.get("__file__")
    if current is value or type(current) is not type(value) or not isinstance(path, str):
        return None
    code = _code_of(value)
    return current if code and code == _code_of(current) and is_users_file(path) else None


def _code_of(value: Any) -> dict[str, CodeType]:
    """A closure is left out: two that share their code may hold other values."""
    if type(value) is FunctionType:
        return {} if value.__closure__ else {"": value.__code__}
    return methods_of(value)
