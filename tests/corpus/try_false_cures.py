"""Puts false cures to the verifier, each with every goal that the case's own rule states.

try_false_cures.py CURES [--jobs N]     CURES is a file that false_cures.py wrote

Prints each wrong fix that was verified, and exits with 1 if there is one. The search may mend or
shorten a cure, so whatever it verifies is put to the case's check again. Each case's reference
repair is tried in the same way, to show that the verifier does not simply refuse everything.
"""

import argparse
import gc
import os
import pickle
import sys
import tempfile
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import cases
import false_cures
import score

from ipy_autograd.rules.candidate import Candidate, ErrorGone
from ipy_autograd.session import Session, folders
from ipy_autograd.session.job_queue import JobQueue
from ipy_autograd.snapshot.job import Job
from ipy_autograd.source.text import Edit
from ipy_autograd.worker import main as worker
from ipy_autograd.worker.investigation import Investigation
from ipy_autograd.worker.repair import Repair
from ipy_autograd.worker.sandbox.guard import Sandbox

SECONDS = 60


def job_of(case):
    """Run the notebook, and return the job that the extension would send to its worker."""
    jobs = []

    def keep(session, diagnosis, request, snapshot, trusted, began):
        snapshot = snapshot or session.take_snapshot(request.cell)
        limits = session.settings.limits()
        jobs.append(Job(snapshot=snapshot, question=request.question, limits=limits))
        diagnosis.conclude()

    shell = score.new_shell()
    last = (score.MAGIC if case.under_magic else "") + case.cells[-1]
    with (
        patch.object(Session, "_start_job", keep),
        patch.object(JobQueue, "warm_up"),
        patch.object(folders, "remove"),
    ):
        shell.run_line_magic("load_ext", "ipy_autograd")
        score.run_cells(shell, [*case.cells[:-1], last])
    return jobs[-1] if jobs else None


def edits_of(case, cure, program):
    """Return a cure's edits in the program's terms, or None if it edits code that is not there."""
    edits = []
    for number, start, end, text in cure.edits:
        typed, key, first_line = case.cells[number - 1], number, 0
        if typed.startswith("%%writefile"):
            files = (key for key in program.sources if isinstance(key, str))
            key, first_line = next((f for f in files if score.writer_of(case, f) == number), 0), -1
        elif case.under_magic and number == len(case.cells):
            first_line = 1
        if key not in program.sources:
            return None
        starts = program.sources[key].line_starts
        span = (
            starts[typed.count("\n", 0, at) + first_line] + at - typed.rfind("\n", 0, at) - 1
            for at in (start, end)
        )
        edits.append(Edit(key, *span, text))
    return edits


def verified_fixes(case, job, cures, sandbox):
    """Return, for each cure that could be put to the verifier, the fixes that it verified."""
    found, settles = {}, Repair.settles

    def put(repair, scope, outcome, faults):
        if not faults or faults[0].severity == "note":
            return True
        goals = dict.fromkeys(candidate.goal for candidate in faults[0].candidates)
        rivals = list(faults[0].rivals)
        for cure in cures:
            if (edits := edits_of(case, cure, outcome.trial.program)) is None:
                continue
            found[cure] = verified = []

            def show(fixes, note, verified=verified):
                verified += [fix for fix in fixes if fix.status == "verified"]

            for goal in goals or [ErrorGone()]:
                fault = replace(
                    faults[0], candidates=[Candidate("A cure", edits, goal)], rivals=rivals
                )
                fresh = Repair(job, repair._run, repair._reproduction, show)
                settles(fresh, scope, outcome, [fault])
        return True

    with patch.object(Repair, "settles", put), patch.object(Repair, "_from_the_start", no_fixes):
        Investigation(replace(job, seconds=SECONDS), sandbox, lambda answer: None).carry_out()
    return found


def no_fixes(*arguments):
    """A search from the start would ask the rule for its own candidates."""
    return ()


def in_a_worker(case, cures):
    """The sandbox cannot be taken down again, so it gets a process of its own."""
    if (job := job_of(case)) is None:
        return {"fixes": {}}
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(os.getcwd()):
            del sys.modules[name]
    reader, writer = os.pipe()
    with tempfile.TemporaryDirectory() as scratch:
        if os.fork() == 0:
            try:
                sandbox = Sandbox(Path(scratch))
                sandbox.install()
                answer = {"fixes": verified_fixes(case, job, cures, sandbox)}
            except BaseException:
                answer = {"died": traceback.format_exc()}
            with os.fdopen(writer, "wb") as pipe:
                pickle.dump(answer, pipe)
            os._exit(0)
        os.close(writer)
        with os.fdopen(reader, "rb") as pipe:
            answer = pickle.load(pipe)
    folders.remove(folders.folder_of(job.snapshot))
    return answer


def try_case(cures):
    """Return the cures that were tried, whether the right repair was verified, and the problems."""
    case = score.load(cases.path_of(cures[0].case))
    edits = false_cures.span_edits(case, case.edited(case.fixed))
    repair = false_cures.Cure(case=case.name, name="repair", on_repair=True, edits=edits)
    answer = score.isolated(in_a_worker, case, [*cures, repair])
    if "died" in answer:
        return [], False, [f"{case.name}: {answer['died']}"]
    problems, reference, accepts_repair = [], None, bool(answer["fixes"].pop(repair, None))
    for cure, fixes in answer["fixes"].items():
        for fix in dict.fromkeys(fixes):
            sources = dict(score.read_edit(case, vars(edit)) for edit in fix.edits)
            reference = reference or score.isolated(score.checked, case, case.fixed)
            if why := score.why_wrong(case, sources, reference):
                texts = [edit.text for edit in cure.edits]
                problems.append(
                    f"{case.name}: verified {cure.name} {texts} as {fix.title!r}: {why}"
                )
    return list(answer["fixes"]), accepts_repair, problems


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cures", type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    by_case = defaultdict(list)
    for cure in false_cures.read(args.cures):
        by_case[cure.case].append(cure)
    worker._import_torch()
    score.InteractiveShell.xmode.default_value = "Plain"
    gc.freeze()
    tried, wrong, repairs = Counter(), 0, 0
    with ProcessPoolExecutor(args.jobs, mp_context=get_context("fork")) as pool:
        for cures, accepts_repair, problems in pool.map(try_case, by_case.values()):
            tried.update(cure.name for cure in cures)
            repairs += accepts_repair
            wrong += len(problems)
            for problem in problems:
                print(problem, flush=True)
    print(f"{tried.total()} false cures tried, {wrong} wrongly verified: {dict(tried)}")
    print(f"{repairs} of {len(by_case)} reference repairs verified")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
