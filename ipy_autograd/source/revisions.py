"""Which runs were of a cell that has since been run again, perhaps with another text."""

from __future__ import annotations

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile

from ipy_autograd.source.record import Cell, Record
from ipy_autograd.source.text import Source
from ipy_autograd.source.uses import uses_of

DEFINED = re.compile(r"^(?:class|def) +(\w+)", re.MULTILINE)
LEAST_SHARE_KEPT = 0.5


@dataclass(frozen=True, kw_only=True)
class Revision:
    """The latest run of a cell. Unless it `replaces` the old text, the notebook may hold both."""

    count: int
    source: Source
    replaces: bool


class Revisions:
    """A run revises one with the same cell id, or else one whose definitions it repeats.

    Where nobody is typing, as under nbclient, the latter are two cells of one notebook.
    """

    def __init__(self, record: Record) -> None:
        self.cells, self._is_typing = dict(record.cells), record.is_typing()
        self._known: dict[int, Revision | None] = {}

    def of(self, count: int | None) -> Revision | None:
        if count is None or count not in self.cells:
            return None
        if count not in self._known:
            self._known[count] = self._find(self.cells[count])
        return self._known[count]

    def replacing(self, count: int | None) -> Revision | None:
        revision = self.of(count)
        return revision if revision and revision.replaces else None

    def _find(self, old: Cell) -> Revision | None:
        later = list(takewhile(lambda cell: cell.count > old.count, reversed(self.cells.values())))
        same = next((cell for cell in later if old.cell_id and cell.cell_id == old.cell_id), None)
        if same and not _is_other_code(same.source, old.source):
            return Revision(count=same.count, source=same.source, replaces=True)
        defined = set(DEFINED.findall(old.source.typed))
        for cell in later if defined else ():
            if _repeats(cell.source, old.source, defined):
                return Revision(count=cell.count, source=cell.source, replaces=self._is_typing)
        return None


def _made_by(source: Source) -> set[str]:
    (uses,) = uses_of([source]).values()
    return uses.binds - uses.imports


def _is_other_code(new: Source, old: Source) -> bool:
    """A scratch cell is used for one thing after another. One that does not parse is mid-edit."""
    made = _made_by(old)
    return bool(made) and new.parse() is not None and made.isdisjoint(_made_by(new))


def _repeats(new: Source, old: Source, defined: set[str]) -> bool:
    if not defined.issubset(DEFINED.findall(new.typed)) or not _made_by(old) <= _made_by(new):
        return False
    lines = [line for line in old.reading.lines if line.strip()]
    blocks = SequenceMatcher(None, lines, new.reading.lines, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) >= LEAST_SHARE_KEPT * len(lines)
