"""Judges a long container by a sample of its items, before any time goes into the rest.

Of a list that would take too long, the first items are copied. Any other container is left out.
"""

from __future__ import annotations

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from statistics import median_low
from typing import Any

from torch import nn

from ipy_autograd.model.message import Message
from ipy_autograd.snapshot import sizes
from ipy_autograd.snapshot.budget import Budget, TooSlow
from ipy_autograd.snapshot.copies import Copier
from ipy_autograd.snapshot.raw import MAPPINGS
from ipy_autograd.snapshot.storages import Recipe
from ipy_autograd.snapshot.uncopied import Uncopied, pad
from ipy_autograd.source.locator import Locator

TEXTS = (str, bytes, bytearray)
SIZED = frozenset({list, tuple, set, frozenset, deque, *MAPPINGS, *TEXTS})
LONG = 2000
BATCHES, BATCH_ITEMS, SAMPLING_S = 7, 32, 0.05
# A sample is too quick: its memo is small, and it makes no garbage to collect.
MARGIN = 1.5
NESTED_ITEM_S, HEAD_S = 3e-7, 0.05


class Estimates:
    """The seconds that one item takes, for each long container that a snapshot has met."""

    def __init__(self, namespace: dict[str, Any], locator: Locator, defers: bool) -> None:
        self.settings = namespace, locator, defers
        self._known: dict[int, tuple[Any, float]] = {}

    def seconds_each(self, container: Any) -> float:
        if id(container) not in self._known:
            self._known[id(container)] = container, MARGIN * self._measure(container)
        return self._known[id(container)][1]

    def _measure(self, container: Any) -> float:
        """The median batch leaves out a pause, and whatever all the items share."""
        budget = Budget(None, sys.maxsize, time.perf_counter() + SAMPLING_S)
        sampler, items, times = _Sampler(budget, *self.settings), _items(container), []
        for _ in range(BATCHES):
            began = budget.clock() + sampler.skipped_s
            with suppress(Exception):  # what cannot be copied at all fails again in earnest
                sampler.dump(list(islice(items, BATCH_ITEMS)))
            times.append(budget.clock() + sampler.skipped_s - began)
            if budget.seconds_left() < 0:
                break
        return median_low(times) / BATCH_ITEMS


class _Sampler(Copier):
    """Skips the long containers inside the items, at a guess for their time."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.skipped_s = 0.0
        self._skipped: set[int] = set()

    def persistent_id(self, value: Any) -> Any:
        if type(value) not in SIZED or len(value) <= LONG:
            return None
        if id(value) not in self._skipped:
            self._skipped.add(id(value))
            if type(value) in TEXTS:
                self.budget.reserve(len(value))
            else:
                self.skipped_s += len(value) * NESTED_ITEM_S
        return True


class ThriftyCopier(Copier):
    """With a way to `explain` it, cuts a container that does not fit. Otherwise it fails."""

    def __init__(
        self, budget: Budget, estimates: Estimates, explain: Callable[[str], Message] | None
    ) -> None:
        super().__init__(budget, *estimates.settings)
        self._estimates, self._explain = estimates, explain
        self._stand_ins: dict[int, tuple[Any, Recipe | None]] = {}

    def persistent_id(self, value: Any) -> Any:
        """The one method that pickle calls for a built-in container."""
        if type(value) not in SIZED or len(value) <= LONG:
            return None
        if id(value) not in self._stand_ins:
            self._stand_ins[id(value)] = value, self._stand_in_for(value)
        stand_in = self._stand_ins[id(value)][1]
        if stand_in and self._explain:
            self.note_loss(self._explain(self.name), is_needed=False)
        return stand_in

    def _stand_in_for(self, value: Any) -> Recipe | None:
        if type(value) in TEXTS:
            sizes.check(value, self.budget)
            return None
        if _is_part_of_a_model(value):
            return None
        each, left = self._estimates.seconds_each(value), self.budget.seconds_left()
        if each * len(value) <= left:
            return None
        if self._explain is None or id(value) in self.indivisible:
            raise TooSlow
        reason = self._explain(self.name)
        if type(value) is not list:
            return Recipe((Uncopied, (reason,)))
        head = value[: max(int(min(HEAD_S, left / 4) / each), 0)]
        return Recipe((list, (), (len(value), reason), iter(head), None, pad))


def _items(container: Any) -> Iterator[Any]:
    return iter(container.items() if type(container) in MAPPINGS else container)


def _is_part_of_a_model(container: Any) -> bool:
    """Layers and weights are of use only all together, and are mostly in the memo already."""
    first = next(_items(container))
    parts = first if type(container) in MAPPINGS else (first,)
    return any(issubclass(type(part), (nn.Module, nn.Parameter)) for part in parts)
