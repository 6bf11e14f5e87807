"""Copies as many of the wanted names as one deadline allows, the light ones first.

All the names go into one pickle, so that they share what they shared. A name that fails spoils what
would follow it, but not what came before. So each attempt leaves a usable file, and another is
made only while there is time to get further.
"""

from __future__ import annotations

import gc
import os
import time
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from torch import nn

from ipy_autograd.model.settings import Limits
from ipy_autograd.snapshot import raw
from ipy_autograd.snapshot.budget import Budget, TooLarge, TooSlow, why_refused
from ipy_autograd.snapshot.containers import Estimates, ThriftyCopier
from ipy_autograd.snapshot.copies import Copier, Found
from ipy_autograd.snapshot.job import Copies
from ipy_autograd.snapshot.state import ProcessState
from ipy_autograd.source.locator import Locator
from ipy_autograd.torch_compat.private import unobserved
from ipy_autograd.torch_compat.tensors import is_tensor, is_trainable

FEW_BYTES = 8 << 20
# Shares of what is left: for pickling, as against writing the tensors; for telling the light
# names from the heavy; and for one name that is to count as light.
PICKLING, SORTING, LIGHT = 0.85, 0.25, 1 / 16
REPEAT_MARGIN = 1.5


@dataclass
class _Attempt:
    copier: Copier
    copied: dict[str, Found] = field(default_factory=dict)
    left: deque[str] = field(default_factory=deque)
    failure: type[Exception] | None = None  # of the first name that is left
    seconds: float = 0.0
    size: int = 0


def make_copies(
    namespace: dict[str, Any],
    wanted: Iterable[str],
    path: str,
    locator: Locator,
    limits: Limits,
    end: float,
    defers: bool = False,
) -> Copies:
    """Copy the wanted names, and the globals of the notebook's functions that they lead to.

    The `end` is by `time.monotonic`. With `defers`, large tensors go as shapes, and with their
    numbers only if those are few.
    """
    raw.forget_classes()
    with unobserved(), warnings.catch_warnings(), _no_collection():
        warnings.simplefilter("ignore")
        estimates = Estimates(namespace, locator, defers)
        return _Rationing(namespace, path, estimates, limits, end).copy(wanted)


def is_stateful(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, nn.Module):
        return bool(vars(value).get("_parameters") or vars(value).get("_modules"))
    return issubclass(kind, torch.optim.Optimizer) or (is_tensor(value) and is_trainable(value))


