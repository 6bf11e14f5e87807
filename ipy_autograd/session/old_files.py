"""Finds the models that run other code than their class's file now holds."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from types import CodeType
from typing import Any

from ipy_autograd.source.code_objects import code_at, last_column, methods_of
from ipy_autograd.source.locator import read_source
from ipy_autograd.source.ownership import is_users_file

MOST_VARIABLES, MOST_LAYERS = 1000, 2000
_LOADED_AT = time.time()  # a file that was last saved before this is taken to be what runs


@dataclass(frozen=True, kw_only=True)
class OldFile:
    """The variable `name` holds a layer of the class `kind`, as `path` once defined it."""

    name: str
    kind: str
    path: str
    is_reloaded: bool


def old_files(namespace: dict[str, Any]) -> list[OldFile]:
    holders: dict[type, str] = {}
    for name, layer in islice(_layers(namespace), MOST_LAYERS):
        for kind in type(layer).__mro__:
            holders.setdefault(kind, name)
    found = []
    for kind, name in holders.items():
        scope = getattr(sys.modules.get(kind.__module__), "__dict__", {})
        path = scope.get("__file__")
        if isinstance(path, str) and _was_saved(path) and _differs(kind, path):
            is_reloaded = scope.get(kind.__name__) is not kind
            found.append(OldFile(name=name, kind=kind.__name__, path=path, is_reloaded=is_reloaded))
    return found


def _layers(namespace: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    module = getattr(sys.modules.get("torch.nn"), "Module", ())
    for name, value in list(islice(reversed(namespace.items()), MOST_VARIABLES)):
        layers = [value] if issubclass(type(value), module) and not name.startswith("_") else []
        for layer in layers:
            yield name, layer
            stored = object.__getattribute__(layer, "__dict__")
            layers += [part for part in stored.get("_modules", {}).values() if part is not None]


def _was_saved(path: str) -> bool:
    return os.path.isfile(path) and os.path.getmtime(path) > _LOADED_AT and is_users_file(path)


def _differs(kind: type, path: str) -> bool:
    source = read_source(path)
    if source is None or (tree := source.parse()) is None:
        return False
    whole = compile(tree, path, "exec", dont_inherit=True)
    running = methods_of(kind).values()
    # Patched and autoreloaded code has been compiled apart from the file.
    own = (c for c in running if c.co_filename == path and "autoreload" not in _qualified(c))
    return any(c != code_at(whole, c.co_name, c.co_firstlineno, last_column(c)) for c in own)


def _qualified(code: CodeType) -> str:
    return getattr(code, "co_qualname", "")  # Python 3.10 has none
