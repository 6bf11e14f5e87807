"""A loss, a term of it or a leaf is cut off from the graph."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ipy_autograd.observe.cuts import DELIBERATE, Cut, CutFinder
from ipy_autograd.observe.events import Value
from ipy_autograd.observe.lost_routes import lost_routes, meant_to_train
from ipy_autograd.observe.routes import behind, parents
from ipy_autograd.observe.scene import Scene
from ipy_autograd.rules.fault import Fault, short
from ipy_autograd.rules.shared import tracking
from ipy_autograd.rules.shared.restoring import cut_fault
from ipy_autograd.source.calls import called

KINDS = ("no-grad-path", "checkpoint-untracked", "hook-untracked")


def diagnose(scene: Scene) -> Fault | None:
    failed = scene.failed
    if failed is None or not failed.inputs:
        return None
    root = next((value for value in failed.inputs if not value.tracked), failed.inputs[0])
    if cuts := CutFinder(scene).behind(root):
        cut = best_cut(scene, cuts)
        return tracking.rebound_update(scene, cut.operation) or cut_fault(scene, cut)
    return _nothing_tracked(scene, root) if scene.kind == "no-grad-path" else None


def audit(scene: Scene) -> Iterator[Fault]:
    routes = sorted(lost_routes(scene), key=lambda route: not route.lost)
    explained: set[int] = set()
    for route in routes:
        if not route.lost or route.lost - explained:
            yield cut_fault(scene, route.cut, route.lost)
        explained |= route.lost


def best_cut(scene: Scene, cuts: list[Cut]) -> Cut:
    """Targets are often cut on purpose, so look on the side of the prediction."""
    meant = meant_to_train(scene)

    def suspicion(cut: Cut) -> tuple[bool, bool, bool, bool, int]:
        trains = bool(cut.leaves.keys() & meant)
        indexes = any(o.name == "getitem" and n > 0 for o, n in cut.uses())
        return (
            trains,
            not cut.is_label,
            not indexes,
            cut.how not in DELIBERATE,
            -cut.operation.index,
        )

    return max(cuts, key=suspicion)


def _nothing_tracked(scene: Scene, root: Value) -> Fault:
    """No route was cut: whatever the loss is made from is frozen, or never required grad."""
    sources = [value for value in behind([root], parents) if value.is_float]
    if wanted := tracking.wanted_input(scene, sources):
        return tracking.untracked_fault(scene, "no-grad-path", wanted)
    weights = [v for v in sources if v.is_parameter]
    places = [
        c
        for c in scene.program.walk(ast.Call)
        if called(c) == "requires_grad_" and "False" in c.text
    ]
    places += [
        a for a in scene.program.walk(ast.Assign) if ".requires_grad" in a.text.partition("=")[0]
    ]
    places = [p for p in places if "True" not in p.text] or places
    if weights and places:
        site = max(places, key=lambda place: place.order)
        title = f"Every weight behind the loss is frozen, last by {short(site)}"
        return Fault(
            "no-grad-path",
            title,
            site,
            [(site, "frozen here"), (scene.raised_at, "needed here")],
            scene.facts(weights[0]),
        )
    made = next(
        (v for v in reversed(sources) if v.original.maker and not parents(v.original)), None
    )
    return Fault(
        "no-grad-path",
        "Nothing that the loss is made from requires grad",
        scene.origin(root) if made is root else None,
        [(scene.origin(root), "made here"), (scene.raised_at, "needed here")],
        scene.facts(root),
        needs_origin=any(value.original.maker is None for value in sources),
    )
