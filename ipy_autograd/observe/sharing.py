"""The part of a graph that two backward passes have in common, and how it came to be shared."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from torch import Tensor

from ipy_autograd.observe.events import Operation, Step, Value
from ipy_autograd.observe.routes import behind, leaves_behind, tracked_parents
from ipy_autograd.observe.scene import Scene
from ipy_autograd.source.site import Site

Graph = dict[Value, Value | None]
LOOKED_BACK = 12


@dataclass(eq=False)
class Sharing:
    """`first` ran over `first_graph` before `second` failed on `second_graph`."""

    scene: Scene
    first: Operation
    second: Operation
    first_graph: Graph
    second_graph: Graph

    @cached_property
    def shared(self) -> set[Value]:
        return {v for v in self.second_graph if v in self.first_graph and not v.is_leaf}

    def edge(self, graph: Graph) -> list[tuple[Value, Operation | None]]:
        """The shared values that a graph's own part takes in, each with the call that does."""
        found: list[tuple[Value, Operation | None]] = []
        for value, fed in graph.items():
            if value not in self.shared:
                found += [(p, value.maker) for p in tracked_parents(value) if p in self.shared]
            elif fed is None:
                found.append((value, None))
        return found

    @cached_property
    def frontier(self) -> list[Value]:
        """Where the second pass enters the shared part, at values that cost something first."""
        values = list(dict.fromkeys(value for value, _ in self.edge(self.second_graph)))
        return sorted(values, key=lambda value: -value.maker.index if value.maker else 0)

    @cached_property
    def leaves(self) -> dict[int, Tensor]:
        return leaves_behind(self.frontier)

    @cached_property
    def steps_between(self) -> list[Step]:
        steps = self.scene.trace.steps
        return [s for s in steps if self.first.index < s.operation.index < self.second.index]

    @cached_property
    def loop(self) -> Site | None:
        """The innermost loop around the failing backward, in whichever frame."""
        return next((site.loops[0] for site in self.scene.stack(self.second) if site.loops), None)

    def in_loop(self, operation: Operation) -> bool:
        loop = self.loop
        return loop is not None and any(map(loop.contains, self.scene.stack(operation)))

    def in_loop_site(self, site: Site) -> bool:
        """Whether the loop may have run it: it stands in the loop, or in a function."""
        loop = self.loop
        return loop is None or loop.contains(site) or site.scope != loop.scope

    @cached_property
    def pattern(self) -> Literal["carried", "once", "two losses"]:
        """Carried over from an earlier round; made once for all rounds; or used twice in one."""
        maker = self.frontier[0].maker
        if maker is None:
            return "once"
        since = self.scene.trace.operations[self.first.index : self.second.index]
        if any(operation.stack == maker.stack for operation in since):
            return "carried"
        if self.first.stack == self.second.stack:
            return "carried" if self.in_loop(maker) else "once"
        return "once" if self.in_loop(self.first) and not self.in_loop(maker) else "two losses"


def find_sharing(scene: Scene) -> Sharing | None:
    second = scene.failed
    if second is None or second.name not in ("backward", "grad"):
        return None
    graph = behind(_roots(second))
    passes = [o for o in scene.trace.operations[: second.index] if o.name in ("backward", "grad")]
    freeing = [
        o
        for o in passes
        if not o.constants.get("retain_graph") and not o.constants.get("create_graph")
    ]
    for first in reversed((freeing if scene.kind == "second-backward" else passes)[-LOOKED_BACK:]):
        sharing = Sharing(scene, first, second, behind(_roots(first)), graph)
        if sharing.shared:
            return sharing
    return None


def _roots(operation: Operation) -> tuple[Value, ...]:
    return operation.inputs if operation.name == "backward" else operation.inputs[:1]


def beside(scene: Scene, operation: Operation | None, anchor: Site) -> Site | None:
    """The statement through which an operation was reached from the anchor's own scope."""
    top_level = isinstance(anchor.scope.node, ast.Module)
    for site in scene.stack(operation) if operation else ():
        scope = site.statement.scope
        if scope == anchor.scope or top_level and isinstance(scope.node, ast.Module):
            return site.statement
    return None
