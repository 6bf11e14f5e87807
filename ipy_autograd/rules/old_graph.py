"""A backward pass ran into a graph from an earlier round: carried over, or made only once."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from ipy_autograd.observe.events import Sighting, Value
from ipy_autograd.observe.routes import behind, onward, own_backwards, picture, tracked_parents
from ipy_autograd.observe.scene import Scene
from ipy_autograd.observe.sharing import Sharing, beside, find_sharing
from ipy_autograd.report import GraphStep
from ipy_autograd.rewrite.blocks import removed, text_of
from ipy_autograd.rewrite.detaching import as_property, detached, stored_detached
from ipy_autograd.rules.fault import CHANGED_MODEL, Candidate, Fault, Reference, forward_only
from ipy_autograd.source.calls import (
    assigned,
    called,
    drop_keyword,
    receiver,
    targets,
    writes_of,
)
from ipy_autograd.source.program import module_of
from ipy_autograd.source.site import Site
from ipy_autograd.torch_facts.calls import CARRIERS, SCALINGS, SUMS

KINDS = ("second-backward", "saved-modified")
RANK = 1
TRUNCATED = "Gradients now stop at the start of each round: this is truncated backpropagation."
RETAIN = frozenset({"retain"})


def diagnose(scene: Scene) -> Fault | None:
    if scene.kind == "saved-modified" and not _overwritten_by_update(scene):
        return None
    sharing = find_sharing(scene)
    if sharing is None or sharing.pattern == "two losses":
        return None
    stale = scene.trace.stale[0].operation if scene.kind == "saved-modified" else None
    if stale and stale.index > sharing.first.index:
        return None
    value = sharing.frontier[0]
    if sharing.pattern == "carried":
        name, culprit = _carrier(sharing)
        title, candidates = (
            f"`{name}` carries the last round's graph into this one",
            _carried(sharing),
        )
    else:
        name, culprit = scene.name(value), _binding(scene, value) or scene.origin(value)
        title = f"`{name}` was computed once, but every round differentiates through it"
        candidates = _made_once(sharing, culprit)
    return Fault(
        scene.kind or KINDS[0],
        title,
        culprit,
        [
            (culprit, "kept here" if sharing.pattern == "carried" else "computed here"),
            (scene.site(sharing.first), "used up here"),
            (scene.raised_at, "needed again here"),
        ],
        scene.facts(value),
        _without_retain(sharing, candidates),
        graph=picture(scene, value, GraphStep(name, "fault", "from an earlier pass")),
        needs_origin=culprit is None,
    )


def _overwritten_by_update(scene: Scene) -> bool:
    return any(saved.memory.first and saved.memory.first.is_leaf for saved in scene.trace.stale[:1])


def _without_retain(sharing: Sharing, candidates: Iterator[Candidate]) -> Iterator[Candidate]:
    """A `retain_graph=True` that was added against the first error can go with its cause."""
    site = sharing.scene.site(sharing.second)
    flag = drop_keyword(site, "retain_graph") if site and called(site) == "backward" else []
    for candidate in candidates:
        yield from [replace(candidate, edits=[*candidate.edits, *flag])] * bool(flag)
        yield candidate


def _before_the_error(scene: Scene) -> Reference:
    done = sum(backward.finished for backward in own_backwards(scene))
    return forward_only(done) if done else CHANGED_MODEL


def _holders(sharing: Sharing) -> list[Sighting]:
    """Where the second round first reads each old value, by a name or an attribute."""
    found = []
    for value in sharing.frontier:
        later = (s for s in sharing.scene.sightings_of(value) if s.time > sharing.first.index)
        named = (
            s for s in later if isinstance(s.site.node, (ast.Name, ast.Attribute, ast.Subscript))
        )
        useful = (
            s for s in named if getattr(s.site.parent.node, "attr", "") not in ("item", "detach")
        )
        found += [s for s in useful if sharing.in_loop_site(s.site)][:1]
    return list({sighting.site.text: sighting for sighting in found}.values())


def _stores(scene: Scene, holder: Site) -> list[Site]:
    """The assignments that put a tracked value under the holder's name."""
    within = holder.scope if isinstance(holder.node, ast.Name) else module_of(holder.source)
    stores = [
        t for t in writes_of(holder.text, within) if t.statement.node.__class__ is not ast.For
    ]
    seen = ((t, scene.sighting_at(assigned(t))) for t in stores)
    return [t for t, s in seen if s and any(v.tracked and not v.is_leaf for v in s.values)]


def _appends(scene: Scene, value: Value) -> list[Site]:
    """The expressions through which a value was put into a container."""
    seen = (s.site for s in scene.sightings_of(value) if not s.is_container)
    return [
        s for s in seen if (c := s.enclosing(ast.Call)) and called(c) in ("append", "push", "add")
    ]


def _carrier(sharing: Sharing) -> tuple[str, Site | None]:
    scene, value = sharing.scene, sharing.frontier[0]
    holders = _holders(sharing)
    name = holders[0].site.text if holders else scene.name(value)
    stores = [store for holder in holders for store in _stores(scene, holder.site)]
    return name, next(iter(stores[-1:] + _appends(scene, value)), scene.origin(value))


