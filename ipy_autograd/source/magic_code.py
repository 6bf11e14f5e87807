"""Recognises the code of %time, %prun and %%timeit, which is compiled under one name for all cells.

%prun's name is "<string>", which `exec` and dataclasses give their code too.
"""

from __future__ import annotations

import ast
import re
from types import CodeType

from ipy_autograd.source.locator import MAGIC_OF_NAME, Origin
from ipy_autograd.source.text import Source

# What IPython adds to the names that were typed.
ADDED = {"get_ipython", "run_line_magic", "system", "getoutput"}


def origin_in(source: Source, code: CodeType) -> Origin | None:
    """Returns the code's lines in this cell, or None if it is not from there."""
    path = code.co_filename
    magic = next(magic for name, magic in MAGIC_OF_NAME.items() if path.startswith(name))
    if magic not in source.typed:
        return None
    if not re.search(rf"^\s*%{magic}\b", source.typed, re.MULTILINE):
        timed = [n for n in source.nodes if isinstance(n, ast.If) and _is_one_line(n)]
        named = [n for n in timed if _mentions(n, code)]
        return (source, (named[0].lineno,)) if named and magic != "%timeit" else None
    is_body = code.co_name == ("inner" if magic == "%timeit" else "<module>")
    if not source.reading.body or not (is_body or _defines(source, code)):
        return None
    if magic != "%time" and not _has_its_names(source, code, is_body):
        return None
    return source, source.reading.body


def _is_one_line(node: ast.If) -> bool:
    """A line magic reads as `if 1: statement`."""
    return isinstance(node.test, ast.Constant) and node.body[0].lineno == node.lineno


def _mentions(node: ast.AST, code: CodeType) -> bool:
    words = {getattr(n, "id", None) or getattr(n, "attr", None) for n in ast.walk(node)}
    return words.issuperset(code.co_names)


def _has_its_names(source: Source, code: CodeType, is_body: bool) -> bool:
    """Whether all the code's names were typed. A body also has every name that the cell assigns."""
    typed = {*re.findall(r"\w+", source.typed), *ADDED}
    dotted = (name.split(".") for name in code.co_names if "__" not in name and name != "*")
    if not all(map(typed.issuperset, dotted)):
        return False
    assignments = (node for node in source.tree.body if isinstance(node, ast.Assign))
    assigned = {t.id for node in assignments for t in node.targets if isinstance(t, ast.Name)}
    return not is_body or assigned <= {*code.co_names, *code.co_varnames, *code.co_cellvars}


def _defines(source: Source, code: CodeType) -> bool:
    body = source.reading.body
    if code.co_firstlineno > len(body):
        return False
    line = body[code.co_firstlineno - 1]
    for node in source.nodes:
        first = (getattr(node, "decorator_list", None) or [node])[0]
        if getattr(first, "lineno", None) != line:
            continue
        name = getattr(node, "name", None) or f"<{type(node).__name__.lower()}>"
        if name.replace("generatorexp", "genexpr") == code.co_name:
            return True
    return False
