"""Which libraries the code and the values of a snapshot use."""

from __future__ import annotations

import ast
import os
import sys
import time
from collections.abc import Iterable, Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from ipy_autograd.source.locator import read_source
from ipy_autograd.source.ownership import is_users_file
from ipy_autograd.source.text import Source

# What the copies are made with. The empty name stands for a relative import.
OWN_MODULES = {"__main__", "", "None", "cloudpickle", __name__.split(".")[0]}
EVERY_NAME = "*"
PARSED_BYTES_PER_S = 250_000
CYTHON = ("cython_function_or_method", "fused_cython_function")


def package_of(value: Any) -> str:
    """The top-level package that a module, a class, a function or an object's class is from."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        owner = value.__name__
    elif issubclass(kind, (type, FunctionType, BuiltinFunctionType)) or kind.__name__ in CYTHON:
        owner = value.__module__
    else:
        owner = kind.__module__
    return str(owner).split(".")[0]


def libraries_used(cells: Iterable[Source], copied: Iterable[str], end: float) -> frozenset[str]:
    """The packages of the `copied` values, and those whose imported names the code mentions.

    A module of the user's stands for the libraries that it uses, if it can be read by the `end`.
    """
    sources, packages, libraries = list(cells), set(copied), set()
    imports: set[tuple[str, str]] = set()
    mentioned, done = {EVERY_NAME}, set(OWN_MODULES)
    while sources or packages:
        for source in sources:
            imports.update(_imports(source))
            mentioned.update(_mentions(source))
        packages |= {package for name, package in imports if name in mentioned}
        sources = []
        for package in packages - done:
            if (files := _users_files(package)) and (read := _parsed(files, end)) is not None:
                sources += read
            else:
                libraries.add(package)
        done, packages = done | packages, set()
    return frozenset(libraries)


def _parsed(files: list[str], end: float) -> list[Source] | None:
    size = sum(os.path.getsize(file) for file in files if os.path.isfile(file))
    if time.monotonic() + size / PARSED_BYTES_PER_S > end:
        return None
    return [source for source in map(read_source, files) if source and source.nodes]


def _imports(source: Source) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, with its package."""
    for node in source.nodes:
        if not isinstance(node, (ast.Import, ast.ImportFrom)):
            continue
        for alias in node.names:
            module = alias.name if isinstance(node, ast.Import) else node.module or ""
            package = module.split(".")[0]
            # The top level of a module of the user's runs, whatever is taken from it.
            name = EVERY_NAME if _is_users(package) else alias.asname or alias.name
            yield name.split(".")[0], package


def _mentions(source: Source) -> Iterator[str]:
    """Attributes and renamed imports count, since a module hands on what it has imported."""
    for node in source.nodes:
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.ImportFrom):
            yield from (a.name for a in node.names if a.asname and _may_be_users(node))


def _may_be_users(node: ast.ImportFrom) -> bool:
    return node.level > 0 or _is_users((node.module or "").split(".")[0])


def _is_users(package: str) -> bool:
    module = sys.modules.get(package)
    if type(module) is not ModuleType:
        return False
    file = vars(module).get("__file__")  # a folder with no __init__.py has none
    return is_users_file(file) if file else bool(_users_files(package))


def _users_files(package: str) -> list[str]:
    """The loaded files of a module or package of the user's."""
    if package in sys.stdlib_module_names or package == "torch":
        return []
    modules = (m for name, m in list(sys.modules.items()) if name.split(".")[0] == package)
    files = [vars(module).get("__file__") for module in modules if type(module) is ModuleType]
    own = [file for file in files if file and is_users_file(file)]
    return own if len(own) == len([*filter(None, files)]) else []
