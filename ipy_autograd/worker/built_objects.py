"""What an edit changes in the objects that earlier cells build, found by building them twice."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace
from typing import Any

from ipy_autograd.model.report import Setting
from ipy_autograd.snapshot.patch.objects import FLAG, is_same
from ipy_autograd.snapshot.training import is_weight, variable_of
from ipy_autograd.source.program import Program
from ipy_autograd.source.text import Source
from ipy_autograd.torch_compat.tensors import is_tensor, safe_getattr
from ipy_autograd.trace.names import ATOMS, named_objects
from ipy_autograd.worker.replay.trial import Run, Trial


@dataclass(frozen=True, kw_only=True)
class Built:
    """`rebuilt` is the path of a part that the edit adds, or builds as another kind of thing."""

    settings: tuple[Setting, ...] = ()
    rebuilt: str | None = None


@dataclass(frozen=True)
class _Kind:
    """Stands for a value that is no number, flag or text."""

    name: str
    layout: object = None


def built_otherwise(run: Run, tested: Trial, original: Program, holders: frozenset[str]) -> Built:
    """Compares the two builds. Only what lies in the `holders` of weights counts as a part."""
    building = replace(tested.plain(), cells=tested.cells[:-1], steps=tested.earlier_steps)
    if not building.cells:
        return Built()
    old, new = (_contents(run, replace(building, program=p)) for p in (original, tested.program))
    written = _constants_in_edits(tested.program, original)
    settings, rebuilt = [], []
    for path, value in new.items():
        before = old.get(path)
        if is_same(value, before):
            continue
        if type(value) is _Kind or type(before) is _Kind:
            rebuilt.append(path)
        # Other numbers differ for reasons of their own, such as a clock or a logged loss.
        elif path in old and (type(value) is bool or {repr(before), repr(value)} & written):
            settings.append(Setting(path=path, before=before, after=value))
    parts = (path for path in rebuilt if variable_of(path) in holders)
    return Built(settings=tuple(settings), rebuilt=next(parts, None))


def _contents(run: Run, trial: Trial) -> dict[str, Any]:
    contents: dict[str, Any] = {}
    for path, value in named_objects(run(trial).scene.namespace):
        if type(value) in ATOMS:
            contents[path] = value
        elif is_tensor(value):
            layout = tuple(safe_getattr(value, fact) for fact in ("shape", "dtype"))
            contents[path] = _Kind(type(value).__name__, layout)
            if is_weight(value) and "param_groups" not in path:
                contents[path + FLAG] = safe_getattr(value, "requires_grad")
        else:
            contents[path] = _Kind(type(value).__name__)
    return contents


def _constants_in_edits(edited: Program, original: Program) -> set[str]:
    """Those on the lines that came or went."""
    found: set[str] = set()
    for key, new in edited.sources.items():
        old = original.sources.get(key, new)
        if old.typed != new.typed:
            found |= _constants(old, new) | _constants(new, old)
    return found


def _constants(source: Source, other: Source) -> set[str]:
    lines, shared = source.reading.lines, set(other.reading.lines)
    constants = (node for node in source.nodes if isinstance(node, ast.Constant))
    return {repr(node.value) for node in constants if lines[node.lineno - 1] not in shared}
