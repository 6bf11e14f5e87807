"""A cell as typed, read as plain Python that keeps every line in its place."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from textwrap import dedent
from typing import Literal

# Cell magics whose body is Python that runs in the user's namespace.
# The header of %%prun or %%timeit may hold a statement too, and such a cell is not read.
PYTHON_BODY = re.compile(
    r"%%(time|capture|gradcheck)\b"
    r"|%%prun(\s+-[rq]*[DlsT]\s*\S+|\s+-[rq]+)*\s*$"
    r"|%%timeit(\s+-[tcqo]*[nrpv]\s*\w+|\s+-[tcqo]+)*\s*$"
)
FIRST_PROMPT = re.compile(r"\s*>>>|In \[\d+\]: ")
PROMPT = re.compile(r"[ \t]*(>>>|\.\.\.)( |$)|In \[\d+\]: |[ \t]*\.{3,}: ?")
ESCAPED = re.compile(r"(\s*)(?:([\w.,\s]+?)\s*=\s*)?[%!](?!=)|(\s*)(?:\?|[\w.]+\?+\s*$)")
TIMED = re.compile(r"(\s*)%(time (?=\S)|prun (?=[^\s-]))")


@dataclass(frozen=True)
class Reading:
    """`margins` counts what was cut from the start of each line. `executed` gives the typed line
    of each line that IPython compiles, and `body` the same for the body of a cell magic.

    Under %%timeit the body is that of a function, and `timed_runs` says if it runs once or more.
    """

    lines: tuple[str, ...]
    margins: tuple[int, ...]
    executed: tuple[int, ...]
    body: tuple[int, ...]
    timed_runs: Literal[0, 1, 2] = 0


def split_lines(text: str) -> list[str]:
    """Split where Python's tokenizer does, which is in fewer places than str.splitlines."""
    return re.split(r"\r\n|\r|\n", text)


def read_file(text: str) -> Reading:
    lines = split_lines(text)
    numbers = tuple(range(1, len(lines) + 1))
    return Reading(tuple(lines), (0,) * len(lines), numbers, numbers)


def read_cell(typed: str) -> Reading:
    original = split_lines(typed)
    lines = _without_margins(original)
    margins = tuple(len(old) - len(new) for old, new in zip(original, lines))
    first = start = _next_code(lines, 0)
    while start < len(lines) and lines[start].startswith("%%"):
        if not PYTHON_BODY.match(lines[start]):
            return Reading(("",) * len(lines), margins, (), ())
        lines[start] = "#" + lines[start][1:]
        start = _next_code(lines, start + 1)
    if start > first:
        lines[start:] = _without_margins(lines[start:])
        margins = tuple(len(old) - len(new) for old, new in zip(original, lines))
    joined = _replace_magics(lines)
    executed = tuple(n + 1 for n in range(first, len(lines)) if n not in joined)
    body = tuple(n for n in executed if n > start)
    return Reading(tuple(lines), margins, executed, body, _timed_runs(lines[first:start]))


def _timed_runs(headers: list[str]) -> Literal[0, 1, 2]:
    header = next((line for line in headers if line.startswith("#%timeit")), None)
    if header is None:
        return 0
    counts = dict(re.findall(r"\s-[tcqo]*([nr])\s*(\d+)", header))
    return 1 if counts == {"n": "1", "r": "1"} else 2


def _next_code(lines: list[str], start: int) -> int:
    return next((n for n in range(start, len(lines)) if lines[n].strip()), len(lines))


def _without_margins(lines: list[str]) -> list[str]:
    """Drop pasted prompts, and the indentation of a wholly indented cell, as IPython does."""
    if _has_prompts(lines):
        return [line[m.end() :] if (m := PROMPT.match(line)) else line for line in lines]
    first = next((line for line in lines if line.strip()), "")
    indent = first[: len(first) - len(first.lstrip())]
    return [line.removeprefix(indent) for line in lines]


def _has_prompts(lines: list[str]) -> bool:
    """Comments or code may stand above the first prompt. One inside a string is no prompt."""
    first = next((n for n, line in enumerate(lines) if FIRST_PROMPT.match(line)), None)
    if first is None:
        return False
    above = lines[:first]
    if any(line.lstrip().startswith("%%") for line in above):
        return False  # the body of a magic is read by itself
    _replace_magics(above)
    try:
        ast.parse(dedent("\n".join(above)))
    except (SyntaxError, ValueError):
        return False
    return True


def _replace_magics(lines: list[str]) -> set[int]:
    """Put Python in place of magics and shell lines; return the lines that continued one.

    Only a line that the parser refuses is replaced, so `%` in a string or a formula stays.
    """
    joined: set[int] = set()
    for _ in lines:
        try:
            ast.parse("\n".join(lines))
            break
        except (SyntaxError, ValueError) as error:
            n = (getattr(error, "lineno", 0) or 0) - 1
        if not 0 <= n < len(lines):
            break
        if timed := TIMED.match(lines[n]):
            lines[n] = f"{timed[1]}if 1: {lines[n][timed.end() :]}"  # as wide as the magic
            continue
        if not (escaped := ESCAPED.match(lines[n])):
            break
        last = n
        while lines[last].endswith("\\") and last + 1 < len(lines):
            last += 1
            joined.add(last)
        lines[n : last + 1] = [f"{escaped[1] or escaped[3] or ''}pass"] + [""] * (last - n)
    return joined
