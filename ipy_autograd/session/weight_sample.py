"""A few of the weights that a cell can reach, found at a cost that no model's size changes."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from ipy_autograd.torch_compat.tensors import base_property, is_tensor
from ipy_autograd.trace.names import ATOMS, SHELL_NAMES, attributes

WORD = re.compile(r"[^\W\d]\w*")
WEIGHTS_EACH, STEPS_EACH, MOST_STEPS = 8, 150, 1500
ITEMS_AT_EACH_END, MOST_VARIABLES = 6, 1000
BARREN = frozenset({*ATOMS, bytes, ModuleType})


def sample(text: str, namespace: dict[str, Any]) -> list[tuple[str, Tensor]]:
    """Trainable leaves, each with a variable that holds it. Call it inside `unobserved`."""
    names = [word for word in WORD.findall(text) if type(namespace.get(word)) not in BARREN]
    return list(_Search(namespace, names).weights()) if names else []


class _Search:
    """Starts from some variables, and goes on to those that the notebook's functions mention."""

    def __init__(self, namespace: dict[str, Any], names: list[str]) -> None:
        self._namespace, self._names = namespace, names
        self._steps = 0
        self._has_met_graph = False

    def weights(self) -> Iterator[tuple[str, Tensor]]:
        done = set()
        for name in self._names:
            if self._steps > MOST_STEPS:
                return
            if name not in done and not SHELL_NAMES.match(name):
                done.add(name)
                for weight in islice(self._held_by(self._namespace[name]), WEIGHTS_EACH):
                    yield name, weight

    def _held_by(self, holder: Any) -> Iterator[Tensor]:
        """Depth first and from the end, since a model's last layers are the likeliest to train."""
        stack = [holder]
        entered: set[int] = set()
        while stack and len(entered) < STEPS_EACH:
            value = stack.pop()
            if type(value) in BARREN or id(value) in entered:
                continue
            entered.add(id(value))
            self._steps += 1
            if not is_tensor(value):
                stack += self._parts(value)
            elif base_property(value, "requires_grad"):
                if base_property(value, "is_leaf"):
                    yield value
                else:
                    self._add_all_holders()

    def _parts(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if kind in (list, tuple):
            return _both_ends(value)
        if kind in (dict, OrderedDict):
            return _both_ends(value.values())
        if kind is FunctionType:
            if value.__globals__ is self._namespace:
                self._add_globals(value.__code__)
            return ()
        if kind is MethodType:
            return value.__func__, value.__self__
        if issubclass(kind, type):
            return vars(value).values() if vars(value).get("__module__") == "__main__" else ()
        if issubclass(kind, nn.Module):
            stored = object.__getattribute__(value, "__dict__")
            tables = (stored.get(table, {}).values() for table in ("_modules", "_parameters"))
            return [*(part for table in tables for part in _both_ends(table)), kind]
        if issubclass(kind, Optimizer):
            groups = _both_ends(attributes(value).get("param_groups", ()))
            return [group["params"] for group in groups]
        return [*islice(attributes(value).values(), STEPS_EACH), kind]

    def _add_globals(self, code: CodeType) -> None:
        self._names += [name for name in code.co_names if name in self._namespace]
        for constant in code.co_consts:
            if type(constant) is CodeType:
                self._add_globals(constant)

    def _add_all_holders(self) -> None:
        """A graph that an earlier cell made can lead to weights that this one does not name."""
        if self._has_met_graph:
            return
        self._has_met_graph = True
        latest = list(islice(reversed(self._namespace.items()), MOST_VARIABLES))
        for kind in (nn.Module, Tensor):
            self._names += [name for name, value in latest if issubclass(type(value), kind)]


def _both_ends(items: Any) -> list[Any]:
    if len(items) <= 2 * ITEMS_AT_EACH_END:
        return list(items)
    return [*islice(items, ITEMS_AT_EACH_END), *islice(reversed(items), ITEMS_AT_EACH_END)]
