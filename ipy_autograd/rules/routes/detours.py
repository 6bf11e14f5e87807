"""Cures for a value that left torch, or was wrapped anew, on its way to the loss."""

from __future__ import annotations

import ast
from collections.abc import Iterator

import torch

from ipy_autograd.edits.in_torch import in_torch
from ipy_autograd.edits.unwrap_call import unwrapped
from ipy_autograd.model.message import message
from ipy_autograd.rules.candidate import Candidate
from ipy_autograd.source.calls import called, reads_of, targets
from ipy_autograd.source.site import Site
from ipy_autograd.source.text import Edit
from ipy_autograd.torch_compat import calls
from ipy_autograd.torch_compat.placement import device_of, is_on_accelerator
from ipy_autograd.torch_compat.tensors import dtype_name, safe_getattr
from ipy_autograd.trace.cuts import Cut, CutFinder
from ipy_autograd.trace.scene import Scene


def back_in_torch(scene: Scene, cut: Cut, site: Site) -> Iterator[Candidate]:
    edits = detour_edits(scene, cut)
    if edits and called(site) == "item" and site.parent == site.statement:
        edits += [read.append(".item()") for read in _logged(scene, cut, site.statement)]
    title = message("Stay in torch, so that the graph is kept")
    if cut.how == "rewrap":
        title = message("Keep the graph, instead of making a new tensor")
    yield Candidate(title, [*edits, *flags_after(scene, cut)])
    yield Candidate(title, edits)


def _logged(scene: Scene, cut: Cut, statement: Site) -> list[Site]:
    """Where the number also goes into a list that the loss is not made from."""
    entry = scene.code.site(cut.entry or cut.path[-1])
    in_the_loss = set(scene.flow.feeding(entry)) if entry else set()
    reads = (read for name in targets(statement) for read in reads_of(name.text, statement.scope))
    later = (read for read in reads if read.span > statement.span and read not in in_the_loss)
    return [read for read in later if called(read.parent) == "append"]


def detour_edits(scene: Scene, cut: Cut) -> list[Edit]:
    path = [*cut.path, cut.entry] if cut.entry else cut.path
    ends = [o for o in path if o.name in calls.REWRAPS]
    ends += [after for before, after in zip(path, path[1:]) if before.name in calls.ESCAPES]
    finder = CutFinder(scene)
    leaving = {
        scene.code.site(o)
        for o in scene.trace.operations
        if o.name in calls.ESCAPES
        and any(v.tracked or (v.maker and v.maker.inputs) for v in o.inputs)
    }
    detour = {site for end in ends if end.name in calls.REWRAPS and (site := scene.code.site(end))}
    for site in filter(None, map(scene.code.site, ends)):
        for part in finder.outside_torch(site)[1:]:
            if isinstance(part.node, ast.expr) and leaving.intersection(finder.outside_torch(part)):
                detour.add(part)
    if cut.operation.name in calls.STOPS and (stop := scene.code.site(cut.operation)):
        detour.add(stop)
    dtype = dtype_name(cut.value.tensor) if cut.value.tensor is not None else "float32"
    return in_torch(detour, scene.code.info, dtype, _device_code(scene, cut))


def _device_code(scene: Scene, cut: Cut) -> str | None:
    """Returns the notebook's own name for the GPU that the value is on, or else torch's."""
    tensor = cut.value.tensor
    if tensor is None or not is_on_accelerator(tensor):
        return None
    device = device_of(tensor) or safe_getattr(tensor, "device")
    spellings = {str(device), device.type} if not device.index else {str(device)}
    names = (
        name
        for name, value in scene.namespace.items()
        if type(value) in (str, torch.device) and str(value) in spellings and name[0] != "_"
    )
    return next(names, f'"{min(spellings)}"')


def flags_after(scene: Scene, cut: Cut) -> list[Edit]:
    """Remove each `requires_grad` that was put on the cut value to quiet the error."""
    edits = []
    for operation in cut.path[1:]:
        site = scene.code.site(operation)
        if site is None or operation.name not in ("requires_grad_", "set_requires_grad"):
            continue
        # Any other call is a library's, which does other work too.
        if called(site) == "requires_grad_":
            edits += unwrapped(site)
        elif any(getattr(t.node, "attr", "") == "requires_grad" for t in targets(site.statement)):
            edits.append(site.remove())
    return edits
