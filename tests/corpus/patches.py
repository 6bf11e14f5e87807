"""Takes each case's first fix with `%autograd patch`, wherever the fix edits an earlier cell.

A patch is `kept` if every weight is then the same object with the same numbers, and the cells left
raise nothing. It is `wrong` if it was carried out and they do, and then this exits with 1.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import score
import torch
import warm_score

import ipy_autograd
from ipy_autograd.trace.names import named_objects


def weights(shell):
    found = (value for _, value in named_objects(shell.user_ns))
    return {id(p): score.contents(p.data, {}) for p in found if isinstance(p, torch.nn.Parameter)}


def patched(case):
    shell = score.new_shell()
    shell.run_line_magic("load_ext", "ipy_autograd")
    last = (score.MAGIC if case.under_magic else "") + case.cells[-1]
    score.run_cells(shell, [*case.cells[:-1], last])
    report = ipy_autograd.last_report()
    fixes = report.findings[0].fixes if report and report.findings else ()
    if not fixes or all(edit.cell == len(case.cells) for edit in fixes[0].edits):
        return {}
    if (patch := fixes[0].patch) is None:
        return {"result": "not needed", "why": f"the cells to run are {fixes[0].rerun}"}
    before = weights(shell)
    if error := score.run_cells(shell, ["%autograd patch"])[1]:
        return {"result": "refused", "why": str(error)}
    if weights(shell) != before:
        return {"result": "wrong", "why": "the weights changed"}
    untested = "" if patch.check.startswith("Tested") else " and called untested"
    edits = report.to_dict()["findings"][0]["fixes"][0]["edits"]
    cells = case.edited(dict(score.read_edit(case, edit) for edit in edits))
    if error := score.run_cells(shell, [cells[n - 1] for n in patch.rerun])[1]:
        return {"result": f"wrong{untested}", "why": score.describe(error)}
    return {"result": f"kept{untested}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("paths", nargs="+", type=Path)
    paths = parser.parse_args().paths
    files = [f for p in paths for f in (sorted(p.glob("*.py")) if p.is_dir() else [p])]
    warm_score.warm_up(patched)
    counts = Counter()
    for case in map(score.load, files):
        if not case.has_fault or set(case.fixed) == {len(case.cells)}:
            continue
        run = score.isolated(patched, case)
        if result := run.get("result", "died" in run and "wrong"):
            counts[result] += 1
        if result and result != "kept":
            print(f"{case.name}: {result}. {run.get('why') or run.get('died', '')}", flush=True)
    print(", ".join(f"{result} {count}" for result, count in counts.most_common()))
    return 1 if counts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
