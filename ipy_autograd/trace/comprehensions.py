"""What a comprehension's variables may have held when it failed, found without running it.

From Python 3.12, only a generator expression has a frame of its own. The variables of the others
are gone by the time that the error is seen, and their names may stand for something else.
"""

from __future__ import annotations

import ast
import builtins
import operator
from collections import ChainMap, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, repeat
from types import FrameType
from typing import Any

from torch import nn

from ipy_autograd.source.site import FUNCTIONS, Site
from ipy_autograd.source.uses import COMPREHENSIONS, bound_names
from ipy_autograd.torch_compat.tensors import is_tensor, safe_getattr
from ipy_autograd.trace.names import ATOMS, MISSING, attributes, evaluate

Scope = ChainMap[str, Any]
Clause = ast.comprehension | ast.expr  # a `for` or an `if`

OWN_FRAMES = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
MOST_ROUNDS = 20_000
DICTS = (dict, OrderedDict, defaultdict)
COMPARISONS: dict[type, Any] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: lambda item, text: item in text,
    ast.NotIn: lambda item, text: item not in text,
}


class _Unknown(Exception):
    """Only running the user's code would tell."""


def values_of(part: Site, failing: Site, frame: FrameType) -> list[Any]:
    """What an expression of the failing statement may have stood for: one value for each round."""
    return [evaluate(part.node, scope) for scope in scopes_at(part, failing, frame)]


def only_value_of(part: Site, failing: Site, frame: FrameType) -> Any:
    """Its value if that is the same in every round; else MISSING."""
    first, *others = values_of(part, failing, frame) or [MISSING]
    return first if all(other is first for other in others) else MISSING


def scopes_at(part: Site, failing: Site, frame: FrameType) -> list[Scope]:
    """The names as `part` saw them in each round. Where the rounds are unknown, there is one."""
    base: Scope = ChainMap(frame.f_locals, frame.f_globals)
    if not is_lost(part, frame):
        return [base]
    lost = _lost_around(part, frame)
    clauses = [clause for outer in lost for clause in _clauses_before(part, outer)]
    loops = [clause for clause in clauses if isinstance(clause, ast.comprehension)]
    unknown = {name: MISSING for loop in loops for name in bound_names(loop.target)}
    # One that ran to its end has only handed on its elements.
    if all(outer.contains(failing) or part.parent == outer for outer in lost):
        with suppress(_Unknown):
            return _rounds(clauses, base)
    return [base.new_child(unknown)]


def is_lost(part: Site, frame: FrameType) -> bool:
    """Whether the expression reads a variable that the frame no longer has."""
    loops = (loop for outer in _lost_around(part, frame) for loop in outer.node.generators)
    lost = {name for loop in loops for name in bound_names(loop.target)}
    return any(name.text in lost for name in part.walk(ast.Name))


def _lost_around(part: Site, frame: FrameType) -> list[Site]:
    """The comprehensions around the part whose variables are gone, outermost first."""
    live = set(frame.f_locals) if frame.f_code.co_name in OWN_FRAMES else set()
    lost: list[Site] = []
    for outer in part.ancestors():
        if isinstance(outer.node, FUNCTIONS):
            break
        if isinstance(outer.node, COMPREHENSIONS):
            if bound_names(outer.node.generators[0].target) & live:
                break
            lost.insert(0, outer)
    return lost


def _clauses_before(part: Site, comprehension: Site) -> Iterator[Clause]:
    for loop in comprehension.node.generators:
        for clause, node in ((loop, loop.iter), *((test, test) for test in loop.ifs)):
            if comprehension.at(node).contains(part):
                return
            yield clause


def _rounds(clauses: list[Clause], base: Scope) -> list[Scope]:
    scopes = [base]
    for clause in clauses:
        if isinstance(clause, ast.comprehension):
            items = ((scope, item) for scope in scopes for item in _items(clause.iter, scope))
            first = islice(items, MOST_ROUNDS)
            scopes = [scope.new_child(_bound(clause.target, item)) for scope, item in first]
        else:
            scopes = [scope for scope in scopes if _holds(clause, scope)]
    return scopes


