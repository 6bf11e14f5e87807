"""An edit as small changes, each of which can be found again in a cell that was edited since."""

from __future__ import annotations

from difflib import SequenceMatcher
from typing import NamedTuple

Lines = list[str | None]  # None stands for the start or the end of the cell


class Hunk(NamedTuple):
    """`old` occurs once in the old text and never in the new, and `new` the other way round.

    So a cell that has `old` lacks the change, and one that has `new` has it already. The change
    puts `added` in place of the `removed` lines that begin at `old[offset]`.
    """

    old: Lines
    new: Lines
    offset: int
    removed: int
    added: Lines


def hunks(before: str, after: str) -> list[Hunk]:
    """Returns the changes from top to bottom. Both texts have Unix newlines."""
    old, new = _lines(before), _lines(after)
    changes = SequenceMatcher(None, old[1:-1], new[1:-1], autojunk=False).get_opcodes()
    found = []
    for tag, *bounds in changes:
        if tag == "equal":
            continue
        start, stop, new_start, new_stop = (bound + 1 for bound in bounds)
        old_window = _telling_window(old, start, stop, other=new)
        new_window = _telling_window(new, new_start, new_stop, other=old)
        offset, added = start - old_window.start, new[new_start:new_stop]
        found.append(Hunk(old[old_window], new[new_window], offset, stop - start, added))
    return found


def _lines(text: str) -> Lines:
    return [None, *text.rstrip("\n").split("\n"), None]


def _telling_window(lines: Lines, start: int, stop: int, other: Lines) -> slice:
    """Widens the span until it occurs only here. At worst that takes the whole text."""
    while True:
        window = lines[start:stop]
        has_text = any(line and line.strip() for line in window) or len(window) == len(lines)
        if has_text and _count(window, lines) == 1 and not _count(window, other):
            return slice(start, stop)
        start, stop = max(start - 1, 0), stop + 1


def _count(window: Lines, lines: Lines) -> int:
    return sum(lines[n : n + len(window)] == window for n in range(len(lines)))
