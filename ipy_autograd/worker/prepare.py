"""Makes a job from the kernel's state: which cells matter, and copies of what they read."""

from __future__ import annotations

import ast
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from ipy_autograd.options import Limits
from ipy_autograd.source.locator import Locator, is_users_file
from ipy_autograd.source.plan import Plan
from ipy_autograd.source.program import Program
from ipy_autograd.source.record import Record
from ipy_autograd.source.uses import uses_of
from ipy_autograd.worker.copies import make_copies
from ipy_autograd.worker.job import Job


def program_of(record: Record, namespace: dict[str, Any], last: int) -> Program:
    torch = sys.modules.get("torch")
    names = sorted((name for name, value in namespace.items() if value is torch), key=len)
    name = "torch" if "torch" in names else next(iter(names), None)
    return Program({n: cell.source for n, cell in record.cells.items() if n <= last}, name)


def prepare(
    record: Record,
    namespace: dict[str, Any],
    last: int,
    scratch: Path,
    limits: Limits,
    also: tuple[str, ...] = (),
) -> Job:
    program = program_of(record, namespace, last)
    uses = uses_of(program.sources[n] for n in sorted(record.cells) if n <= last)
    uses[last].reads |= set(also)
    plan = Plan(uses, last, record.superseded())
    wanted = [name for n in reversed(plan.everything) for name in sorted(uses[n].reads)]
    wanted.append(program.torch_name or "")
    path = str(scratch / "copies")
    copies = make_copies(namespace, wanted, path, Locator(record.origin), limits)
    cells = [program.sources[n] for n in plan.everything]
    imported = {name for cell in cells for name in _imported(cell.nodes)}
    copies = replace(copies, modules=frozenset(_libraries(imported | copies.modules)))
    return Job(program, plan, copies, limits, os.getcwd(), tuple(sys.path))


def _imported(nodes: list[ast.AST]) -> set[str]:
    names = [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    return {name.split(".")[0] for name in names}


def _libraries(names: set[str]) -> set[str]:
    """The names with the user's own modules replaced by what those import."""
    found, queue = set(), sorted(names - {"__main__", "", __name__.split(".")[0]})
    for name in queue:
        contents = vars(sys.modules[name]) if name in sys.modules else {}
        if not is_users_file(contents.get("__file__") or ""):
            found.add(name)
            continue
        for value in list(contents.values()):
            owner = value.__name__ if type(value) is type(sys) else getattr(value, "__module__", "")
            if (library := str(owner).split(".")[0]) and library not in queue:
                queue.append(library)
    return found
