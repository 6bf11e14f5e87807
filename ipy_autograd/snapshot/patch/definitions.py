"""What an edit changes in a cell or file, sorted by what it takes to put it to work."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

from ipy_autograd.model.report import SourceEdit
from ipy_autograd.source.site import FUNCTIONS
from ipy_autograd.source.text import Source

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
IMPORTS = (ast.Import, ast.ImportFrom)


@dataclass(frozen=True, kw_only=True)
class Definition:
    """A function before and after an edit, inside the classes and functions named by `around`."""

    around: tuple[str, ...]
    old: Function | None
    new: Function
    is_local: bool

    @property
    def name(self) -> str:
        return name_of(self.new)

    @property
    def path(self) -> str:
        return ".".join((*self.around, self.name))

    @property
    def is_edited(self) -> bool:
        return self.old is None or ast.dump(self.old) != ast.dump(self.new)

    @property
    def is_redecorated(self) -> bool:
        return self.old is not None and _decorators(self.old) != _decorators(self.new)


class Rewrite:
    """One cell or file, before and after a fix."""

    def __init__(self, edit: SourceEdit) -> None:
        key = edit.file if edit.cell is None else edit.cell
        assert key is not None
        self.before, self.after = Source(key, edit.before), Source(key, edit.source)

    @cached_property
    def definitions(self) -> list[Definition]:
        """Every function of the new text, edited or not."""
        return list(_paired(self.before.tree, self.after.tree, (), is_local=False))

    @property
    def edited(self) -> list[Definition]:
        """The outermost functions that differ."""
        return [each for each in self.definitions if each.is_edited and not each.is_local]

    @property
    def imports(self) -> list[ast.stmt]:
        """Those that the fix adds."""
        had = set(map(ast.dump, self.before.tree.body))
        body = self.after.tree.body
        return [node for node in body if isinstance(node, IMPORTS) and ast.dump(node) not in had]

    @cached_property
    def edits_statements(self) -> bool:
        """Whether code outside any function differs. New code for functions does not reach it."""
        return _outline(self.before.tree) != _outline(self.after.tree)

    @property
    def edits_constructor(self) -> bool:
        return any(each.name in ("__init__", "__post_init__") for each in self.edited)

    @property
    def edits_generator(self) -> bool:
        """A generator that has been made keeps its code, whatever becomes of its function."""
        parts = (part for each in self.edited if each.old for part in ast.walk(each.old))
        return any(isinstance(p, (ast.Yield, ast.YieldFrom, ast.GeneratorExp)) for p in parts)


def name_of(node: Function | ast.ClassDef) -> str:
    return getattr(node, "name", "<lambda>")


def first_line(node: Function) -> int:
    """As the function's code object counts it."""
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _paired(
    old: ast.AST, new: ast.AST, around: tuple[str, ...], is_local: bool
) -> Iterator[Definition]:
    earlier = _scopes_in(old)
    for name, nodes in _scopes_in(new).items():
        for then, now in _partners(earlier.get(name, []), nodes):
            is_function = isinstance(now, FUNCTIONS)
            if is_function:
                yield Definition(around=around, old=then, new=now, is_local=is_local)  # type: ignore[arg-type]
            if then is not None:
                yield from _paired(then, now, (*around, name), is_local or is_function)


def _partners(old: list[ast.AST], new: list[ast.AST]) -> Iterator[tuple[ast.AST | None, ast.AST]]:
    """Namesakes, such as lambdas, pair up in order. If one came or went, only equals do."""
    if len(old) == len(new):
        yield from zip(old, new)
        return
    for node in new:
        yield next((then for then in old if ast.dump(then) == ast.dump(node)), None), node


def _scopes_in(scope: ast.AST) -> dict[str, list[ast.AST]]:
    """The functions and classes that stand directly in a scope, by name."""
    found: dict[str, list[ast.AST]] = defaultdict(list)
    for child in ast.iter_child_nodes(scope):
        if isinstance(child, (*FUNCTIONS, ast.ClassDef)):
            found[name_of(child)].append(child)
            continue
        for name, nodes in _scopes_in(child).items():
            found[name] += nodes
    return found


def _decorators(node: Function) -> list[str]:
    return [ast.dump(decorator) for decorator in getattr(node, "decorator_list", ())]


class _WithoutFunctions(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.Lambda):
            return ast.Constant(None)
        return None if isinstance(node, (*FUNCTIONS, *IMPORTS)) else self.generic_visit(node)


def _outline(tree: ast.Module) -> str:
    return ast.dump(_WithoutFunctions().generic_visit(deepcopy(tree)))
