"""`autograd.grad` was asked about a tensor that the output does not depend on."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ipy_autograd.observe.cuts import Cut, CutFinder
from ipy_autograd.observe.events import Value
from ipy_autograd.observe.routes import behind, parents
from ipy_autograd.observe.scene import Scene
from ipy_autograd.rewrite.blocks import moved_before
from ipy_autograd.rules.fault import CHANGED_MODEL, Candidate, Fault, Reference, short
from ipy_autograd.rules.shared import tracking
from ipy_autograd.rules.shared.restoring import cut_fault
from ipy_autograd.source.calls import (
    argument,
    assigned,
    called,
    reads_of,
    receiver,
    set_keyword,
    targets,
)
from ipy_autograd.source.site import Site
from ipy_autograd.source.text import Edit

KINDS = ("unused-input", "untracked-input")
WITH_ZEROS = Reference("the original code with zeros for unused inputs", allow=frozenset({"zeros"}))


def diagnose(scene: Scene) -> Fault | None:
    failed, call = scene.failed, scene.raised_at
    given = argument(call, 1, "inputs")
    sighting = given and scene.sighting_at(given)
    if failed is None or given is None or scene.kind is None:
        return None
    inputs = sighting.values if sighting else failed.inputs[1:]
    graph = behind(failed.inputs[:1])
    reached = {id(value.tensor) for value in graph}
    unused = [value for value in inputs if id(value.tensor) not in reached or not value.tracked]
    if not unused:
        return None
    value = unused[0]
    sources = behind(failed.inputs[:1], parents)
    went_in_untracked = any(v.original is value.original and not v.tracked for v in sources)
    if went_in_untracked and not value.is_parameter:
        return tracking.untracked_fault(scene, scene.kind, value)
    if cut := next((cut for cut in _cuts(scene, graph) if value in behind([cut.value])), None):
        return replace(cut_fault(scene, cut), kind=scene.kind)
    copied = behind([value], lambda v: parents(v)[:1] if not v.is_leaf or v is value else ())
    original = next((v for v in copied if v in sources and v.original is not value.original), None)
    if original and value.is_leaf and (origin := scene.origin(value)):
        return _copy_never_used(scene, call, value, origin, original)
    return _unused(scene, call, value, len(unused) < len(inputs), reached)


def _cuts(scene: Scene, graph: Iterable[Value]) -> Iterator[Cut]:
    finder = CutFinder(scene)
    for value in graph:
        starts = [value] if value.is_leaf else [p for p in parents(value) if not p.tracked]
        for start in starts:
            yield from finder.behind(start, value.maker)


def _copy_never_used(
    scene: Scene, call: Site, value: Value, origin: Site, original: Value
) -> Fault:
    """The derivative is asked for by a tracked copy, while the forward pass took the original."""
    name, statement = scene.name(value, scene.failed), origin.statement
    seen = (sighting.site for sighting in scene.sightings_of(original))
    reads = [s for s in dict.fromkeys(seen) if s.scope == origin.scope and s.statement != statement]
    reads = [
        read for read in reads if isinstance(read.node, ast.Name) and read.source is origin.source
    ]
    edits = [
        read.replace(name)
        for read in reads
        if read.statement != call.statement and read.text != name
    ]
    if reads and reads[0].span < statement.span:
        edits += moved_before([statement], reads[0])
    candidate = Candidate(f"Run the forward pass on `{name}`", edits, CHANGED_MODEL, numeric=True)
    title = f"`{name}` is a copy, and the forward pass used the original"
    places = [(origin, "copied here"), (call, "asked for here")]
    return Fault("unused-input", title, origin, places, scene.facts(value), [candidate])


def _unused(
    scene: Scene, call: Site, value: Value, others_are_used: bool, reached: set[int]
) -> Fault:
    name, origin = scene.name(value, scene.failed), scene.origin(value)
    base = next((p for p in parents(value) if id(p.tensor) in reached), None)
    if base is not None and origin and not value.is_leaf:
        title = f"{short(origin)} is a new tensor, which the forward pass never saw"
        return Fault(
            "unused-input",
            title,
            origin,
            [(origin, "made here"), (call, "asked for here")],
            scene.facts(value),
            _through_the_base(scene, call, origin, base),
        )
    candidates = []
    if others_are_used and value.tracked:
        caveat = f"`{name}` gets a gradient of zeros, since the output does not depend on it."
        edit = set_keyword(call, "materialize_grads", "True")
        candidates.append(Candidate("Give zeros for unused inputs", [edit], WITH_ZEROS, caveat))
    lists = [
        c
        for c in scene.flow.feeding(argument(call, 1, "inputs") or call)
        if called(c) == "parameters"
    ]
    if others_are_used and not value.tracked and lists:
        whole = lists[0].parent if called(lists[0].parent) in ("list", "tuple") else lists[0]
        edit = whole.replace(f"[p for p in {lists[0].text} if p.requires_grad]")
        caveat = "There is no entry for the frozen weights."
        candidates.append(
            Candidate(
                "Ask only about trainable weights", [edit], CHANGED_MODEL, caveat, numeric=True
            )
        )
    why = "does not depend on" if value.tracked else "cannot be differentiated by the frozen"
    return Fault(
        scene.kind or KINDS[0],
        f"The output {why} `{name}`",
        call,
        (),
        scene.facts(value),
        candidates,
    )


def _through_the_base(scene: Scene, call: Site, piece: Site, base: Value) -> Iterator[Candidate]:
    """Build the input from the pieces, or take the same piece of the whole derivative."""
    if not isinstance(piece.node, ast.Subscript):
        yield from _reshaped_back(piece)
        return
    whole = piece.at(piece.node.value)
    taken = [
        t for s in piece.block for t in targets(s) if isinstance(assigned(t).node, ast.Subscript)
    ]
    taken = [t for t in taken if assigned(t).text.startswith(f"{whole.text}[")]
    uses = [
        r
        for r in reads_of(whole.text, piece.scope)
        if not isinstance(r.parent.node, (ast.Subscript, ast.Attribute))
    ]
    uses = [
        use
        for use in uses
        if isinstance(use.parent.node, ast.Call) and use.statement in piece.block
    ]
    sample, full = scene.sample(piece), scene.sample(whole)
    if uses and taken and sample and full:
        join = "cat" if len(sample.shape) == len(full.shape) else "stack"
        ordered = sorted(taken, key=lambda target: assigned(target).text.replace("[:, :", "[:, 0:"))
        rebuilt = f"torch.{join}([{', '.join(target.text for target in ordered)}], dim=-1)"
        late = list(dict.fromkeys(t.statement for t in taken if t.span > uses[0].span))
        edits = [*(moved_before(late, uses[0]) if late else []), uses[0].replace(rebuilt)]
        yield Candidate(
            "Feed the pieces to the model", edits, _by_the_whole(call, piece, whole), numeric=True
        )
    asked, result = argument(call, 1, "inputs"), call.parent
    if asked and isinstance(result.node, ast.Subscript) and asked.scope == piece.scope:
        edits = _asking_for_the_whole(call, piece, whole)
        yield Candidate(
            "Differentiate by the whole tensor, then slice", edits, CHANGED_MODEL, numeric=True
        )


def _reshaped_back(view: Site) -> Iterator[Candidate]:
    """Feed the model the reshaped tensor, shaped as before."""
    whole, names = receiver(view), targets(view.statement)
    if whole is None or not names or called(view) not in ("flatten", "view", "reshape", "squeeze"):
        return
    if called(view.parent) == "grad":  # reshaped in the call itself: reshape the result instead
        suffix = view.text[len(whole.text) :]
        edits = [
            view.replace(whole.text),
            view.insert_after(f"{names[0].text} = {names[0].text}{suffix}"),
        ]
        is_bare = (
            view.parent.parent == view.statement or view.parent.parent.parent == view.statement
        )
        yield Candidate(
            "Reshape the derivative, not the input", edits * is_bare, CHANGED_MODEL, numeric=True
        )
        return
    uses = [r for r in reads_of(whole.text, view.scope) if r.statement != view.statement]
    for use in [use for use in uses if isinstance(use.parent.node, ast.Call)][-1:]:
        edits = moved_before([view.statement], use) if use.span < view.span else []
        edits.append(use.replace(f"{names[0].text}.view_as({whole.text})"))
        yield Candidate(
            f"Run the forward pass on `{names[0].text}`", edits, CHANGED_MODEL, numeric=True
        )


def _asking_for_the_whole(call: Site, piece: Site, whole: Site) -> list[Edit]:
    asked, end = argument(call, 1, "inputs") or call, call.parent.span[1]
    return [
        asked.replace(whole.text),
        Edit(call.source.key, end, end, piece.text[len(whole.text) :]),
    ]


def _by_the_whole(call: Site, piece: Site, whole: Site) -> Reference:
    """Every derivative by a piece in this function, taken as a slice of that by the whole."""
    edits = []
    for other in call.scope.walk(ast.Call):
        asked = (
            argument(other, 1, "inputs")
            if other.at(other.node.func).text == call.at(call.node.func).text
            else None
        )
        if asked is None or not isinstance(other.parent.node, ast.Subscript):
            continue
        named = [assigned(t) for s in piece.block for t in targets(s) if t.text == asked.text]
        for source in named[:1] or [asked]:
            if source.text.startswith(f"{whole.text}["):
                edits += _asking_for_the_whole(other, source, whole)
    meaning = "the same slices of the derivative by the whole tensor"
    return Reference(meaning, edits=edits) if edits and call.scope == piece.scope else CHANGED_MODEL
