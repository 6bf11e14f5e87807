"""Puts replacements in the place of functions, in modules loaded now or later."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Patch = Callable[[ModuleType], None]

# Classes of the standard library that keep their own references to os functions (3.10, 3.13).
_HOLDERS = (("pathlib", "_NormalAccessor"), ("glob", "_StringGlobber"))
_CAPABILITIES = (
    os.supports_dir_fd,
    os.supports_fd,
    os.supports_follow_symlinks,
    os.supports_effective_ids,
)


class Builtin:
    """Stands in for a built-in function, which does not bind when it is kept on a class."""

    def __init__(self, original: Callable[..., Any], replacement: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._name = original.__name__
        self._replacement = replacement

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._replacement(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._name


def replace_everywhere(replacements: Mapping[Any, Callable[..., Any]]) -> None:
    """Rebind each built-in function, also in modules that took it with `from os import ...`."""
    by_id = {id(old): Builtin(old, new) for old, new in replacements.items()}
    holders: list[Any] = [m for m in list(sys.modules.values()) if isinstance(m, ModuleType)]
    holders += [getattr(sys.modules.get(module), name, None) for module, name in _HOLDERS]
    for holder in filter(None, holders):
        for name, value in list(vars(holder).items()):
            function = value.__func__ if type(value) is staticmethod else value
            if id(function) in by_id:
                setattr(holder, name, by_id[id(function)])
    for capable in _CAPABILITIES:
        capable.update([by_id[id(old)] for old in capable if id(old) in by_id])


def when_imported(patches: Mapping[str, Patch]) -> None:
    """Run each patch on its module: now if it is loaded, or else as its import ends."""
    for name, patch in patches.items():
        if name in sys.modules:
            patch(sys.modules[name])
    after_imports(patches.__contains__, lambda spec: patches[spec.name])


def after_imports(
    may_want: Callable[[str], bool], patch_for: Callable[[ModuleSpec], Patch | None]
) -> None:
    """Patch later modules as their imports end. Only a name that may be wanted is looked up."""
    sys.meta_path.insert(0, _Finder(may_want, patch_for))


class _Finder:
    def __init__(
        self, may_want: Callable[[str], bool], patch_for: Callable[[ModuleSpec], Patch | None]
    ) -> None:
        self._may_want, self._patch_for = may_want, patch_for

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not self._may_want(name):
            return None
        # The finders before this one have been asked, and one of them may be asking now.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if spec.loader is not None and (patch := self._patch_for(spec)):
                    loader: Any = _Loader(spec.loader, patch)
                    spec.loader = loader
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any, patch: Patch) -> None:
        self._loader = loader
        self._patch = patch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._patch(module)
