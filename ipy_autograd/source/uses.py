"""Which global names each cell reads, binds and may change."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field

from ipy_autograd.source.site import FUNCTIONS
from ipy_autograd.source.text import Source

# Names that no program can bind, for state that has no name of its own.
MODES, TRAINING = "<modes>", "<training>"
SWITCHES = {"set_grad_enabled", "set_detect_anomaly", "set_default_dtype", "__enter__"}
TRAINERS = {"step", "fit"}
READERS = {"print", "len", "display", "type", "isinstance", "repr", "range", "id"}
# Applying one of these a second time changes nothing.
MOVES = {"to", "cuda", "cpu", "float", "double", "eval", "train", "requires_grad_"}
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass
class Uses:
    """`reads` holds only what the cell needs from before it, also through the functions it calls.

    The cell uses up what it `deletes`, and what it `replaces` as in `x = x / 255`. It `builds` what
    it makes from other things, and what it gives a new part, as in `model.head = Head()`.
    """

    reads: set[str] = field(default_factory=set)
    binds: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    changes: set[str] = field(default_factory=set)
    behind: set[str] = field(default_factory=set)  # what the names that it reads were made from
    deletes: set[str] = field(default_factory=set)
    replaces: set[str] = field(default_factory=set)
    builds: set[str] = field(default_factory=set)


def uses_of(cells: Iterable[Source]) -> dict[int, Uses]:
    reader = _Reader()
    return {int(source.key): reader.read(source) for source in cells}


def free_names(node: ast.AST) -> set[str]:
    """The names that a node takes from the scope around it."""
    names = {name for child in ast.iter_child_nodes(node) for name in free_names(child)}
    if _steps_by_hand(node):
        names.add(TRAINING)
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
        names.add(node.id)
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        names.add(node.target.id)
    elif isinstance(node, ast.Attribute):
        names |= {MODES} if node.attr in SWITCHES else set()
        names |= {TRAINING} if node.attr in TRAINERS else set()
    elif isinstance(node, COMPREHENSIONS):
        names -= {name for loop in node.generators for name in bound_names(loop.target)}
        names |= free_names(node.generators[0].iter)
    elif isinstance(node, FUNCTIONS):
        inner = list(ast.walk(node))
        local = {n.arg for n in inner if isinstance(n, ast.arg)} | bound_names(node)
        shared = {name for n in inner if isinstance(n, ast.Global) for name in n.names}
        names = names - (local - shared) | free_names(node.args)
    return names


def _steps_by_hand(node: ast.AST) -> bool:
    """Whether the node writes something made from a `.grad` into a tensor."""
    match node:
        case ast.AugAssign(value=written) | ast.Assign([ast.Attribute(attr="data")], written):
            pass
        case ast.Call(ast.Attribute(attr="add_" | "sub_"), [written, *_]):
            pass
        case _:
            return False
    return any(getattr(part, "attr", None) == "grad" for part in ast.walk(written))


def bound_names(node: ast.AST) -> set[str]:
    names = (n for n in ast.walk(node) if isinstance(n, ast.Name))
    return {n.id for n in names if not isinstance(n.ctx, ast.Load)}


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run in the same scope as this one."""
    yield node
    if not isinstance(node, (*FUNCTIONS, *COMPREHENSIONS, ast.ClassDef)):
        for child in ast.iter_child_nodes(node):
            yield from _own_nodes(child)


