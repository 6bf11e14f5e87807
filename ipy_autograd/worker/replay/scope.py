"""Chooses the cells to replay, and runs them under a trace."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace

from ipy_autograd.source.plan import Plan, unchanged_functions
from ipy_autograd.source.program import Program
from ipy_autograd.source.uses import uses_of
from ipy_autograd.trace.names import named_objects
from ipy_autograd.worker.replay.conditions import Conditions
from ipy_autograd.worker.replay.trial import Outcome, Run, Trial


@dataclass(frozen=True)
class ReplayScope:
    """A `wide` scope replays all that the last cell depends on; a narrow one trusts the copies.

    `graphs` name values whose graph could not be copied, and `uncopied` those that could not be
    copied at all. The user's kernel still has the latter, so only a trial must make them again.
    After a patch, `only` some cells are run, whatever the edits.
    """

    original: Program
    plan: Plan
    graphs: frozenset[str]
    uncopied: frozenset[str]
    wide: bool = False
    only: tuple[int, ...] = ()

    def rerun(self, program: Program) -> tuple[int, ...]:
        """What the user must run once the edits are in."""
        return self._to_run(program, self.graphs)

    def from_failure(self, program: Program) -> tuple[int, ...]:
        return self._to_run(program, self.graphs | self.uncopied)

    def cells(self, program: Program) -> tuple[int, ...]:
        chosen = self.only or self.from_failure(program)
        return tuple(sorted({*chosen, *self.plan.everything})) if self.wide else chosen

    def old_class(self, outcome: Outcome) -> str | None:
        """An edited class of which the trial's cells have left an old object."""
        program, namespace = outcome.trial.program, outcome.scene.namespace
        before = {site.text for site in self.original.walk(ast.ClassDef)}
        edited = {site.node.name for site in program.walk(ast.ClassDef) if site.text not in before}
        for _, value in named_objects(namespace) if edited else ():
            kind = type(value)
            is_ours = kind.__module__ == "__main__" and kind.__name__ in edited
            if is_ours and namespace.get(kind.__name__) is not kind:
                return kind.__name__
        return None

    def _to_run(self, program: Program, remake: frozenset[str]) -> tuple[int, ...]:
        changes = program.changes_from(self.original)
        edited = [change.cell for change in changes if change.cell]
        if any(change.file for change in changes):  # old instances keep the old module's classes
            return self.plan.everything
        plan = self.plan
        if edited:  # an edit may read names that the cell did not read before
            cells = sorted(key for key in program.sources if isinstance(key, int))
            plan = replace(plan, uses=uses_of(program.sources[n] for n in cells))
        steady = unchanged_functions(self.original, program, self.plan.everything)
        return plan.to_run(edited, remake, steady)


def observe(trial: Trial, run: Run) -> Outcome:
    """Run under a trace, and again with the hooks that the outcome turns out to need."""
    outcome = _with_hooks(replace(trial, traced=True), run)
    lifted = replace(
        trial,
        traced=True,
        saves=False,
        numeric=False,
        conditions=Conditions(),
        steps=1,
        tentative=False,
    )
    outcome.scene.permitted = lambda: run(lifted).scene
    return outcome


def _with_hooks(trial: Trial, run: Run) -> Outcome:
    outcome = run(trial)
    if trial.saves and "saved tensor hooks" in str(outcome.scene.error):  # torch.func refuses them
        return run(replace(trial, saves=False))
    scene = outcome.scene
    if scene.kind == "saved-modified" and not trial.saves:
        return run(replace(trial, saves=True))
    if not trial.nans and any(backward.nonfinite for backward in scene.trace.backwards):
        return run(replace(trial, nans=True))
    return outcome
