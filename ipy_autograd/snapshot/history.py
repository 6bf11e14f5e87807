"""Which cells of a long history are worth the time that it takes to parse them."""

from __future__ import annotations

import ast
import re

from ipy_autograd.source.record import Record
from ipy_autograd.source.text import Source
from ipy_autograd.source.uses import free_names, uses_of

WORD = re.compile(r"(?<![\w.])[^\W\d]\w*")
# A definition, an import, the variables of a `for` or a `with`, or the left side of an assignment.
BINDING = re.compile(
    r"^[ \t]*(?:(?:async def|def|class) +(\w+)|(?:from \S+ +)?import +(\([^)]*|.*)"
    r"|(?:for +|with .* as +)([\w, ()]+)|([\w, ()*]+)(?::[^=\n]+)?=(?!=))",
    re.MULTILINE,
)
SEARCHED_PER_PARSED = 80


def chosen_cells(record: Record, last: int, most_characters: int) -> list[int]:
    """All the cells up to `last`, if they fit. Otherwise those behind it, and then the latest."""
    cells = {n: record.cells[n].source for n in sorted(record.cells) if n <= last}
    if sum(len(cell.typed) for cell in cells.values()) <= most_characters:
        return list(cells)
    chosen = _cells_behind(cells, last, most_characters // 2)
    left = most_characters - sum(len(cells[n].typed) for n in chosen)
    texts = {cells[n].typed for n in chosen - {last}}
    for n, cell in reversed(cells.items()):
        if n not in chosen and cell.typed not in texts and len(cell.typed) <= left:
            chosen.add(n)
            texts.add(cell.typed)
            left -= len(cell.typed)
    return sorted(chosen)


def _cells_behind(cells: dict[int, Source], last: int, most_characters: int) -> set[int]:
    """The last cell, those that bind what it reads, and so on. A pattern spares most a parse."""
    found, (_, needed) = {last}, _binds_and_needs(cells[last])
    to_parse, to_search = most_characters, SEARCHED_PER_PARSED * most_characters
    texts = {cells[last].typed}
    for n, cell in reversed(cells.items()):
        if cell.typed in texts or len(cell.typed) > to_parse:
            continue
        texts.add(cell.typed)
        if (to_search := to_search - len(cell.typed)) < 0:
            break
        if needed.isdisjoint(WORD.findall(" ".join(map(" ".join, BINDING.findall(cell.typed))))):
            continue
        to_parse -= len(cell.typed)
        binds, needs = _binds_and_needs(cell)
        if binds & needed:
            found.add(n)
            needed = needed - binds | needs
    return found


def _binds_and_needs(cell: Source) -> tuple[set[str], set[str]]:
    """What its functions read counts too, since a later cell may call them."""
    (uses,) = uses_of([cell]).values()
    definitions = (n for n in cell.tree.body if isinstance(n, (ast.FunctionDef, ast.ClassDef)))
    later = {name for node in definitions for name in free_names(node)}
    return uses.binds, uses.reads | later - uses.binds
