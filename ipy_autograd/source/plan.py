"""Which cells must run again to bring back a failure, or to put an edit to work."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from ipy_autograd.source.program import Program
from ipy_autograd.source.uses import MODES, TRAINING, Uses


@dataclass(frozen=True)
class Plan:
    """`last` is the cell under diagnosis. Superseded runs count only for the names they bound,
    and `repeats`, the earlier runs of the last cell, count for nothing.

    `twins` maps a run to the latest one of the same cell with the same text, which stands for it.
    """

    uses: dict[int, Uses]
    last: int
    superseded: frozenset[int] = frozenset()
    repeats: frozenset[int] = frozenset()
    failed: frozenset[int] = frozenset()
    twins: dict[int, int] = field(default_factory=dict)

    def binder(self, name: str, before: int) -> int | None:
        return max((n for n in self._binders.get(name, ()) if n < before), default=None)

    @cached_property
    def _binders(self) -> dict[str, list[int]]:
        binders: dict[str, list[int]] = {}
        for n, uses in self.uses.items():
            for name in () if n in self.repeats else uses.binds:
                binders.setdefault(name, []).append(n)
        return binders

    @cached_property
    def everything(self) -> tuple[int, ...]:
        """The last cell and all that it depends on. Imports travel by name, without their cell."""
        chosen, needed = [self.last], set(self.uses[self.last].reads)
        earlier = {n for n in self.uses if n < self.last} - self.repeats
        for n in sorted(earlier, reverse=True):
            uses = self.uses[n]
            changes = set() if n in self.superseded else uses.changes - {TRAINING}
            wanted = (uses.binds - uses.imports | changes) & needed
            wanted |= changes & self.uses[self.last].behind - {MODES}
            needed -= uses.binds
            if wanted:
                chosen.append(n)
                needed |= uses.reads | {MODES}
        return tuple(reversed(chosen))

    def to_run(
        self, edited: Iterable[int], remake: Iterable[str], steady: Iterable[str] = ()
    ) -> tuple[int, ...]:
        """The edited cells, those that make the names in `remake`, what follows from them, and
        the last cell. Binding a `steady` name again gives no reason to run its readers."""
        chosen, remake, steady = {self.last, *edited}, set(remake), set(steady)
        chosen |= {n for n in self.everything if self.twins.get(n) in chosen}
        while True:
            before = set(chosen)
            for n in before:
                chosen |= self._makers(n, remake)
            dirty: set[str] = set()
            for n in sorted({*self.everything, *chosen}):
                uses = self.uses[n]
                if (uses.reads | uses.binds) & dirty:
                    chosen.add(n)
                if n in chosen:
                    dirty |= uses.binds - uses.imports - steady
            if chosen == before:
                return tuple(sorted(chosen))

    def _makers(self, cell: int, remake: set[str]) -> set[int]:
        """The cells that made what this one read, where today's value will not do."""
        uses, makers = self.uses[cell], set()
        spent = uses.deletes if cell == self.last else uses.deletes | uses.replaces
        for name in uses.reads:
            maker = self.binder(name, cell)
            if maker is None or name in self.uses[maker].imports:
                continue
            is_rebound = self.binder(name, self.last) not in (maker, cell)
            if name in remake or name in spent or is_rebound:
                makers.add(maker)
        return makers

    def stepped_on(self, name: str) -> bool:
        """Whether a cell that ran to its end reads as if it trained what the name holds."""
        maker = self.binder(name, self.last) or 0
        return any(
            {name, TRAINING} <= uses.changes
            for n, uses in self.uses.items()
            if maker <= n < self.last and n not in self.failed
        )

    def made_anew(self, names: Iterable[str], rerun: Iterable[int]) -> tuple[str, ...]:
        """Those of the names that the `rerun` cells build again, or give a new part."""
        built = {name for n in rerun if n in self.uses for name in self.uses[n].builds}
        return tuple(sorted(built.intersection(names)))


def unchanged_functions(old: Program, new: Program, cells: Iterable[int]) -> set[str]:
    """Functions that the cells define just as before the edit."""

    def definitions(program: Program) -> set[tuple[str, str]]:
        bodies = (program.sources[n].tree.body for n in cells)
        return {(f.name, ast.dump(f)) for b in bodies for f in b if isinstance(f, ast.FunctionDef)}

    before, after = definitions(old), definitions(new)
    return {name for name, _ in after} - {name for name, _ in after - before}
