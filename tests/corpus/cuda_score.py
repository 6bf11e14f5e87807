"""score.py with each case's tensors on a CUDA device. It takes score.py's arguments.

The cases name no device, so CUDA is made the default while their cells run. A case is left out if
it then fails in another way, or if its reference repair does. The worker is warm.
"""

import sys
from dataclasses import replace

import score
import torch
import warm_score

TO_HOST = """
same = [v.cpu() if hasattr(v, "cpu") else v for v in globals().get("same", [])]"""
run_cells, fingerprint, score_case = score.run_cells, score.fingerprint, score.score


def run_cells_on_cuda(shell, cells):
    torch.set_default_device("cuda")
    torch.backends.cudnn.deterministic = True
    try:
        return run_cells(shell, cells)
    finally:
        torch.set_default_device(None)


def fingerprint_with_cuda(*args):
    generator = score.digest(torch.cuda.get_rng_state().numpy())
    return fingerprint(*args) | {"CUDA's generator": generator}


def is_portable(case):
    run = score.isolated(score.plain, case)
    error = run.get("died") or run["error"]
    if case.under_magic:
        is_the_same = error is None
    else:
        is_the_same = case.meta["raises"] in (error or "") and run.get("stopped") == len(case.cells)
    if not (is_the_same and case.has_fault):
        return is_the_same
    reference = score.isolated(score.checked, case, case.fixed)
    return not (reference.get("died") or reference["error"])


def score_if_portable(case):
    case = replace(case, check=case.check + TO_HOST)
    if not is_portable(case):
        return {"marks": {"portable": False}, "notes": []}
    result = score_case(case)
    return result | {"marks": {"portable": True} | result["marks"]}


def main():
    score.run_cells, score.fingerprint = run_cells_on_cuda, fingerprint_with_cuda
    score.score = score_if_portable
    warm_score.warm_up(score.observed, score.patched)
    return score.main()


if __name__ == "__main__":
    sys.exit(main())