@contextmanager
def _no_collection() -> Iterator[None]:
    """One collection in a notebook of many objects can take all the time that there is."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Rationing:
    def __init__(
        self,
        namespace: dict[str, Any],
        path: str,
        estimates: Estimates,
        limits: Limits,
        end: float,
    ) -> None:
        self._namespace, self._path, self._estimates = namespace, path, estimates
        self._limits, self._most_bytes = limits, limits.copy_limit_mb << 20
        self._end = end
        self._deadline = time.perf_counter() + PICKLING * (end - time.monotonic())
        self._refused: dict[str, type[Exception]] = {}
        self._light: set[str] = set()
        self._too_slow = cache(lambda name: why_refused(name, TooSlow, limits))

    def copy(self, wanted: Iterable[str]) -> Copies:
        order = [name for name in dict.fromkeys(wanted) if self._is_variable(name)]
        best = self._attempt(order, self._path, only_light=True)
        if best.failure:
            self._light.update(best.copied)
            order = [*best.copied, *self._light_first(best)]
        while best.failure and self._seconds_left() > REPEAT_MARGIN * best.seconds:
            order = [name for name in order if name not in self._refused]
            attempt = self._attempt(order, self._path + ".next", only_light=False)
            order = [*attempt.copied, *attempt.left]
            if attempt.failure:
                self._refused[attempt.left[0]] = attempt.failure
            if len(attempt.copied) < len(best.copied):
                os.remove(self._path + ".next")
                break
            os.replace(self._path + ".next", self._path)
            best = attempt
        return self._finish(best, order)

    def _is_variable(self, name: str) -> bool:
        return name in self._namespace and name != "get_ipython"

    def _seconds_left(self) -> float:
        return self._deadline - time.perf_counter()

    def _attempt(self, order: list[str], path: str, *, only_light: bool) -> _Attempt:
        explain = None if only_light else self._too_slow
        began, seen = time.perf_counter(), {*order, *self._refused}
        with open(path, "wb") as file:
            budget = Budget(file, self._most_bytes, self._deadline)
            attempt = _Attempt(ThriftyCopier(budget, self._estimates, explain), left=deque(order))
            while attempt.left:
                name = attempt.left[0]
                if only_light:
                    budget.start_value(LIGHT, LIGHT)
                else:
                    budget.start_value(self._share(name, len(attempt.left)))
                try:
                    attempt.copied[name] = found = attempt.copier.copy(name)
                except OSError:  # not the value's doing: the disk is full, say
                    raise
                except Exception as error:  # a limit, or what an object raises to refuse
                    attempt.failure = type(error)
                    file.truncate(attempt.size)
                    break
                attempt.copier.storages.end_value()
                attempt.seconds, attempt.size = time.perf_counter() - began, file.tell()
                attempt.left.popleft()
                more = {name for name in found.globals if self._is_variable(name)} - seen
                seen |= more
                attempt.left.extendleft(sorted(more))
        return attempt

    def _light_first(self, first: _Attempt) -> list[str]:
        """Try each name that is left on its own, briefly. Of the heavy ones, models come first."""
        names = list(first.left)
        end = time.perf_counter() + SORTING * self._seconds_left()
        copier = None
        for name in names[1:]:
            if (left := end - time.perf_counter()) <= 0:
                break
            if copier is None:
                budget = Budget(None, self._most_bytes, self._deadline)
                copier = ThriftyCopier(budget, self._estimates, None)
            budget.start_value(min(LIGHT, left / 4 / max(self._seconds_left(), left)), LIGHT)
            try:
                copier.copy(name)
                self._light.add(name)
            except (TooLarge, TooSlow):
                copier = None
            except Exception as error:
                copier, self._refused[name] = None, type(error)
        if first.failure and not issubclass(first.failure, (TooLarge, TooSlow)):
            self._refused[names[0]] = first.failure
        return sorted(names, key=lambda name: (name not in self._light, not self._is_model(name)))

    def _is_model(self, name: str) -> bool:
        return is_stateful(self._namespace[name])

    def _share(self, name: str, waiting: int) -> float:
        """Once a name has used up its time in vain, the rest get equal shares."""
        if name in self._light or self._is_model(name):
            return 1.0
        if is_tensor(self._namespace[name]):  # its size is known before any time is spent
            return 1.0
        return 1 / min(waiting, 8 if TooSlow in self._refused.values() else 2)

    def _finish(self, attempt: _Attempt, order: list[str]) -> Copies:
        count, large = attempt.copier.storages.write(self._path, ProcessState.read(), self._end)
        copied = dict(list(attempt.copied.items())[:count])
        missing = dict.fromkeys([*order, *attempt.copied, *attempt.left], TooSlow) | self._refused
        refused = {name: error for name, error in missing.items() if name not in copied}
        reasons = {name: found.reason for name, found in copied.items() if found.reason}
        optional = {name for name in reasons if not copied[name].must_be_remade}
        optional |= {name for name, error in refused.items() if error is TooSlow}
        reasons |= {name: why_refused(name, error, self._limits) for name, error in refused.items()}
        is_deferred = large.size > min(FEW_BYTES, self._most_bytes)
        if not is_deferred:
            large(float("inf"))
        return Copies(
            path=self._path,
            names=tuple(copied),
            graphs=frozenset(name for name, found in copied.items() if found.has_graph),
            uncopied=reasons,
            stateful=frozenset(),
            modules=frozenset(module for found in copied.values() for module in found.modules),
            moved_to_cpu=attempt.copier.moved,
            oversized=frozenset(name for name, error in refused.items() if error is TooLarge),
            optional=frozenset(optional),
            notes=tuple(note for found in copied.values() for note in found.notes),
            is_large=is_deferred or large.has_meta,
            deferred_bytes=large.size if is_deferred else 0,
            send_values=large if is_deferred else None,
        )
