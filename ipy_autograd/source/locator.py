"""From a running frame to the place in the user's code."""

from __future__ import annotations

import ast
import tokenize
from collections.abc import Callable
from itertools import islice
from types import CodeType, FrameType, TracebackType

from ipy_autograd.source.ownership import is_users_file
from ipy_autograd.source.site import Site
from ipy_autograd.source.text import Source

# A source, and the typed line of each line that was compiled.
Origin = tuple[Source, tuple[int, ...]]
# A code object, the offset of an instruction in it, and its line.
Point = tuple[CodeType, int, int]
# How the file name begins that each of these magics gives to the code of any cell.
MAGIC_OF_NAME = {"<timed": "%time", "<string>": "%prun", "<magic-timeit>": "%timeit"}
SHARED_NAMES = tuple(MAGIC_OF_NAME)


def read_source(path: str) -> Source | None:
    try:
        with open(path, "rb") as file:
            encoding, _ = tokenize.detect_encoding(file.readline)
        with open(path, encoding=encoding, newline="") as file:
            return Source(path, file.read())
    except (OSError, SyntaxError, UnicodeError):
        return None


class Locator:
    """`find` knows the cells. Files outside installed libraries count as the user's too."""

    def __init__(self, find: Callable[[CodeType], Origin | None] = lambda code: None) -> None:
        self._find = find
        self._origins: dict[object, Origin | None] = {}
        self._sites: dict[tuple[str, CodeType, int], Site | None] = {}

    def origin(self, code: CodeType) -> Origin | None:
        if code.co_name == "__torch_function__":  # it passes on a call that was made elsewhere
            return None
        path = code.co_filename
        key = code if path.startswith(SHARED_NAMES) else path
        if key not in self._origins:
            origin = self._find(code)
            if origin is None and is_users_file(path) and (source := read_source(path)):
                origin = source, source.reading.executed
            self._origins[key] = origin
        return self._origins[key]

    def site(self, point: Point) -> Site | None:
        code, offset, _ = point
        key = code.co_filename, code, offset
        if key not in self._sites:
            origin = self.origin(code)
            self._sites[key] = origin and _find_site(origin, point)
        return self._sites[key]

    def frames(self, trace: TracebackType | None) -> list[tuple[Site, FrameType]]:
        """The user's frames of a traceback, outermost first."""
        found = []
        while trace:
            if site := self.site((trace.tb_frame.f_code, trace.tb_lasti, trace.tb_lineno)):
                found.append((site, trace.tb_frame))
            trace = trace.tb_next
        return found


def _find_site(origin: Origin, point: Point) -> Site | None:
    (source, lines), (code, offset, line) = origin, point
    if not line or not 0 < line <= len(lines):
        return None
    if hasattr(code, "co_positions") and offset >= 0:  # Python 3.10 knows lines only
        _, last, column, end = next(islice(code.co_positions(), offset // 2, None))
        if last and last <= len(lines):
            place = lines[last - 1], end
            ending = [n for n in source.nodes if place == _end(n) and not isinstance(n, ast.Expr)]
            exact = [n for n in ending if _start(n) == (lines[line - 1], column)]
            # A method call over several lines starts, for the interpreter, at the method's name.
            if found := exact[-1:] or [n for n in ending if isinstance(n, ast.Call)]:
                return Site(source, found[0])
    return statement_at(source, lines[line - 1])


def statement_at(source: Source, line: int) -> Site | None:
    """The innermost statement on a line."""
    statements = [n for n in source.nodes if isinstance(n, ast.stmt)]
    around = [n for n in statements if n.lineno <= line <= (n.end_lineno or 0)]
    return Site(source, around[-1]) if around else None


def _start(node: ast.AST) -> tuple[int | None, int | None]:
    return getattr(node, "lineno", None), getattr(node, "col_offset", None)


def _end(node: ast.AST) -> tuple[int | None, int | None]:
    return getattr(node, "end_lineno", None), getattr(node, "end_col_offset", None)
