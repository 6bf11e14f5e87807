"""Carries out a patch in the user's process, and keeps the record true afterwards."""

from __future__ import annotations

import ast
import itertools
import linecache
from types import CodeType
from typing import Any

from ipy_autograd.boundary import interrupts_held
from ipy_autograd.model.message import message
from ipy_autograd.model.report import Patch, SourceEdit
from ipy_autograd.session.old_objects import old_objects
from ipy_autograd.snapshot.patch.carry_out import carry_out
from ipy_autograd.snapshot.patch.definitions import Rewrite
from ipy_autograd.snapshot.patch.live import CannotPatch
from ipy_autograd.snapshot.patch.summary import described
from ipy_autograd.source.locator import read_source
from ipy_autograd.source.merge import merged
from ipy_autograd.source.record import Record
from ipy_autograd.source.revisions import DEFINED, Revisions
from ipy_autograd.source.text import Source
from ipy_autograd.torch_compat.private import unobserved

NO_OLD_OBJECT = (
    "In[{cell}] has defined `{name}` again, and no variable holds an object of the older one. "
    "Run the failing cell for a new card."
)
_serial = itertools.count(1)


def patch_kernel(patch: Patch, record: Record, namespace: dict[str, Any]) -> Patch:
    """Returns what changed. Raises CannotPatch, with nothing changed, if a part cannot be done."""
    kernel, old = _Kernel(record, namespace), {o.kind for o in old_objects(record, namespace)}
    for name, (cell, is_class) in defined_again(patch, record).items():
        if is_class and name not in old:
            raise CannotPatch(message(NO_OLD_OBJECT, cell=cell, name=name))
    with interrupts_held(), unobserved():
        done = carry_out(patch, kernel)
        for rewrite in map(Rewrite, done.edits):
            kernel.register(rewrite)
    return described(done)


def defined_again(patch: Patch, record: Record) -> dict[str, tuple[int, bool]]:
    """Maps each name that the patch edits, and that a later run has defined in another text, to
    that run and to whether it is a class."""
    found = {}
    for rewrite in map(Rewrite, patch.edits):
        count = rewrite.before.key
        later = [
            cell for cell in record.cells.values() if type(count) is int and cell.count > count
        ]
        for definition in rewrite.edited:
            name = definition.path.partition(".")[0]
            cell = next(
                (c for c in reversed(later) if name in DEFINED.findall(c.source.typed)), None
            )
            if cell and cell.source.typed != rewrite.before.typed:
                found[name] = cell.count, bool(definition.around)
    return found


def is_made(edit: SourceEdit, record: Record) -> bool:
    """Whether the file, or the latest run of the cell, is known to have the edit."""
    revision = Revisions(record).replacing(edit.cell)
    now = read_source(edit.file) if edit.file else revision.source if revision else None
    return now is not None and merged(edit.before, edit.source, now.typed) == now.typed


class _Kernel:
    has_everything = True

    def __init__(self, record: Record, namespace: dict[str, Any]) -> None:
        self.namespace, self._record = namespace, record
        self._serial = next(_serial)

    def compiled(self, source: Source) -> CodeType:
        if (tree := source.parse()) is None:
            raise CannotPatch(message("{place} is not Python.", place=_place(source)))
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        return compile(tree, self._filename(source), "exec", flags, dont_inherit=True)

    def line_in(self, source: Source, code: CodeType) -> int | None:
        if code.co_filename == source.key:  # the file may have got the edit by now
            return code.co_firstlineno
        origin = self._record.origin(code)
        if origin is None or origin[0].typed != source.typed:
            return None
        lines = origin[1]
        return lines[code.co_firstlineno - 1] if code.co_firstlineno <= len(lines) else None

    def register(self, rewrite: Rewrite) -> None:
        """Tracebacks and later cards must show the text that now runs."""
        name, text = self._filename(rewrite.after), rewrite.after.python
        linecache.cache[name] = len(text), None, [f"{line}\n" for line in text.split("\n")], name
        self._record.add_patch(name, rewrite.before, rewrite.after)

    def _filename(self, source: Source) -> str:
        return f"<{_place(source)}, patch {self._serial}>"


def _place(source: Source) -> str:
    return source.key if isinstance(source.key, str) else f"In[{source.key}]"
