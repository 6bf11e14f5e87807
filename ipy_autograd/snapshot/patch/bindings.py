"""Binds the names that a fix adds, and those of the functions whose decorators it changes."""

from __future__ import annotations

import ast
import builtins
import functools
from collections.abc import Iterator, Sequence
from functools import partial
from types import CellType, FunctionType, ModuleType
from typing import Any

from ipy_autograd.model.message import message
from ipy_autograd.snapshot.patch.definitions import Definition, Rewrite
from ipy_autograd.snapshot.patch.functions import LiveFunctions, defaults
from ipy_autograd.snapshot.patch.live import CannotPatch, Step, modules_from
from ipy_autograd.trace.names import attributes

Globals = dict[str, Any]
# Applying a decorator from one of these runs no code of the user's.
TRUSTED = ("builtins", "functools", "torch")
MOST_WRAPPERS = 10


class Bindings:
    def __init__(
        self, rewrite: Rewrite, functions: LiveFunctions, notebook: Globals, objects: Sequence[Any]
    ) -> None:
        self._rewrite, self._functions = rewrite, functions
        self._notebook, self._objects = notebook, objects
        self._imported: Globals = {}

    def steps(self) -> Iterator[Step]:
        for statement in self._rewrite.imports:
            exec(compile(ast.Module([statement], []), "<patch>", "exec"), {}, self._imported)
        for scope in self._all_globals():
            yield from self._import_into(scope)
        for definition in self._rewrite.edited:
            if definition.is_redecorated:
                yield from self._redecorate(definition)
            elif definition.old is None and not isinstance(definition.new, ast.Lambda):
                yield from self._add(definition)

    def _all_globals(self) -> list[Globals]:
        """A file may have been imported under two names."""
        if isinstance(path := self._rewrite.before.key, int):
            return [self._notebook]
        return modules_from(path)

    def _import_into(self, scope: Globals) -> Iterator[Step]:
        for name, value in self._imported.items():
            if scope.get(name, value) is not value:
                template = "The fix imports `{name}`, and that name is taken."
                raise CannotPatch(message(template, name=name))
            yield partial(scope.__setitem__, name, value)

    def _redecorate(self, definition: Definition) -> Iterator[Step]:
        name = definition.name
        for function in self._functions.of(definition):
            decorated = self._decorated(function, definition)
            if definition.around:
                for kind in self._classes(definition):
                    if _unwrapped(vars(kind).get(name)) is function:
                        yield from _set_member(kind, name, decorated)
                continue
            for scope in (function.__globals__, self._notebook):  # `from module import name`
                held = (key for key, value in list(scope.items()) if _unwrapped(value) is function)
                yield from (partial(scope.__setitem__, key, decorated) for key in held)

    def _add(self, definition: Definition) -> Iterator[Step]:
        code = self._functions.new_code(definition)

        def made(scope: Globals, kind: type | None) -> Any:
            closure = tuple(CellType(kind) for _ in code.co_freevars)  # only `super()` has one
            function = FunctionType(code, scope, None, None, closure)
            function.__defaults__, function.__kwdefaults__ = defaults(definition, None)
            return self._decorated(function, definition)

        for scope in self._all_globals():
            if not definition.around:
                yield partial(scope.__setitem__, definition.name, made(scope, None))
            for kind in self._classes(definition):
                yield from _set_member(kind, definition.name, made(scope, kind))

    def _classes(self, member: Definition) -> list[type]:
        """The live classes whose methods came from the same class statement."""
        siblings = (each for each in self._rewrite.definitions if each.around == member.around)
        methods = {id(function) for each in siblings for function in self._functions.of(each)}
        classes = (each for each in self._objects if issubclass(type(each), type))
        named = (kind for kind in classes if member.around[-1:] == (kind.__name__,))
        return [k for k in named if any(id(_unwrapped(v)) in methods for v in vars(k).values())]

    def _decorated(self, function: FunctionType, definition: Definition) -> Any:
        scope = function.__globals__ | self._imported
        result: Any = function
        for decorator in reversed(getattr(definition.new, "decorator_list", ())):
            if not _is_trusted(decorator, scope):
                template = "Decorating `{name}` again would run your `{decorator}`."
                text = ast.unparse(decorator)
                raise CannotPatch(message(template, name=definition.path, decorator=text))
            result = eval(compile(ast.Expression(decorator), "<patch>", "eval"), scope)(result)
        return result


def _set_member(kind: type, name: str, value: Any) -> Iterator[Step]:
    if type(value) is functools.cached_property:
        value.attrname = name
    yield partial(type.__setattr__, kind, name, value)


def _is_trusted(decorator: ast.expr, scope: Globals) -> bool:
    for name in (node.id for node in ast.walk(decorator) if isinstance(node, ast.Name)):
        value = scope.get(name, vars(builtins).get(name))
        home = value.__name__ if type(value) is ModuleType else getattr(value, "__module__", "")
        if str(home).partition(".")[0] not in TRUSTED:
            return False
    return True


def _unwrapped(value: Any) -> Any:
    """The function under its decorators, found without running any of them."""
    for _ in range(MOST_WRAPPERS):
        kind = type(value)
        if kind in (staticmethod, classmethod):
            value = value.__func__
        elif kind is property:
            value = value.fget
        elif kind is functools.cached_property:
            value = value.func
        elif "__wrapped__" in attributes(value):
            value = attributes(value)["__wrapped__"]
        else:
            break
    return value
