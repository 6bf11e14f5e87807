"""A call of `vmap` or `checkpoint` lacks the option that this use needs."""

from __future__ import annotations

import ast

from ipy_autograd.observe.scene import Scene
from ipy_autograd.rules.fault import Candidate, Fault, Reference, short
from ipy_autograd.source.calls import called, keyword, set_keyword

KINDS = ("vmap-randomness", "checkpoint-grad")
WITHOUT_DROPOUT = Reference(
    "the original code, both run without dropout", allow=frozenset({"no-dropout", "no-hooks"})
)


def diagnose(scene: Scene) -> Fault | None:
    is_vmap = scene.kind == "vmap-randomness"
    name = "vmap" if is_vmap else "checkpoint"
    calls = [call for call in scene.program.walk(ast.Call) if called(call).startswith(name)]
    used = {part for site, _ in scene.frames for part in scene.flow.feeding(site)}
    calls = [c for c in calls if c in used] or [c for c in calls if c.source.key in scene.cells]
    if is_vmap:
        calls = [call for call in calls if not keyword(call, "randomness")]
    if not calls or scene.kind is None:
        return None
    if is_vmap:
        edits = [set_keyword(call, "randomness", '"different"') for call in calls]
        caveat = 'Each example gets random numbers of its own; `"same"` would share them.'
        candidate = Candidate("Allow randomness under `vmap`", edits, WITHOUT_DROPOUT, caveat)
        title = f"{short(calls[0])} meets a random operation, and was not told how to batch it"
    else:
        edits = [set_keyword(call, "use_reentrant", "False") for call in calls]
        plain = [call.at(call.node.func).replace("(lambda f, *a, **k: f(*a))") for call in calls]
        reference = Reference("the original code without checkpoints", edits=plain)
        candidate = Candidate("Checkpoint without re-entry", edits, reference)
        title = f"{short(calls[0])} is reentrant, which `autograd.grad` cannot pass through"
    return Fault(
        scene.kind, title, calls[0], [(scene.raised_at, "raised here")], candidates=[candidate]
    )
