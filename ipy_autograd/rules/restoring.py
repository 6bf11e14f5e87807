"""Edits that give a cut route its gradient back. Shared by the rules about cuts."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from ipy_autograd.observe.cuts import Cut, CutFinder
from ipy_autograd.observe.routes import behind, own_backwards, picture
from ipy_autograd.observe.scene import Scene
from ipy_autograd.report import GraphStep
from ipy_autograd.rewrite import estimators
from ipy_autograd.rewrite.blocks import left_early, under, within, without_switch
from ipy_autograd.rewrite.in_torch import in_torch
from ipy_autograd.rules.fault import (
    CHANGED_MODEL,
    PERMITTED,
    Candidate,
    Fault,
    Reference,
    forward_only,
    listed,
    short,
)
from ipy_autograd.source.calls import (
    arguments,
    called,
    keyword,
    receiver,
    rename_call,
    set_keyword,
)
from ipy_autograd.source.modes import grad_switch
from ipy_autograd.source.site import Site
from ipy_autograd.source.text import Edit
from ipy_autograd.torch_facts import calls
from ipy_autograd.torch_facts.tensors import dtype_name

REASONS = {
    "stop": "It tells autograd to treat the value as a constant.",
    "no_grad": "Nothing is recorded while gradients are off.",
    "escape": "Python numbers and NumPy arrays carry no graph, even when wrapped in a tensor.",
    "rewrap": "It copies the numbers into a new tensor that has no history.",
    "integer": "Integers cannot carry gradients, and neither `.detach()` nor `torch.LongTensor` "
    "brings them back.",
    "choice": "It gives positions, which are whole numbers and have no derivative.",
    "comparison": "A comparison gives True or False, which has no derivative.",
    "sample": "A plain draw is a constant to autograd; `rsample()` keeps the route.",
    "grad": "Without `create_graph=True`, a derivative is a constant.",
    "checkpoint": "A reentrant checkpoint builds a graph only if one of its inputs requires grad.",
    "write": "The numbers are copied in without autograd's knowledge, so no gradient comes back.",
    "function": "The custom Function gives an output that is not tracked.",
}
RECHECK = frozenset({"no-grad-path", "zero-grad"})
STRAIGHT_THROUGH = (
    "A straight-through estimator: the backward pass treats the step as if it were not there."
)


def cut_fault(scene: Scene, cut: Cut, lost: frozenset[int] = frozenset()) -> Fault:
    site = _culprit(scene, cut)
    names = [scene.leaf_name(cut.leaves[key]) for key in cut.leaves if not lost or key in lost]
    victim = f"{listed(names)} from the loss" if lost or scene.error else "part of the loss off"
    last = scene.trace.backwards[-1].operation if scene.trace.backwards else None
    output = next(iter(cut.operation.outputs), None)
    shown = next((cut.leaves[key] for key in lost), None)
    return Fault(
        "no-grad-path",
        f"{short(site)} cuts {victim if names else 'the graph'}",
        site,
        [
            (site, "cut here"),
            (scene.site(cut.operation) if cut.how == "no_grad" else None, "not recorded"),
            (scene.raised_at if scene.error else scene.site(last), "needed here"),
        ],
        scene.facts(output) if shown is None else scene.leaf_facts(shown),
        restoring(scene, cut),
        detail=REASONS[cut.how],
        graph=picture(scene, cut.value, GraphStep(cut.operation.name, "fault", "cuts the graph")),
        severity="error" if scene.error else "warning",
        needs_origin=site is None,
    )


def _culprit(scene: Scene, cut: Cut) -> Site | None:
    stack = scene.stack(cut.operation)
    if cut.how == "no_grad":
        return _switch(scene, cut)
    if cut.how == "checkpoint":
        return next(site for site in stack if "checkpoint" in called(site))
    escapes = [operation for operation in cut.path if operation.name in calls.ESCAPES]
    return scene.site(escapes[0] if cut.how == "escape" and escapes else cut.operation)


def _switch(scene: Scene, cut: Cut) -> Site | None:
    """The block around the operation, or else the call that left gradients off."""
    if around := next(filter(None, map(grad_switch, scene.stack(cut.operation))), None):
        return around
    ran = [c for c in scene.program.walk(ast.Call) if c in scene.trace.samples]
    offs = [c for c in ran if called(c) == "set_grad_enabled" and "True" not in c.text]
    offs += [c for c in ran if called(c) == "__enter__"]
    return next((call for call in reversed(offs) if isinstance(call.parent.node, ast.Expr)), None)


def restoring(scene: Scene, cut: Cut) -> Iterator[Candidate]:
    """Unless a candidate names its own reference, it must leave the first loss as it was."""
    site, backwards = _culprit(scene, cut), own_backwards(scene)
    count = 1 + sum(backward.operation.index < cut.operation.index for backward in backwards)
    usual = forward_only(count, "no-hooks") if len(backwards) >= count else CHANGED_MODEL
    feeds = frozenset(filter(None, map(scene.lasting_names.of, cut.leaves.values())))
    for candidate in _WAYS[cut.how](scene, cut, site) if site and cut.how in _WAYS else ():
        if candidate.reference is PERMITTED:
            candidate = replace(candidate, reference=usual)
        if candidate.reference.compares != "all":
            candidate = replace(candidate, numeric=True, feeds=feeds)
        yield replace(candidate, recheck=RECHECK)


def _without_stop(scene: Scene, cut: Cut, site: Site) -> Iterator[Candidate]:
    if called(site) == "state_dict":
        yield Candidate(
            "Read the weights with their graph", [set_keyword(site, "keep_vars", "True")]
        )
    elif owner := receiver(site):
        edits = [site.replace(owner.atom), *_flags_after(scene, cut)]
        if isinstance(site.parent.node, ast.Expr):
            edits[0] = site.remove()
        yield Candidate(f"Keep the graph of {short(owner)}", edits)
        yield Candidate(f"Keep the graph of {short(owner)}", edits[:1])


def _flags_after(scene: Scene, cut: Cut) -> list[Edit]:
    """Remove each `requires_grad` that was put on the cut value to quiet the error."""
    edits = []
    for operation in cut.path[1:]:
        site = scene.site(operation)
        if (
            site
            and operation.name == "requires_grad_"
            and not isinstance(site.parent.node, ast.Expr)
        ):
            end = (receiver(site) or site).span[1]
            edits.append(Edit(site.source.key, end, site.span[1], ""))
        elif site and operation.name in ("requires_grad_", "set_requires_grad"):
            edits.append(site.remove())
    return edits


def _with_gradients_on(scene: Scene, cut: Cut, switch: Site) -> Iterator[Candidate]:
    if isinstance(switch.parent.node, ast.Expr):
        yield from _switched_back(switch)
        return
    block = switch.enclosing(ast.With, ast.FunctionDef)
    stack = scene.stack(cut.operation)
    inside = next((site for site in stack if block and block.contains(site)), None)
    if block is None or inside is None:
        return
    failing = scene.stack(scene.failed) if scene.failed else []
    if any(block.contains(site) for site in failing):  # gradients are wanted in there only
        reference = Reference("the original code with gradients on", edits=without_switch(switch))
        if stack[0].scope != inside.scope and isinstance(failing[0].scope.node, ast.FunctionDef):
            edit = failing[0].scope.insert_before("@torch.enable_grad()")
            yield Candidate(
                f"Turn gradients on in `{failing[0].scope.node.name}`", [edit], reference
            )
        first = next(site for site in failing if block.contains(site)).statement
        start = next((s for s in first.block if s.contains(inside)), first)
        yield Candidate(
            "Turn gradients on for this part", under("torch.enable_grad()", start, first), reference
        )
    if isinstance(block.node, ast.With):
        first = within(block, inside) or inside
        if first.node is not block.node.body[0]:
            yield Candidate(
                f"End {short(switch)} before the forward pass", left_early(block, first)
            )
    yield Candidate(f"Remove {short(switch)}", without_switch(switch))


def _switched_back(switch: Site) -> Iterator[Candidate]:
    block = switch.block
    ends = [s for s in block[block.index(switch.statement) :] if isinstance(s.node, ast.Return)]
    again = "torch.set_grad_enabled(True)"
    edit = ends[0].insert_before(again) if ends else block[-1].insert_after(again)
    if switch.statement != block[-1]:
        yield Candidate("Turn gradients back on afterwards", [edit])
    yield Candidate("Leave gradients on", [switch.replace(again)])


def _back_in_torch(scene: Scene, cut: Cut, site: Site) -> Iterator[Candidate]:
    edits = detour_edits(scene, cut)
    yield Candidate("Stay in torch, so that the graph is kept", [*edits, *_flags_after(scene, cut)])
    yield Candidate("Stay in torch, so that the graph is kept", edits)


def detour_edits(scene: Scene, cut: Cut) -> list[Edit]:
    path = [*cut.path, *filter(None, [cut.entry])]
    ends = [o for o in path if o.name in calls.REWRAPS]
    ends += [after for before, after in zip(path, path[1:]) if before.name in calls.ESCAPES]
    finder = CutFinder(scene)
    leaving = {
        scene.site(o)
        for o in scene.trace.operations
        if o.name in calls.ESCAPES
        and any(v.tracked or v.maker and v.maker.inputs for v in o.inputs)
    }
    detour = {site for end in ends if end.name in calls.REWRAPS and (site := scene.site(end))}
    for site in filter(None, map(scene.site, ends)):
        for part in finder.outside_torch(site)[1:]:
            if isinstance(part.node, ast.expr) and leaving.intersection(finder.outside_torch(part)):
                detour.add(part)
    if cut.operation.name in calls.STOPS and (stop := scene.site(cut.operation)):
        detour.add(stop)
    dtype = dtype_name(cut.value.tensor) if cut.value.tensor is not None else "float32"
    return in_torch(detour, scene.sample, dtype)


def _from_integers(scene: Scene, cut: Cut, site: Site) -> Iterator[Candidate]:
    operand = scene.operand(cut.operation, cut.value)
    if operand is None or not isinstance(site.node, ast.Call):
        return
    lookups = [(o, n) for o, n in cut.uses() if o.name in ("getitem", "embedding")]
    for lookup, _ in lookups:
        if edits := estimators.interpolation(site, operand, scene.site(lookup), scene.sample):
            caveat = "The model changes: values between two entries are now a blend of both."
            yield Candidate(
                "Interpolate between neighbouring entries", edits, CHANGED_MODEL, caveat
            )
    if not lookups:
        edits = estimators.straight_through(site, operand, "{}.trunc()")
        edits += _flags_after(scene, cut)
        yield Candidate("Round, but let the gradient through", edits, caveat=STRAIGHT_THROUGH)


def _soft_scores(scene: Scene, cut: Cut, site: Site) -> Iterator[Candidate]:
    """Give the loss function the scores from which the hard decision was made."""
    losses = [o for o, n in cut.uses() if n == 0 and calls.is_loss(o.name)]
    call = scene.site(losses[0]) if losses else None
    given = arguments(call) if call else []
    if len(given) < 2:
        return
    scores = [cut.value]
    wants_logits = losses[0].name in ("cross_entropy", "binary_cross_entropy_with_logits")
    for value in list(behind([cut.value]))[:3]:
        if wants_logits and value.maker and value.maker.name in ("softmax", "sigmoid"):
            scores = [value.maker.inputs[0]]
    seen = [s.site for s in scene.sightings_of(scores[0]) if not s.is_container]
    labels = [given[1]]
    if losses[0].name in ("cross_entropy", "nll_loss") and called(given[1]) == "float":
        labels = [receiver(given[1]) or given[1]]
    caveat = "The loss now measures the scores, not the hard decisions made from them."
    title = "Give the loss the scores themselves"
    if losses[0].name in ("mse_loss", "l1_loss") and cut.how == "choice":
        return
    for spelling in sorted(seen, key=lambda s: not isinstance(s.node, ast.Name))[:2]:
        if spelling.scope == given[0].scope and isinstance(spelling.node, ast.Name):
            edits = [given[0].replace(spelling.text), given[1].replace(labels[0].text)]
            yield Candidate(title, edits, CHANGED_MODEL, caveat)
        elif spelling.statement == site.statement:
            whole = _with_casts(site)
            edits = [whole.replace(spelling.text), given[1].replace(labels[0].text)]
            yield Candidate(
                title,
                edits,
                CHANGED_MODEL,
                caveat,
                choice=not given[0].contains(site) and _is_reused(whole),
            )


def _with_casts(site: Site) -> Site:
    while getattr(site.parent.node, "attr", "") in ("float", "long", "to", "type", "indices"):
        site = site.parent if site.parent.node.attr == "indices" else site.parent.parent
    return site


def _is_reused(value: Site) -> bool:
    """Whether the name that it is given is read more than once, as by a metric."""
    names = [
        target.text
        for target in value.statement.walk(ast.Name)
        if isinstance(target.node.ctx, ast.Store)
    ]
    return sum(n.text in names for n in value.scope.walk(ast.Name)) > 2 * len(names)


def _reparameterised(scene: Scene, cut: Cut, site: Site) -> Iterator[Candidate]:
    caveat = "The random numbers may be drawn in another order."
    given = arguments(site) or [keyword(site, "mean") or site, keyword(site, "std") or site]
    if called(site) == "sample":
        edit = rename_call(site, "rsample")
    elif called(site) == "normal" and len(given) == 2:
        edit = site.replace(
            f"torch.distributions.Normal({given[0].text}, {given[1].text}).rsample()"
        )
    else:
        return
    yield Candidate("Draw with `rsample()`", [edit])
    yield Candidate("Draw with `rsample()`", [edit], CHANGED_MODEL, caveat)


def _with_graph(scene: Scene, cut: Cut, site: Site) -> Iterator[Candidate]:
    if called(site) != "grad":
        return
    edits = [set_keyword(site, "create_graph", "True")]
    if (retain := keyword(site, "retain_graph")) and not keyword(site, "create_graph"):
        edits = [retain.parent.replace("create_graph=True")]
    yield Candidate("Keep the graph of the derivative", edits)


def _tracked_write(scene: Scene, cut: Cut, site: Site) -> Iterator[Candidate]:
    aliases = [part for part in site.statement.walk(ast.Attribute) if part.node.attr == "data"]
    edits = [alias.replace(alias.text.removesuffix(".data")) for alias in aliases]
    yield Candidate("Let autograd see the write", edits)


def _not_reentrant(scene: Scene, cut: Cut, site: Site) -> Iterator[Candidate]:
    yield Candidate("Checkpoint without re-entry", [set_keyword(site, "use_reentrant", "False")])


_WAYS = {
    "stop": _without_stop,
    "no_grad": _with_gradients_on,
    "escape": _back_in_torch,
    "rewrap": _back_in_torch,
    "integer": _from_integers,
    "choice": _soft_scores,
    "comparison": _soft_scores,
    "sample": _reparameterised,
    "grad": _with_graph,
    "write": _tracked_write,
    "checkpoint": _not_reentrant,
}
