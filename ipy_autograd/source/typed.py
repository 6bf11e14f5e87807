"""A cell as typed, read as plain Python that keeps every line in its place."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass

# Cell magics whose body is Python that runs in the user's namespace.
PYTHON_BODY = re.compile(r"%%(time|capture|gradcheck|prun)\b")
PROMPT = re.compile(r"[ \t]*(>>>|\.\.\.)( |$)|In \[\d+\]: |[ \t]*\.{3,}: ?")
ESCAPED = re.compile(r"(\s*)(?:([\w.,\s]+?)\s*=\s*)?[%!](?!=)|(\s*)(?:\?|[\w.]+\?+\s*$)")
TIMED = re.compile(r"(\s*)%time (?=\S)")


@dataclass(frozen=True)
class Reading:
    """`margins` counts what was cut from the start of each line. `executed` gives the typed line
    of each line that IPython compiles, and `body` the same for the body of a cell magic."""

    lines: tuple[str, ...]
    margins: tuple[int, ...]
    executed: tuple[int, ...]
    body: tuple[int, ...]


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
    return Reading(tuple(lines), margins, executed, tuple(n for n in executed if n > start))


def _next_code(lines: list[str], start: int) -> int:
    return next((n for n in range(start, len(lines)) if lines[n].strip()), len(lines))


def _without_margins(lines: list[str]) -> list[str]:
    """Drop pasted prompts, and the indentation of a wholly indented cell, as IPython does."""
    first = next((line for line in lines if line.strip()), "")
    if re.match(r"\s*>>>|In \[\d+\]: ", first):
        return [line[m.end() :] if (m := PROMPT.match(line)) else line for line in lines]
    indent = first[: len(first) - len(first.lstrip())]
    return [line.removeprefix(indent) for line in lines]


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
