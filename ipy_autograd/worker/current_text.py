"""Tests a fix again on the text that its cells have now. It was found on the text that ran."""

from __future__ import annotations

from dataclasses import replace

from ipy_autograd.model.message import Message, message
from ipy_autograd.snapshot.job import Job
from ipy_autograd.source.merge import merged
from ipy_autograd.source.program import Program
from ipy_autograd.source.text import Source
from ipy_autograd.worker.replay.trial import Run
from ipy_autograd.worker.verify.compare import differs
from ipy_autograd.worker.verify.reference import References
from ipy_autograd.worker.verify.search import Tested

RAISES = "The fault lies in an older text. With the current one, the cells raise {error}."
NOT_THE_USERS_CHANGE = message(
    "You have changed those lines in a way of your own, which a patch would not bring."
)
DIFFERS = (
    "It runs cleanly on the current text, but that computes something else "
    "than the older text on which it was compared."
)


def has_lost_lines(job: Job, fixed: Program) -> bool:
    """Whether the user has since changed, in a way of their own, lines that the fix edits."""
    return any(
        merged(job.program.sources[cell].typed, fixed.sources[cell].typed, current.typed) is None
        for cell, current in job.snapshot.current.items()
    )


def objection(job: Job, run: Run, tested: Tested) -> Message | None:
    """Returns why the verdict on a fix does not hold for what the user will run."""
    fixed, behaviour = tested.trial.program, tested.behaviour
    sources = dict(fixed.sources)
    for cell in job.snapshot.current.keys() & set(tested.trial.cells):
        current = job.snapshot.current[cell].typed
        text = merged(job.program.sources[cell].typed, fixed.sources[cell].typed, current)
        sources[cell] = Source(cell, current if text is None else text)
    if behaviour is None or sources == fixed.sources:
        return None
    now = References(run).anew(tested.trial.plain(), replace(fixed, sources=sources), None)
    if now.error != behaviour.error:
        return message(RAISES, error=now.error)
    return message(DIFFERS) if differs(behaviour, now) else None