def _carried(sharing: Sharing) -> Iterator[Candidate]:
    scene, holders = sharing.scene, _holders(sharing)
    count = len(own_backwards(scene))
    start = Reference("the original code up to the error", "start", backwards=count)
    truncating = Candidate("Detach the carried state", (), start, TRUNCATED, numeric=True)
    if _is_a_term(sharing, sharing.frontier[0]):
        yield from _running_total(sharing, holders)
    loop = sharing.loop
    if loop and holders and all(h.site.scope == loop.scope for h in holders):
        lines = (f"{h.site.text} = {detached(h.site.text, scene.sample_now(h))}" for h in holders)
        if not _appends(scene, sharing.frontier[0]):
            yield replace(truncating, edits=[_end_of_round(sharing).insert_after("\n".join(lines))])
    stored = [(t, scene.sample_now(h)) for h in holders for t in _stores(scene, h.site)]
    if stored and all(not isinstance(target.node, ast.Name) for target, _ in stored):
        yield replace(truncating, edits=[e for pair in stored for e in stored_detached(*pair)])
    if appended := [site for value in sharing.frontier for site in _appends(scene, value)]:
        edits = [site.append(".detach()") for site in appended]
        caveat = "Gradients no longer flow into the stored values."
        yield replace(
            truncating, title="Store the values without their graph", edits=edits, caveat=caveat
        )
        yield Candidate(
            "Store the values without their graph", edits, forward_only(count), caveat, numeric=True
        )
    if loop and (lines_by_path := _by_global_path(sharing, holders)):
        yield replace(truncating, edits=[_end_of_round(sharing).insert_after(lines_by_path)])


def _by_global_path(sharing: Sharing, holders: list[Sighting]) -> str:
    """`self.state` in a method is `model.state` to the training loop."""
    scene, lines = sharing.scene, []
    for holder in holders:
        owner = receiver(holder.site)
        path = scene.path_of(scene.objects.get(owner)) if owner else None
        if path is None or not isinstance(holder.site.node, ast.Attribute):
            return ""
        text = f"{path}.{holder.site.node.attr}"
        lines.append(f"{text} = {detached(text, scene.sample_now(holder))}")
    return "\n".join(lines)


def _end_of_round(sharing: Sharing) -> Site:
    """The last statement of the block in which the loop calls backward."""
    assert sharing.loop
    inside = (site for site in sharing.scene.stack(sharing.second) if sharing.loop.contains(site))
    return next(inside).block[-1]


def _is_a_term(sharing: Sharing, value: Value) -> bool:
    later = list(onward(value, sharing.second_graph))[1:]
    return all(v.maker and v.maker.name in SUMS | CARRIERS | SCALINGS for v in later)


def _running_total(sharing: Sharing, holders: list[Sighting]) -> Iterator[Candidate]:
    """The loss still holds the terms of earlier rounds."""
    scene, call = sharing.scene, sharing.scene.site(sharing.second)
    base = Candidate("", (), _before_the_error(scene), numeric=True)
    if sharing.loop is None or call is None:
        return
    appends = [
        site.enclosing(ast.Call) for value in sharing.frontier for site in _appends(scene, value)
    ]
    lists = {owner.text: owner for a in appends if a and (owner := receiver(a))}
    if lists:
        lines = "\n".join(f"{text}.clear()" for text in _companions(lists))
        edit = _end_of_round(sharing).insert_after(lines)
        yield replace(base, title="Empty the list after each step", edits=[edit])
    for store in (store for holder in holders[:1] for store in _stores(scene, holder.site)):
        statement, root = store.statement, receiver(call)
        term = _added_term(statement, store.text)
        if term is None:
            continue
        inner = [
            loop for loop in statement.loops if sharing.loop.contains(loop) and loop != sharing.loop
        ]
        if inner or call.statement not in statement.block:
            edit = (
                inner[-1].insert_before(f"{store.text} = 0")
                if inner
                else _end_of_round(sharing).insert_after(f"{store.text} = 0")
            )
            yield replace(base, title=f"Start `{store.text}` afresh for each step", edits=[edit])
        elif root and root.text == store.text:
            name = term.text if isinstance(term.node, ast.Name) else "step_loss"
            edits = [term.replace(f"{name}.detach()"), root.replace(name)]
            edits += [statement.insert_before(f"{name} = {term.text}")] * (name != term.text)
            yield replace(
                base,
                title="Differentiate this round's loss, and only add up its value",
                edits=edits,
            )


def _companions(lists: dict[str, Site]) -> list[str]:
    """Lists filled beside these ones, such as rewards beside log-probabilities, go with them."""
    names = list(lists)
    for owner in lists.values():
        for statement in owner.block:
            calls = [
                c
                for c in statement.walk(ast.Call)
                if called(c) == "append" and c.parent == statement
            ]
            names += [found.text for c in calls if owner.loops[1:] and (found := receiver(c))]
    return list(dict.fromkeys(names))


