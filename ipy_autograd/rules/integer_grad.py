"""A tensor of whole numbers was asked to carry gradients."""

from __future__ import annotations

from dataclasses import replace

from ipy_autograd.observe.cuts import CutFinder
from ipy_autograd.observe.scene import Scene
from ipy_autograd.rules.fault import CHANGED_MODEL, Candidate, Fault, Reference, short
from ipy_autograd.rules.shared.restoring import cut_fault
from ipy_autograd.source.calls import arguments, called, keyword, receiver, set_keyword

KINDS = ("integer-grad",)
AS_FLOATS = Reference("the original code with the same numbers as floats")


def diagnose(scene: Scene) -> Fault | None:
    failed, site = scene.failed, scene.raised_at
    given = arguments(site)[:1] if called(site) in ("Parameter", "Variable") else []
    value = (
        failed.inputs[0]
        if failed and failed.inputs
        else scene.value_at(given[0])
        if given
        else None
    )
    if value is None:
        edits = (
            [set_keyword(site, "dtype", "torch.float32")] if keyword(site, "requires_grad") else []
        )
        title = f"{short(site)} makes whole numbers, which cannot require grad"
        return Fault(
            "integer-grad",
            title,
            site,
            candidates=[Candidate("Make it a float tensor", edits, AS_FLOATS)],
        )
    for cut in CutFinder(scene).behind(value):
        if failed is not None:
            cut.path.append(failed)
        return replace(
            cut_fault(scene, cut), kind="integer-grad", tensor=scene.facts(value, failed)
        )
    origin = scene.origin(value)
    places = [s for s in (origin if origin and origin.scope == site.scope else None, *given) if s]
    places += [s for s in [receiver(site)] if s and not site.statement.text.startswith(s.text)]
    title = f"`{scene.name(value, failed)}` holds whole numbers, which cannot require grad"
    candidates = [
        Candidate("Make it a float tensor", [place.append(".float()")], CHANGED_MODEL, numeric=True)
        for place in places or filter(None, [origin])
    ]
    related = [(origin, "made here"), (site, "asked to track here")]
    return Fault(
        "integer-grad",
        title,
        site,
        related,
        scene.facts(value, failed),
        candidates,
        needs_origin=origin is None,
    )