def _bound(target: ast.expr, item: Any) -> dict[str, Any]:
    if isinstance(target, ast.Name):
        return {target.id: item}
    parts = getattr(target, "elts", ())
    if type(item) not in (tuple, list) or len(item) != len(parts):
        return dict.fromkeys(bound_names(target), MISSING)
    return {name: v for pair in zip(parts, item) for name, v in _bound(*pair).items()}


def _holds(test: ast.expr, scope: Scope) -> bool:
    match test:
        case ast.BoolOp(op=op, values=tests):
            combine = all if isinstance(op, ast.And) else any
            return combine(_holds(part, scope) for part in tests)
        case ast.UnaryOp(op=ast.Not(), operand=inner):
            return not _holds(inner, scope)
        case ast.Attribute(value=owner, attr="requires_grad" | "is_leaf" as fact):
            if is_tensor(tensor := evaluate(owner, scope)):
                return bool(safe_getattr(tensor, fact))
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            a, b = evaluate(left, scope), evaluate(right, scope)
            if isinstance(op, (ast.Is, ast.IsNot)) and a is not MISSING and b is not MISSING:
                return (a is b) == isinstance(op, ast.Is)
            if type(op) in COMPARISONS and type(a) is str and type(b) is str:
                return COMPARISONS[type(op)](a, b)
    if type(value := evaluate(test, scope)) in ATOMS:
        return bool(value)
    raise _Unknown


def _items(node: ast.expr, scope: Scope) -> Iterable[Any]:
    match node:
        case ast.List(elts=parts) | ast.Tuple(elts=parts):
            return [evaluate(part, scope) for part in parts]
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name not in scope:
            return _built_in_items(name, arguments, scope)
        case ast.Call(func=ast.Attribute(value=owner, attr=method), args=[], keywords=[]):
            return _method_items(evaluate(owner, scope), method)
    value = evaluate(node, scope)
    if type(value) in (list, tuple, deque, *DICTS):
        return list(islice(value, MOST_ROUNDS))
    if type(value) in (nn.Sequential, nn.ModuleList, nn.ParameterList):
        return [item for item in attributes(value).values() if _is_part(item)]
    raise _Unknown


def _built_in_items(name: str, arguments: list[ast.expr], scope: Scope) -> Iterable[Any]:
    if name in ("list", "tuple", "enumerate", "reversed") and len(arguments) == 1:
        return getattr(builtins, name)(list(_items(arguments[0], scope)))
    if name != "zip":
        raise _Unknown
    columns: list[Iterable[Any]] = []
    for argument in arguments:
        try:
            columns.append(_items(argument, scope))
        except _Unknown:
            columns.append(repeat(MISSING, MOST_ROUNDS))
    return zip(*columns)


def _method_items(owner: Any, method: str) -> Iterable[Any]:
    kind = type(owner)
    if kind in DICTS and method in ("keys", "values", "items"):
        return list(islice(getattr(owner, method)(), MOST_ROUNDS))
    wanted = {"parameters": nn.Parameter, "modules": nn.Module}.get(method.removeprefix("named_"))
    if not wanted or not issubclass(kind, nn.Module):
        raise _Unknown
    if getattr(kind, method) is not getattr(nn.Module, method):  # the user's own
        raise _Unknown
    found = [pair for pair in _named_parts("", owner, set()) if issubclass(type(pair[1]), wanted)]
    return found if method.startswith("named_") else [part for _, part in found]


def _named_parts(path: str, part: Any, entered: set[int]) -> Iterator[tuple[str, Any]]:
    """A module, its parameters, and then its layers, as torch orders them."""
    entered.add(id(part))
    yield path, part
    for name, item in attributes(part).items() if not is_tensor(part) else ():
        if _is_part(item) and id(item) not in entered:
            yield from _named_parts(f"{path}.{name}" if path else name, item, entered)


def _is_part(item: Any) -> bool:
    return issubclass(type(item), (nn.Module, nn.Parameter))