def _added_term(statement: Site, total: str) -> Site | None:
    node = statement.node
    if isinstance(node, ast.AugAssign):
        return statement.at(node.value) if isinstance(node.op, ast.Add) else None
    if isinstance(node.value, ast.BinOp) and isinstance(node.value.op, ast.Add):
        left, right = statement.at(node.value.left), statement.at(node.value.right)
        return right if left.text == total else left if right.text == total else None
    return None


def _binding(scene: Scene, value: Value) -> Site | None:
    """The outermost expression that gave the value when it was made."""
    made = value.maker.index if value.maker else -1
    stack = scene.stack(value.maker) if value.maker else []
    seen = [s.site for s in scene.sightings_of(value) if s.time > made and not s.is_container]
    stored = [site for site in seen if site in stack and targets(site.statement)]
    kept = [s for s in stored if not isinstance(targets(s.statement)[0].node, ast.Name)]
    return next(iter(kept + stored[::-1]), None)


def _made_once(sharing: Sharing, culprit: Site | None) -> Iterator[Candidate]:
    scene = sharing.scene
    updated = {key for step in scene.trace.steps for key in step.held}
    updated |= {
        id(v.tensor) for o in scene.trace.operations[sharing.first.index :] for v in o.written
    }
    updated |= {key for _, held in scene.optimizers for key in held if not scene.trace.steps}
    trained = updated & sharing.leaves.keys()
    is_root = sharing.frontier[0] in sharing.second.inputs
    if is_root or trained and not _is_a_target(sharing, trained):
        yield from _recomputed(sharing, culprit)
        return
    if not updated and all(scene.lasting_names.of(leaf) for leaf in sharing.leaves.values()):
        yield from _recomputed(sharing, culprit)  # gradients are being added up, for all leaves
    bindings = [_binding(scene, value) or scene.origin(value) for value in sharing.frontier]
    names = frozenset(filter(None, map(scene.lasting_names.of, sharing.leaves.values())))
    reference = Reference("the original code with its graph retained", allow=RETAIN, ignored=names)
    if trained:
        reference = forward_only(1)
    caveat = f"No gradient flows through `{scene.name(sharing.frontier[0])}` any more."
    edits = [site.append(".detach()") for site in dict.fromkeys(bindings) if site]
    fixed = Candidate("Detach the fixed target", edits, reference, caveat, numeric=bool(trained))
    yield fixed
    holders = _holders(sharing)
    if sharing.loop and holders and all(isinstance(h.site.node, ast.Name) for h in holders):
        lines = (f"{h.site.text} = {detached(h.site.text, scene.sample_now(h))}" for h in holders)
        yield replace(fixed, edits=[sharing.loop.insert_before("\n".join(lines))])


def _is_a_target(sharing: Sharing, trained: set[int]) -> bool:
    """Whether it is an old output of a model that each round runs again, as in PPO."""
    old_calls = {v.maker.name for v in sharing.shared if v.maker and v.maker.within == "module"}
    fresh = behind(
        sharing.second.inputs, lambda v: () if v in sharing.shared else tracked_parents(v)
    )
    reached = {id(v.tensor) for v in fresh if v.is_leaf}
    is_term = _is_a_term(sharing, sharing.frontier[0]) and sharing.frontier[0].tensor is not None
    is_term = is_term and sharing.frontier[0].tensor.numel() == 1  # type: ignore[union-attr]
    return bool(old_calls) and trained <= reached and not is_term


def _recomputed(sharing: Sharing, culprit: Site | None) -> Iterator[Candidate]:
    scene = sharing.scene
    name = scene.name(sharing.frontier[0])
    base = Candidate(
        f"Compute `{name}` anew for each step", (), _before_the_error(scene), numeric=True
    )
    if culprit and getattr(culprit.scope.node, "name", "") == "__init__":
        made = {beside(scene, value.maker, culprit) for value in sharing.shared}
        statements = [s for s in made if s and isinstance(s.node, ast.Assign)]
        yield replace(base, edits=[edit for s in statements for edit in as_property(s)])
        return
    call = scene.site(sharing.second)
    anchor = sharing.loop.at(sharing.loop.node.body[0]) if sharing.loop else call
    if anchor is None:
        return
    makers = sorted((v.maker for v in sharing.shared if v.maker), key=lambda o: o.index)
    reached = (beside(scene, maker, anchor) for maker in makers)
    statements = list(dict.fromkeys(_outside(s, anchor) for s in reached if s))
    if not statements:
        return
    insertion = anchor.insert_before(text_of(statements))
    if all(statement.source is anchor.source for statement in statements):
        yield replace(base, edits=[*removed(statements), insertion])
    yield replace(base, edits=[insertion])


def _outside(statement: Site, anchor: Site) -> Site:
    """The statement, or the loop around it that does not also hold the anchor."""
    return next(
        (loop for loop in reversed(statement.loops) if not loop.contains(anchor)), statement
    )
