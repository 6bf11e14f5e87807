"""The only place where a fix is called verified."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ipy_autograd.model.message import Message, message
from ipy_autograd.worker.replay.batches import SAMPLES
from ipy_autograd.worker.replay.trial import Outcome, Run, Trial, describe_error
from ipy_autograd.worker.verify import effects
from ipy_autograd.worker.verify.behaviour import Behaviour
from ipy_autograd.worker.verify.chain import Chain, Link, conditions_for
from ipy_autograd.worker.verify.evidence import Evidence
from ipy_autograd.worker.verify.goal_checks import check_goal
from ipy_autograd.worker.verify.reference import References
from ipy_autograd.worker.verify.verdict import Refuted, Unverified, Verdict, Verified
from ipy_autograd.worker.verify.witnessing import Witnessing

CHANGES_MODEL = "It runs cleanly, but only you know whether this is what the code should compute."


class Judge:
    def __init__(self, run: Run) -> None:
        self._run, self.references = run, References(run)

    def verdict(self, chain: Chain, outcome: Outcome, real: Behaviour) -> Verdict:
        """Judges a fix whose plain run, `outcome`, has ended without a fault of its own."""
        objections, confirmed, changes = self._weigh(chain, outcome, real)
        if refuted := next((each for each in objections if isinstance(each, Refuted)), None):
            return refuted
        if objections or not all(link.has_exact_witness for link in chain):
            faulty = self._unedited(chain[0], outcome.trial)
            changes = [*effects.since_the_fault(real, faulty), *changes]
        listed = tuple(dict.fromkeys(changes))
        doubts = [each for each in objections if isinstance(each, Unverified)]
        if doubt := next(iter(doubts), None) or self._doubt(chain, outcome):
            return replace(doubt, effects=listed)
        witnesses = [_came_back(outcome), *confirmed, *_limits(outcome)]
        return Verified(witnesses=tuple(dict.fromkeys(witnesses)), effects=listed)

    def of_error(self, chain: Chain, outcome: Outcome) -> Refuted | Unverified:
        """An error that no rule explains refutes the edit, unless the original has it too."""
        assert outcome.scene.error
        words = {"cell": outcome.failed_cell, "error": describe_error(outcome.scene.error)}
        trial = outcome.trial.plain()
        original = self.references.of(trial, chain[0].before, conditions_for(chain))
        if outcome.scene.kind is not None or original.error != words["error"]:
            return Refuted(reason=message("In[{cell}] then raises {error}.", **words), raises=True)
        reason = "It gets past the error. On copies, In[{cell}] then raises {error}, edit or not."
        if outcome.cut:
            reason = "It gets past the error. With its loops cut short, In[{cell}] raises {error}."
        return Unverified(reason=message(reason, **words), needs_values=True)

    def _weigh(
        self, chain: Chain, outcome: Outcome, real: Behaviour
    ) -> tuple[list[Refuted | Unverified], list[Message], list[Message]]:
        """Returns objections, what was confirmed, and effects. Each link is judged alone."""
        objections: list[Refuted | Unverified] = []
        confirmed: list[Message] = []
        changes: list[Message] = []
        for link in chain:
            if link.witness is None:
                objections.append(Unverified(reason=message(CHANGES_MODEL)))
                continue
            as_run = real if link is chain[-1] else None
            seen = Witnessing(link, conditions_for(chain), self.references, as_run).run(
                outcome.trial, may_end_early=real.error is not None
            )
            changes += seen.effects
            results = list(seen.results)
            if not isinstance(results[0], Refuted):
                evidence = Evidence(
                    link=link,
                    scene=outcome.scene,
                    real=real,
                    faulty=partial(self._unedited, link, outcome.trial),
                    edited=seen.edited,
                    original=seen.original,
                )
                results += check_goal(evidence)
            objections += [each for each in results if not isinstance(each, Message)]
            confirmed += [each for each in results if isinstance(each, Message)]
            if any(isinstance(each, Refuted) for each in objections):
                break
        return objections, confirmed, changes

    def _unedited(self, link: Link, trial: Trial) -> Behaviour:
        """The code before an edit, in the trial's cells: other cells would draw other weights."""
        if link.faulty.outcome.trial.cells == trial.cells:
            return link.faulty.behaviour
        return self.references.of(trial.plain(), link.before, None)

    def _doubt(self, chain: Chain, outcome: Outcome) -> Unverified | None:
        """What keeps this replay, rather than the fix, from being believed."""
        if outcome.is_unfinished:
            return Unverified(
                reason=message("It runs, but the replay did not reach the cell's end.")
            )
        faulty = chain[0].faulty.outcome
        is_out_of_step = (outcome.steps, outcome.backwards) != (faulty.steps, faulty.backwards)
        if outcome.trial.extent.is_far and is_out_of_step:
            reason = "It runs, but with other steps, so the faulty one may not have been tested."
            return Unverified(reason=message(reason))
        lacks_numbers = outcome.reads or outcome.has_cut_batch
        if lacks_numbers and any(link.faulty.fault.may_hide_nan for link in chain):
            reason = "It runs, but the values that it masks may give NaN gradients."
            return Unverified(reason=message(reason), needs_values=True)
        if (
            outcome.reads
            and outcome.reads.has_guessed
            and not self._holds_otherwise(chain, outcome)
        ):
            reason = "It runs on shapes, but the code branches on values."
            return Unverified(reason=message(reason), needs_values=True)
        return None

    def _holds_otherwise(self, chain: Chain, outcome: Outcome) -> bool:
        """Whether the witnesses agree when each guessed branch goes the other way."""
        trial = replace(outcome.trial.plain(), contrary=not outcome.trial.contrary)
        contrary = self.references.of(trial, trial.program, None)
        if contrary.error_kind:
            return False
        for link in chain:
            as_run = contrary if link is chain[-1] else None
            witnessing = Witnessing(link, conditions_for(chain), self.references, as_run)
            if not isinstance(witnessing.run(trial, may_end_early=True).results[0], Message):
                return False
        return True


def _came_back(outcome: Outcome) -> Message:
    if outcome.reads:
        return message("The fault came back in a shapes-only replay, and the edit ends it.")
    if outcome.has_cut_batch:
        template = "The fault came back on copies with a batch of {size}, and the edit ends it."
        return message(template, size=SAMPLES)
    return message("The fault came back on copies, and the edit ends it.")


def _limits(outcome: Outcome) -> Iterator[Message]:
    if outcome.reads and outcome.reads.has_guessed:
        yield message(
            "Branches on values were guessed, and compared again with the opposite guess."
        )
    if outcome.cut:
        yield message("Long loops were ended early for the comparison.")
