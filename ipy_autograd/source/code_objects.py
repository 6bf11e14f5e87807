"""Finds the code objects of functions: in that of their cell or file, and in a class."""

from __future__ import annotations

from collections.abc import Iterator
from types import CodeType, FunctionType


def nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_code(constant)


def last_column(code: CodeType) -> int:
    """Tells apart two lambdas on one line, where Python knows columns."""
    positions = code.co_positions() if hasattr(code, "co_positions") else ()
    return max((end or 0 for *_, end in positions), default=0)


def code_at(whole: CodeType, name: str, line: int, column: int) -> CodeType | None:
    """Returns the one function of that name which begins on the line."""
    found = [c for c in nested_code(whole) if (c.co_name, c.co_firstlineno) == (name, line)]
    if len(found) > 1:
        found = [code for code in found if last_column(code) == column]
    return found[0] if len(found) == 1 else None


def methods_of(kind: type) -> dict[str, CodeType]:
    """Returns the code of the functions that stand in the class itself, by name."""
    found = {}
    for name, member in vars(kind).items():
        inner = member.__func__ if type(member) in (staticmethod, classmethod) else member
        if type(inner) is FunctionType:
            found[name] = inner.__code__
    return found
