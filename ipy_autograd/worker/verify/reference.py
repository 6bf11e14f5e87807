"""Runs programs with torch's refusals lifted, and remembers what they did."""

from __future__ import annotations

from dataclasses import replace

from ipy_autograd.source.program import Program
from ipy_autograd.worker.replay.conditions import Conditions
from ipy_autograd.worker.replay.lifts import with_calls_lifted
from ipy_autograd.worker.replay.trial import Run, Trial
from ipy_autograd.worker.verify.behaviour import Behaviour, behaviour_of


class References:
    """Every candidate of a fault is compared with the same runs of the unedited code."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._known: dict[object, Behaviour] = {}

    def of(self, trial: Trial, program: Program, conditions: Conditions | None) -> Behaviour:
        """What the program does in the trial's cells. A traced trial also gives its stops."""
        texts = tuple(source.typed for source in program.sources.values())
        key = texts, conditions, trial.cells, trial.traced, trial.contrary, trial.probed
        if key not in self._known:
            self._known[key] = self.anew(trial, program, conditions)
        return self._known[key]

    def anew(self, trial: Trial, program: Program, conditions: Conditions | None) -> Behaviour:
        lifted = with_calls_lifted(program, conditions.lifted) if conditions else program
        patching = trial.patching and trial.patching.of(program)
        trial = replace(trial, program=lifted, conditions=conditions, patching=patching)
        outcome = self._run(trial)
        if conditions and "saved tensor hooks" in str(outcome.scene.error):  # torch.func refuses
            outcome = self._run(replace(trial, conditions=replace(conditions, copies_saves=False)))
        return behaviour_of(outcome, is_traced=trial.traced)
