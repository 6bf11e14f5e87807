"""Backward was called on a loss of several elements."""

from __future__ import annotations

from ipy_autograd.observe.scene import Scene
from ipy_autograd.rules.fault import CHANGED_MODEL, Candidate, Fault, Reference
from ipy_autograd.source.calls import arguments, called, receiver

KINDS = ("non-scalar",)
AVERAGED = Reference("the original code with the mean of the loss taken", allow=frozenset({"mean"}))


def diagnose(scene: Scene) -> Fault | None:
    failed, site = scene.failed, scene.raised_at
    if failed is None or not failed.inputs:
        return None
    value, candidates = failed.inputs[0], []
    facts = scene.facts(value, failed)
    if called(site) == "grad" and (given := arguments(site)):
        caveat = "This is the derivative of the sum: right where each output has its own input."
        edits = [given[0].append(".sum()")]
        candidates.append(
            Candidate("Differentiate the sum", edits, CHANGED_MODEL, caveat, numeric=True)
        )
    elif loss := receiver(site):
        caveat = "A sum would do too; it scales the gradients by the number of elements."
        title = "Take the mean of the loss"
        candidates.append(
            Candidate(title, [loss.append(".mean()")], AVERAGED, caveat, numeric=True)
        )
        if loss.text.isidentifier():  # later lines, such as `loss.item()`, may want one number too
            edits = [site.insert_before(f"{loss.text} = {loss.text}.mean()")]
            candidates.append(Candidate(title, edits, CHANGED_MODEL, caveat, numeric=True))
    return Fault(
        "non-scalar",
        f"`{scene.name(value, failed)}` has shape {list(facts.shape or ()) if facts else '?'}, "
        "and backward needs one number",
        site,
        [(scene.origin(value), "computed here"), (site, "differentiated here")],
        facts,
        candidates,
    )