class _Reader:
    """Reads cells in order, remembering what each name leads to."""

    def __init__(self) -> None:
        self._calls_into: dict[str, set[str]] = {}  # globals that using the name may read
        self._made_from: dict[str, set[str]] = {}  # objects that the name may hold on to
        self._code: set[str] = set()  # modules, functions and classes: using them changes nothing
        self._defined: set[str] = set()  # the notebook's own functions and classes

    def read(self, source: Source) -> Uses:
        if source.reading.timed_runs:  # what the body of %%timeit binds is local to it
            uses = deepcopy(self)._read(source.tree)
            return Uses(reads=uses.reads, changes=uses.changes - uses.binds, behind=uses.behind)
        return self._read(source.tree)

    def _read(self, tree: ast.Module) -> Uses:
        self._uses = Uses(reads={MODES})
        self._block(tree.body, set())
        return self._uses

    def _block(self, statements: list[ast.stmt], bound: set[str]) -> set[str]:
        for node in statements:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                names = {(alias.asname or alias.name).split(".")[0] for alias in node.names}
                self._uses.imports |= names
                self._define(names, set(), bound)
            elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                self._definition(node, bound)
            elif isinstance(node, ast.If):
                self._simple(node.test, bound)
                bound |= self._block(node.body, {*bound}) & self._block(node.orelse, {*bound})
            elif hasattr(node, "body") or hasattr(node, "cases"):
                self._compound(node, bound)
            else:
                self._simple(node, bound)
        return bound

    def _compound(self, node: ast.AST, bound: set[str]) -> None:
        if isinstance(node, (ast.For, ast.AsyncFor)):
            self._simple(ast.Assign([node.target], ast.Call(node.iter, [], []), lineno=0), bound)
            self._block(node.body + node.orelse, bound)
            return
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.stmt):
                self._block([child], bound)
            elif isinstance(child, (ast.ExceptHandler, ast.match_case)):
                self._compound(child, bound)
            else:
                self._simple(child, bound)

    def _definition(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, bound: set[str]
    ) -> None:
        self._uses.reads |= free_names(node) - {MODES, TRAINING} - bound if _eager(node) else set()
        for part in node.decorator_list + getattr(node, "bases", []):
            self._simple(part, bound)
        for function in (n for n in ast.walk(node) if isinstance(n, FUNCTIONS)):
            returns = getattr(function, "returns", None)
            for part in filter(None, (function.args, returns)):
                self._uses.reads |= free_names(part) - bound
        self._define({node.name}, free_names(node), bound)
        self._defined.add(node.name)

    def _define(self, names: set[str], calls_into: set[str], bound: set[str]) -> None:
        bound |= names
        self._uses.binds |= names
        self._code |= names
        for name in names:
            self._calls_into[name], self._made_from[name] = calls_into, set()

    def _simple(self, node: ast.AST, bound: set[str]) -> None:
        direct = free_names(node)
        reached = _closure(direct, self._calls_into)
        self._uses.reads |= reached - bound
        self._uses.behind |= _closure(reached - bound, self._made_from)
        self._uses.changes |= self._changed(node) | reached & {MODES, TRAINING}
        names = {
            n.id
            for n in _own_nodes(node)
            if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)
        }
        if isinstance(node, ast.AugAssign):
            return
        if isinstance(node, ast.Assign) and free_names(node.value) & self._defined:
            parts = (target for target in node.targets if not isinstance(target, ast.Name))
            self._uses.builds |= {name for part in parts for name in free_names(part)}
        if isinstance(node, ast.Delete):
            self._uses.deletes |= names - bound
        elif not _is_move(node):
            self._uses.replaces |= names & direct - bound
        bound |= names
        self._uses.binds |= names
        self._uses.builds |= names - direct
        self._code -= names
        holds_code = any(isinstance(n, (ast.Lambda, ast.GeneratorExp)) for n in ast.walk(node))
        for name in names:
            self._calls_into[name] = reached if holds_code else reached - direct
            self._made_from[name] = reached - self._code

    def _changed(self, node: ast.AST) -> set[str]:
        touched: set[str] = set()
        stored: set[str] = set()
        for part in ast.walk(node):
            if isinstance(part, ast.Call) and getattr(part.func, "id", None) not in READERS:
                touched |= free_names(part)
            elif isinstance(part, ast.AugAssign):
                touched |= free_names(part.target) | bound_names(part.target)
            elif isinstance(part, (ast.Attribute, ast.Subscript)):
                stored |= set() if isinstance(part.ctx, ast.Load) else free_names(part.value)
        reached = _closure(_closure(touched | stored, self._calls_into), self._made_from)
        objects = reached & self._made_from.keys() - self._code  # built-ins were never bound
        return objects | stored - {MODES, TRAINING}


def _is_move(node: ast.AST) -> bool:
    method = getattr(getattr(node, "value", None), "func", None)
    is_move = isinstance(method, ast.Attribute) and method.attr in MOVES
    return is_move and isinstance(getattr(method, "value", None), ast.Name)


def _eager(node: ast.AST) -> bool:
    """Whether defining it runs statements, as the body of a class with attributes does."""
    plain = (*FUNCTIONS, ast.Expr, ast.Pass)
    return isinstance(node, ast.ClassDef) and not all(isinstance(n, plain) for n in node.body)


def _closure(names: set[str], links: dict[str, set[str]]) -> set[str]:
    found, queue = set(names), list(names)
    while queue:
        fresh = links.get(queue.pop(), set()) - found
        found |= fresh
        queue += fresh
    return found
