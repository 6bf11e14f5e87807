"""Plans how a fix goes into the live objects, and tests that plan on copies of them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from ipy_autograd.model.message import Message, message
from ipy_autograd.model.report import Fix, Patch
from ipy_autograd.snapshot.job import Job
from ipy_autograd.snapshot.patch.definitions import IMPORTS, Rewrite
from ipy_autograd.snapshot.patch.live import CannotPatch
from ipy_autograd.snapshot.patch.summary import described
from ipy_autograd.source.scripts import last_script
from ipy_autograd.source.site import FUNCTIONS
from ipy_autograd.source.uses import TRAINING
from ipy_autograd.worker.built_objects import Built, built_otherwise
from ipy_autograd.worker.replay.patching import Patching, edits_to_patch
from ipy_autograd.worker.replay.scope import ReplayScope
from ipy_autograd.worker.replay.trial import Outcome, Run, Trial, describe_error
from ipy_autograd.worker.verify.chain import Faulty
from ipy_autograd.worker.verify.search import Search, Tested
from ipy_autograd.worker.verify.verdict import Refuted, Verified

COMPARED = "Tested on copies: after the patch, {cells} passed the same comparison as the fix."
RAN = "Tested on copies: after the patch, {cells} ran without the fault."
NOT_ENOUGH = "On copies, new code in the live objects was not enough. {reason}"
REBUILT = "The fix builds `{path}` otherwise, and a patch only changes code and plain attributes."
OLD_GRAPH = (
    "{holder} holds a graph that the old code made, "
    "and the cells that would make it anew also build or train the model."
)


class PatchPlanner:
    """`tested` ran without a fault as `fix`, after the cells that build the objects anew."""

    def __init__(
        self, job: Job, run: Run, scope: ReplayScope, base: Trial, tested: Tested, fix: Fix
    ) -> None:
        self._job, self._run, self._scope, self._base = job, run, scope, base
        self._tested, self._fix, self._last = tested, fix, job.plan.last
        self._fixed = tested.chain[-1].after
        self._edits = edits_to_patch(self._fixed, scope.original, self._last)
        self._rewrites = list(map(Rewrite, self._edits))

    def plan(self) -> Patch | None:
        """Returns None if copies cannot tell whether a patch works. One with no use is empty."""
        script = last_script(self._fixed.sources[self._last])
        if script and any(edit.file == script.path for edit in self._edits):
            return None  # each run reads it anew
        refusal: Message | None = None
        try:
            for patch in dict.fromkeys(self._plans()):
                if patch.rerun == self._fix.rerun:
                    return Patch(rerun=patch.rerun)
                if not self._fails_unpatched(patch):
                    return None
                result = self._test(patch)
                if isinstance(result, Patch):
                    return described(result)
                refusal = result
        except CannotPatch as error:
            refusal = error.reason
        return Patch(refusal=str(refusal)) if refusal else None

    def _plans(self) -> Iterator[Patch]:
        """The least first: only the failing cell is run, and only functions change."""
        harmless = tuple(n for n in self._fix.rerun[:-1] if self._is_harmless(n))
        statements = {each.before.key for each in self._rewrites if each.edits_statements}
        is_in_build = any(each.edits_constructor for each in self._rewrites)
        is_in_build |= not statements.issubset(harmless)
        reruns = [(*harmless, self._last)]
        if statements.isdisjoint(harmless):
            reruns.insert(0, (self._last,))
        for rerun in reruns:
            patch = Patch(edits=self._edits, rerun=rerun)
            if not is_in_build:
                yield patch
            if self._built.rebuilt:
                raise CannotPatch(message(REBUILT, path=self._built.rebuilt))
            yield replace(patch, settings=self._built.settings, cloned=self._built.cloned)

    @cached_property
    def _built(self) -> Built:
        return built_otherwise(self._job, self._run, self._tested.trial)

    def _is_harmless(self, cell: int) -> bool:
        """Whether a cell computes something, and to judge by its text neither builds nor trains."""
        uses, body = self._job.plan.uses[cell], self._fixed.sources[cell].tree.body
        if all(isinstance(node, (*FUNCTIONS, *IMPORTS, ast.ClassDef)) for node in body):
            return False
        if TRAINING in uses.changes or uses.replaces or uses.deletes:
            return False
        return not self._job.plan.made_anew(self._job.copies.stateful, [cell])

    def _trial(self, patch: Patch, keeps_old_graphs: bool = False) -> Trial:
        """What could not be copied has to be made again, though the kernel still has it."""
        cells = tuple(sorted({*patch.rerun, *self._job.plan.to_run((), self._scope.uncopied)}))
        patching = Patching(patch=patch, fixed=self._fixed, keeps_old_graphs=keeps_old_graphs)
        return replace(self._base, program=self._fixed, cells=cells, fresh=False, patching=patching)

    def _fails_unpatched(self, patch: Patch) -> bool:
        """A check counts only if the copies would fail it without the patch."""
        trial = self._trial(Patch(rerun=patch.rerun), keeps_old_graphs=True)
        if self._job.check or set(self._base.cells) <= set(trial.cells):
            return True
        return _has_fault(self._run(replace(trial.plain(), program=self._scope.original)))

    def _test(self, patch: Patch) -> Patch | Message:
        """Returns the patch with its check, or why it will not do."""
        if lost := self._weight_lost_by(patch):
            template = "Running {cells} again would change `{path}`."
            return message(template, cells=_listed(patch.rerun[:-1]), path=lost)
        if not isinstance(freed := self._free_of_old_graphs(patch), Patch):
            return freed
        trial = self._trial(freed)
        scope = replace(self._scope, wide=False, only=trial.cells)
        search = Search(scope, trial, self._run, bool(self._job.check), set(), lambda chain: None)
        result = search.test(self._tested.chain)
        if isinstance(result, Faulty):
            left = message("A fault remains: {fault}.", fault=result.fault.title)
            return message(NOT_ENOUGH, reason=left)
        if isinstance(result.verdict, Refuted) or result.behaviour is None:
            assert not isinstance(result.verdict, Verified)
            return message(NOT_ENOUGH, reason=result.verdict.reason)
        template = COMPARED if isinstance(result.verdict, Verified) else RAN
        return replace(freed, check=str(message(template, cells=_listed(patch.rerun))))

    def _weight_lost_by(self, patch: Patch) -> str | None:
        if not (earlier := patch.rerun[:-1]):
            return None
        trial = replace(self._trial(patch).plain(), cells=earlier, steps=self._base.earlier_steps)
        patched = self._run(trial).patched
        assert patched
        return patched.lost_weight()

    def _free_of_old_graphs(self, patch: Patch) -> Patch | Message:
        """An old graph may go only where the fixed code itself keeps none."""
        if not self._job.copies.graphs:
            return patch
        outcome = self._run(self._trial(patch, keeps_old_graphs=True).plain())
        if not _has_fault(outcome):
            return patch
        fixed, patched = self._tested.behaviour, outcome.patched
        assert fixed and patched
        plain = fixed.values.keys() - fixed.tracked
        freed = replace(patch, detached=tuple(p for p in patched.with_old_graph if p in plain))
        trial = self._trial(freed, keeps_old_graphs=True).plain()
        if freed.detached and not _has_fault(self._run(trial)):
            return freed
        if patched.has_entered_old_graph or outcome.scene.error is None:
            return message(OLD_GRAPH, holder=patched.entered_through or message("A tensor"))
        error = describe_error(outcome.scene.error)
        return message(NOT_ENOUGH, reason=message("It still raises {error}.", error=error))


def _has_fault(outcome: Outcome) -> bool:
    assert outcome.patched
    return outcome.scene.kind is not None or outcome.patched.has_entered_old_graph


def _listed(cells: tuple[int, ...]) -> str:
    return ", ".join(f"In[{cell}]" for cell in cells)
