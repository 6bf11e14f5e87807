"""Takes a snapshot of the kernel's state: which cells matter, and copies of what they read."""

from __future__ import annotations

import os
import sys
import uuid
from dataclasses import replace
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from ipy_autograd.model.settings import Limits
from ipy_autograd.snapshot.copies import make_copies
from ipy_autograd.snapshot.job import Snapshot
from ipy_autograd.snapshot.libraries import libraries_used
from ipy_autograd.source.locator import Locator
from ipy_autograd.source.plan import Plan
from ipy_autograd.source.program import Program
from ipy_autograd.source.record import Record
from ipy_autograd.source.uses import uses_of


def program_of(record: Record, namespace: dict[str, Any], last: int) -> Program:
    torch = sys.modules.get("torch")
    names = sorted((name for name, value in namespace.items() if value is torch), key=len)
    name = "torch" if "torch" in names else next(iter(names), None)
    return Program({n: cell.source for n, cell in record.cells.items() if n <= last}, name)


def plan_of(record: Record, program: Program, last: int) -> Plan:
    uses = uses_of(program.sources[n] for n in sorted(record.cells) if n <= last)
    return Plan(uses, last, record.superseded(), _repeats(record, last))


def take_snapshot(
    record: Record,
    namespace: dict[str, Any],
    last: int,
    scratch: Path,
    limits: Limits,
    also: tuple[str, ...] = (),
    defers: bool = False,
) -> Snapshot:
    program = program_of(record, namespace, last)
    plan = plan_of(record, program, last)
    uses = plan.uses
    uses[last].reads |= set(also)
    wanted = [name for n in reversed(plan.everything) for name in sorted(uses[n].reads)]
    wanted.append(program.torch_name or "")
    # Imports go first: they always load, and a value that does not takes the later ones with it.
    wanted.sort(key=lambda name: not _is_imported(namespace.get(name)))
    path = str(scratch / f"copies-{uuid.uuid4().hex}")  # the last ones may still be mapped
    copies = make_copies(namespace, wanted, path, Locator(record.origin), limits, defers)
    cells = [program.sources[n] for n in plan.everything]
    copies = replace(copies, modules=libraries_used(cells, copies.modules))
    return Snapshot(
        program=program,
        plan=plan,
        copies=copies,
        working_folder=os.getcwd(),
        import_path=tuple(sys.path),
        environment=dict(os.environ),
    )


def _is_imported(value: Any) -> bool:
    kind = type(value)
    is_code = kind is FunctionType or issubclass(kind, type)
    return issubclass(kind, ModuleType) or is_code and value.__module__ != "__main__"


def _repeats(record: Record, last: int) -> frozenset[int]:
    """Earlier runs of the last cell."""
    cell = record.cells[last]
    return frozenset(
        n
        for n, other in record.cells.items()
        if n < last
        and (other.source.typed == cell.source.typed or cell.cell_id == (other.cell_id or ""))
    )
