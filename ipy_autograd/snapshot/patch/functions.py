"""Gives live functions their new code.

A function stays the same object, so subclasses, `super()`, bound methods, hooks and whatever else
holds it follow at once. Unedited functions of the same text get new code too: their lines moved.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from ipy_autograd.model.message import message
from ipy_autograd.snapshot.patch.definitions import (
    Definition,
    Function,
    Rewrite,
    first_line,
    name_of,
)
from ipy_autograd.snapshot.patch.live import CannotPatch, Live, Step
from ipy_autograd.source.code_objects import code_at, last_column, nested_code
from ipy_autograd.source.site import FUNCTIONS
from ipy_autograd.source.text import Source
from ipy_autograd.source.typed import split_lines


class LiveFunctions:
    """The functions, among all the process's `objects`, that came from a rewrite's old text."""

    def __init__(self, rewrite: Rewrite, live: Live, objects: Iterable[Any]) -> None:
        self._rewrite = rewrite
        self._old, self._new = live.compiled(rewrite.before), live.compiled(rewrite.after)
        self._made_from: dict[int, list[FunctionType]] = defaultdict(list)
        names = {code.co_name for code in nested_code(self._old)}
        for function in objects:
            if type(function) is not FunctionType or function.__code__.co_name not in names:
                continue
            if isinstance(rewrite.before.key, int) and function.__globals__ is not live.namespace:
                continue
            code = function.__code__
            line = self._line_by_name(function) or live.line_in(rewrite.before, code)
            if line and (own := code_at(self._old, code.co_name, line, last_column(code))):
                self._made_from[id(own)].append(function)

    def _line_by_name(self, function: FunctionType) -> int | None:
        """IPython's autoreload gives a method code whose lines are not those of its file."""
        code, rewrite = function.__code__, self._rewrite
        is_reloaded = getattr(code, "co_qualname", "").startswith("__autoreload_class__")
        if not is_reloaded or function.__globals__.get("__file__") != rewrite.before.key:
            return None
        named = (each.old for each in rewrite.definitions if each.path == function.__qualname__)
        return next((first_line(node) for node in named if node), None)

    def of(self, definition: Definition) -> list[FunctionType]:
        return self._made_from[id(self._old_code(definition))]

    def new_code(self, definition: Definition) -> CodeType:
        if (code := _code_of(definition.new, self._rewrite.after, self._new)) is None:
            template = "`{name}` cannot be told apart from another function on its line."
            raise CannotPatch(message(template, name=definition.path))
        return code

    def _old_code(self, definition: Definition) -> CodeType | None:
        if definition.old is None:
            return None
        return _code_of(definition.old, self._rewrite.before, self._old)

    def steps(self) -> Iterator[Step]:
        for definition in self._rewrite.edited:
            if _holds_a_magic(definition.new, self._rewrite.after):
                template = "`{name}` holds a magic or a shell line, which a patch cannot compile."
                raise CannotPatch(message(template, name=definition.path))
        for definition in self._rewrite.definitions:
            for function in self.of(definition):
                yield from self._replace(function, definition)

    def _replace(self, function: FunctionType, definition: Definition) -> Iterator[Step]:
        old = self._old_code(definition)
        assert old and definition.old
        running, new = function.__code__, self.new_code(definition)
        # A magic in its body, or a file that was saved again after its import.
        if (running.co_names, running.co_varnames) != (old.co_names, old.co_varnames):
            if not definition.is_edited:
                return
            template = "`{name}` runs other code than the text that the fix was made for."
            raise CannotPatch(message(template, name=definition.path))
        if running.co_freevars != new.co_freevars:
            if definition.is_local:  # the function around it makes new ones from now on
                return
            template = (
                "The fix changes which outer variables `{name}` uses, "
                "and Python fixes those when a function is made."
            )
            raise CannotPatch(message(template, name=definition.path))
        yield partial(setattr, function, "__code__", new)
        if ast.dump(definition.old.args) != ast.dump(definition.new.args):
            positional, keyword = defaults(definition, function)
            yield partial(setattr, function, "__defaults__", positional)
            yield partial(setattr, function, "__kwdefaults__", keyword)


def defaults(
    definition: Definition, function: FunctionType | None
) -> tuple[tuple[Any, ...] | None, dict[str, Any] | None]:
    """Returns the new defaults. One whose text is unchanged keeps its value."""
    kept: dict[tuple[str, str], Any] = {}
    if function and definition.old:
        positional, keyword = _default_nodes(definition.old)
        values = dict(zip(positional, function.__defaults__ or ())) | (
            function.__kwdefaults__ or {}
        )
        nodes = positional | keyword
        kept = {(name, ast.dump(nodes[name])): values[name] for name in nodes.keys() & values}

    def value_of(name: str, node: ast.expr) -> Any:
        if (name, ast.dump(node)) in kept:
            return kept[name, ast.dump(node)]
        try:
            return ast.literal_eval(node)
        except ValueError:
            template = "The new default of `{argument}` in `{name}` would have to be computed."
            raise CannotPatch(message(template, argument=name, name=definition.path)) from None

    positional, keyword = _default_nodes(definition.new)
    return (
        tuple(value_of(name, node) for name, node in positional.items()) or None,
        {name: value_of(name, node) for name, node in keyword.items()} or None,
    )


def _holds_a_magic(function: Function, source: Source) -> bool:
    typed, reading = split_lines(source.typed), source.reading
    lines = range(first_line(function) - 1, function.end_lineno or 0)
    return any(typed[n][reading.margins[n] :] != reading.lines[n] for n in lines)


def _default_nodes(function: Function) -> tuple[dict[str, ast.expr], dict[str, ast.expr]]:
    given = function.args
    names = [argument.arg for argument in (*given.posonlyargs, *given.args)]
    positional = dict(zip(names[len(names) - len(given.defaults) :], given.defaults))
    keyword = {name.arg: node for name, node in zip(given.kwonlyargs, given.kw_defaults) if node}
    return positional, keyword


def _code_of(function: Function, source: Source, whole: CodeType) -> CodeType | None:
    """Lambdas that share a line are compiled from left to right. Dead code is not compiled."""
    place = name_of(function), first_line(function)
    codes = [c for c in nested_code(whole) if (c.co_name, c.co_firstlineno) == place]
    others = (node for node in source.nodes if isinstance(node, FUNCTIONS))
    nodes = [node for node in others if (name_of(node), first_line(node)) == place]
    if len(codes) != len(nodes):
        return None
    return codes[sum(node.col_offset < function.col_offset for node in nodes)]
