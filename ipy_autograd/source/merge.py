"""Carries an edit over to a text that has since been changed in other places."""

from __future__ import annotations

from difflib import SequenceMatcher

from ipy_autograd.source.typed import split_lines


def merged(before: str, after: str, later: str) -> str | None:
    """Returns `later` with the change from `before` to `after`, or None if its lines are gone.

    A part of the change that `later` has already is not made twice.
    """
    old, new, lines = split_lines(before), split_lines(after), split_lines(later)
    from_old, from_new = _kept(old, lines), _kept(new, lines)
    changes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    for tag, start, end, new_start, new_end in reversed(changes):
        if tag == "equal":
            continue
        at = _moved(from_old, start, end)
        is_made = _moved(from_new, new_start, new_end) is not None
        if is_made and (at is None or tag == "insert"):
            continue
        if at is None:
            return None
        lines[at : at + end - start] = new[new_start:new_end]
    return (
        later if lines == split_lines(later) else ("\r\n" if "\r\n" in later else "\n").join(lines)
    )


def line_in(later: str, before: str, line: int) -> int | None:
    """Returns the number that a line of `before` has in `later`, if it is still there."""
    at = _moved(_kept(split_lines(before), split_lines(later)), line - 1, line)
    return None if at is None else at + 1


def _kept(old: list[str], new: list[str]) -> list[tuple[int, int, int]]:
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return [(block.a, block.b, block.size) for block in blocks if block.size]


def _moved(kept: list[tuple[int, int, int]], start: int, end: int) -> int | None:
    """Where the lines from `start` to `end` now begin, if they still stand together."""
    for old, new, size in kept:
        if old <= start and end <= old + size:
            return start + new - old
    return None
