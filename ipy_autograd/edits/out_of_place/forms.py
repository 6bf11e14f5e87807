"""An in-place write as code that builds a new tensor: the candidates, best first."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from ipy_autograd.edits.expressions import Unsupported, key, stored
from ipy_autograd.edits.out_of_place import rebinding, statements
from ipy_autograd.edits.out_of_place.rebinding import Change
from ipy_autograd.edits.out_of_place.steps import Steps
from ipy_autograd.edits.out_of_place.writes import (
    chain_top,
    is_place,
    pure,
    root_of,
    target_of,
    written_by,
)
from ipy_autograd.edits.vectorise import kept
from ipy_autograd.edits.vectorise.nest import vectorised
from ipy_autograd.model.message import Message, message
from ipy_autograd.source.calls import called
from ipy_autograd.source.site import Site
from ipy_autograd.source.text import Edit
from ipy_autograd.source.value_info import InfoOf

MOST = 8
IDIOM = re.compile(r"torch\.where|\b(\w*scatter\w*|index_(put|add|copy|fill)|masked_fill)(?=\()")


@dataclass(frozen=True)
class Rewrite:
    title: Message
    edits: tuple[Edit, ...]


def rewrites(write: Site, info: InfoOf, *, keep_original: bool = False) -> Iterator[Rewrite]:
    """Candidates for the statement or call that wrote. None of them has been run.

    With `keep_original` the written tensor stays as it is under its name, and the code after the
    write reads the result under a new one.
    """
    seen: set[frozenset[Edit]] = set()
    for rewrite in _Candidates(write, info, keep_original).all():
        if frozenset(rewrite.edits) not in seen and len(seen) < MOST:
            seen.add(frozenset(rewrite.edits))
            yield rewrite


class _Candidates:
    def __init__(self, write: Site, info: InfoOf, keep_original: bool) -> None:
        self.write = chain_top(write) if isinstance(write.node, ast.Call) else write
        self.function = called(write).rstrip("_")
        self.statement, self.info, self.keep_original = write.statement, info, keep_original
        self.target = target_of(self.write.node)
        # Loops around a backward pass are no part of one forward pass.
        self.loops = [loop for loop in write.loops if not rebinding.is_training(loop)]

    def steps(self) -> Steps:
        return Steps(self.write, self.info)

    def all(self) -> Iterator[Rewrite]:
        if self.target is None:
            yield from self.copied_argument()
            return
        found = kept.lineage(self.steps(), self.target)
        tiers: list[Callable[[kept.Lineage], Iterator[Rewrite]]]
        if isinstance(self.write.node, ast.Call) and not isinstance(
            self.write.parent.node, ast.Expr
        ):
            tiers = [self.in_expression, self.copied]
        elif found.loops:
            tiers = [self.whole_loops, self.row_by_row, self.kept_loop, self.copied, self.alone]
        else:
            tiers = [self.whole_loops, self.written_back, self.together, self.alone]
            tiers += [self.written_back_anyway, self.kept_loop, self.copied]
        for tier in tiers:
            with suppress(Unsupported):
                yield from tier(found)

    def built(self, steps: Steps, changes: list[Change]) -> Rewrite:
        # The title is about the write at fault: the others are left out if they prove harmless.
        own = [change for change in changes if change.statement.contains(self.statement)] or changes
        idioms = [match[0] for match in IDIOM.finditer("\n".join(c.text for c in own))]
        name = own[0].root
        title = message("Build `{name}` out of place", name=name)
        if idioms:
            title = message("Build `{name}` with {function}", name=name, function=idioms[-1])
        edits = rebinding.edits(steps, changes, keep_original=self.keep_original)
        return Rewrite(title, tuple(edits))

    def whole_loops(self, found: kept.Lineage) -> Iterator[Rewrite]:
        for loop in reversed(self.loops):
            steps = self.steps()
            try:
                change = vectorised(steps, loop, found.root)
            except Unsupported:
                continue
            others = self.others(steps, besides=loop)
            if others:
                yield self.built(steps, sorted([change, *others], key=lambda c: c.statement.span))
            yield self.built(steps, [change])
            return

    def others(self, steps: Steps, besides: Site) -> list[Change]:
        near = [s for s in statements.neighbours(steps, self.statement) if not besides.contains(s)]
        return [c for s in near for c in islice(statements.changes(steps, s), 1)]

    def written_back(self, found: kept.Lineage) -> Iterator[Rewrite]:
        if rebinding.read_later(self.statement, self.steps().value(found.root).text):
            yield from self.written_back_anyway(found)

    def written_back_anyway(self, found: kept.Lineage) -> Iterator[Rewrite]:
        """Rewrites that also update the base of a view, since a later cell may read it."""
        steps = self.steps()
        if change := next(statements.changes(steps, self.statement, through_views=True), None):
            yield self.built(steps, [change])

    def row_by_row(self, found: kept.Lineage) -> Iterator[Rewrite]:
        steps = self.steps()
        near = statements.neighbours(steps, self.statement)
        near = [s for s in near if found.loops[0][0].contains(s)]
        changes = [c for s in near for c in islice(statements.changes(steps, s), 1)]
        name = steps.value(found.root).text
        if changes and not rebinding.needs_new_name(steps, name, keep_original=self.keep_original):
            edits = kept.row_by_row(steps, found, changes)
            yield Rewrite(
                message("Build `{name}` row by row with select_scatter", name=name), tuple(edits)
            )

    def together(self, found: kept.Lineage) -> Iterator[Rewrite]:
        steps = self.steps()
        near = statements.neighbours(steps, self.statement)
        changes = [c for s in near for c in islice(statements.changes(steps, s), 1)]
        if len(changes) > 1:
            yield self.built(steps, changes)

    def alone(self, found: kept.Lineage) -> Iterator[Rewrite]:
        for rank in range(2):
            steps = self.steps()
            if change := next(islice(statements.changes(steps, self.statement), rank, None), None):
                yield self.built(steps, [change])

    def in_expression(self, found: kept.Lineage) -> Iterator[Rewrite]:
        """Rewrites of a call whose result is used, and whose target may be read again too."""
        write, steps = self.write, self.steps()
        root = root_of(steps, self.target or write.node)
        between = [s.node for s in write.ancestors() if self.statement.contains(s)]
        runs_once = isinstance(
            self.statement.node, (ast.Assign, ast.AugAssign, ast.Expr)
        ) and not any(
            isinstance(node, (ast.Lambda, ast.IfExp, ast.BoolOp)) or hasattr(node, "generators")
            for node in between
        )
        if runs_once and root is self.target and is_place(root):
            name = steps.value(root).text
            is_rebound = key(root) in stored(self.statement.node)
            keeps = rebinding.needs_new_name(steps, name, keep_original=self.keep_original)
            if rebinding.read_later(self.statement, name) and not is_rebound and not keeps:
                edits = (
                    self.statement.insert_before(f"{name} = {pure(write)}"),
                    write.replace(name),
                )
                yield Rewrite(message("Build `{name}` out of place", name=name), edits)
        yield Rewrite(
            message("Call `{function}` out of place", function=self.function),
            (write.replace(pure(write)),),
        )

    def kept_loop(self, found: kept.Lineage) -> Iterator[Rewrite]:
        if not self.loops:
            return
        steps = self.steps()
        indexed, copies = (
            kept.by_index(steps, found),
            kept.copied_reads(steps, self.loops[-1], found),
        )
        name = steps.value(found.root).text
        if indexed:
            reading = "Loop over `{name}` by index, and read from copies"
            copying = "Loop over `{name}` by index, on a copy"
        else:
            reading = "Keep the loop over `{name}`, and read from copies"
            copying = "Keep the loop over `{name}`, on a copy"
        edits = [*indexed, *copies]
        if edits and not self.keep_original:
            template = reading if copies else "Loop over `{name}` by index"
            yield Rewrite(message(template, name=name), tuple(edits))
        if edits:
            yield Rewrite(message(copying, name=name), self.on_copy(steps, found, edits))

    def copied(self, found: kept.Lineage) -> Iterator[Rewrite]:
        steps = self.steps()
        name = steps.value(found.root).text
        title = message("Write into a copy of `{name}`", name=name)
        if self.write.scope != self.statement.scope or isinstance(found.root, ast.Call):
            yield Rewrite(title, (self.write.at(found.root).append(".clone()"),))
            return
        yield Rewrite(title, self.on_copy(steps, found, []))
        own = root_of(steps, self.target or found.root)
        if (self.loops or own is not found.root) and not found.loops and is_place(own):
            name = steps.value(own).text
            edits = rebinding.copy_before(
                steps, self.statement, name, keep_original=self.keep_original
            )
            yield Rewrite(message("Copy `{name}` just before the write", name=name), tuple(edits))

    def on_copy(self, steps: Steps, found: kept.Lineage, edits: list[Edit]) -> tuple[Edit, ...]:
        """The edits, after a copy that is taken before any view and any loop that writes it."""
        name, first = steps.value(found.root).text, found.first_view or self.statement
        if not is_place(found.root):
            raise Unsupported
        for loop in self.loops:
            if loop.contains(first) and not stored(loop.node) & set(re.findall(r"\w+", name)):
                first = loop
        return tuple(
            rebinding.copy_before(steps, first, name, edits, keep_original=self.keep_original)
        )

    def copied_argument(self) -> Iterator[Rewrite]:
        """Clone the argument of a call that hides its write, as an `inplace=True` layer does."""
        node = self.write.node
        if isinstance(node, ast.Call) and not written_by(node):
            for given in node.args:
                if self.steps().value(given).is_tensor:
                    site = self.write.at(given)
                    yield Rewrite(
                        message("Pass a copy of `{name}`", name=site.text),
                        (site.append(".clone()"),),
                    )
