"""A finding from what a failure left behind, with nothing run again."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import FrameType, TracebackType
from typing import Any

from torch import Tensor

from ipy_autograd.observe import conversion
from ipy_autograd.observe.errors import GRAD_NONE, message_of, missing_gradient
from ipy_autograd.observe.names import Names, evaluate
from ipy_autograd.report import Finding, GraphStep, Location, TensorFacts
from ipy_autograd.source.locator import Locator
from ipy_autograd.source.site import Site
from ipy_autograd.torch_facts import graph
from ipy_autograd.torch_facts.advice import ADVICE
from ipy_autograd.torch_facts.tensors import facts_of, is_tensor, read, tensors_in

VERSIONS = re.compile(r"is at version (\d+); expected version (\d+)")
SHAPE = re.compile(r"Tensor \[([\d, ]*)\]\]")
NEARBY_NODES = 3000  # what can be searched in the time that the first card may take


def _is_tracked(tensor: Tensor) -> bool:
    return bool(read(tensor, "requires_grad"))


def _is_computed(tensor: Tensor) -> bool:
    return not read(tensor, "is_leaf")


def _is_view(tensor: Tensor) -> bool:
    return read(tensor, "_base") is not None


# How to tell the offending tensor among those of the failing statement.
SUSPECTS: dict[str, Callable[[Tensor], bool]] = {
    "leaf-inplace": _is_tracked,
    "view-inplace": _is_view,
    "no-grad-view": _is_view,
    "function-view": _is_view,
    "overlap": lambda tensor: True,
    "out-arg": _is_tracked,
    "numpy": _is_tracked,
    "resize": _is_tracked,
    "detach-inplace": _is_view,
    "inference-tensor": lambda tensor: bool(read(tensor, "is_inference")),
    "integer-grad": lambda tensor: not read(tensor, "is_floating_point"),
    "hook-untracked": lambda tensor: not _is_tracked(tensor),
    "non-leaf-flag": _is_computed,
    "non-leaf-optimizer": _is_computed,
    "parameter-assign": _is_computed,
    "deepcopy": _is_computed,
}


def first_look(error: BaseException, kind: str, locator: Locator, finding: Finding) -> Finding:
    """Add the lines and the tensor that the frames show to a finding made from the message."""
    frames = locator.frames(error.__traceback__)
    if not frames:
        return finding
    site, frame = frames[-1]
    names = Names(frame.f_globals, frame.f_locals)
    raised = site.location("raised here")
    at_raise = ADVICE[kind].at_raise
    finding = replace(finding, culprit=raised if at_raise else None, related=(raised,))
    roots = _roots(error.__traceback__)
    if kind == "saved-modified":
        return _overwritten(finding, error, roots, names, replace(raised, label="needed here"))
    if kind == "tensor-conversion":
        detail = conversion.describe(site, lambda part: evaluate(part.node, frame))
        return replace(finding, explanation=f"{detail} {finding.explanation}".strip())
    name, tensor = _suspect(kind, site, frame, roots, names, error) or ("", None)
    if tensor is None:
        return finding
    facts = facts_of(tensor, name, names.of)
    if kind == "overlap":
        facts = replace(facts, stride=read(tensor, "stride"))
    return replace(finding, tensor=facts, title=f"`{name}`: {finding.title}")


def _suspect(
    kind: str, site: Site, frame: FrameType, roots: list[Tensor], names: Names, error: BaseException
) -> tuple[str, Tensor] | None:
    if kind == GRAD_NONE:
        found = missing_gradient(site, frame)
        return (found[0].at(found[0].node.value).text, found[1]) if found else None
    if roots:
        return names.of(roots[0]) or "loss", roots[0]
    test = SUSPECTS.get(kind)
    if test is None:
        return None
    for part in site.statement.walk(ast.Name, ast.Attribute, ast.Subscript):
        if is_tensor(value := evaluate(part.node, frame)) and test(value):
            return part.text, value
    for library_frame in reversed(list(_frames(error.__traceback__))):
        for value in library_frame.f_locals.values():
            if is_tensor(value) and names.of(value) and test(value):
                return names.tensors[id(value)]
    return None


def _overwritten(
    finding: Finding, error: BaseException, roots: list[Tensor], names: Names, needed: Location
) -> Finding:
    finding = replace(finding, related=(needed,))
    node, saved = graph.overwritten(roots, NEARBY_NODES) or (None, None)
    if saved is None and (saved := _described(message_of(error), roots, names)) is None:
        return finding
    name, tensor = names.of_memory(saved) or ("an unnamed tensor", saved)
    facts: TensorFacts = facts_of(tensor, name, names.of)
    if versions := VERSIONS.search(message_of(error)):
        facts = replace(facts, version=int(versions[1]), saved_version=int(versions[2]))
    saver = graph.operation_name(node) if node else "an earlier operation"
    picture = (
        GraphStep(saver, "saved", f"saves {name}"),
        GraphStep("a write", "fault", "overwrites it"),
        GraphStep(names.of(roots[0]) or "loss", "loss", "backward"),
    )
    title = f"`{name}` was overwritten, but the backward pass of {saver} still needs it"
    return replace(finding, title=title, tensor=facts, graph=picture)


def _described(message: str, roots: list[Tensor], names: Names) -> Tensor | None:
    """Where torch does not give the tensor: the only named one in the graph that fits the text."""
    shape, versions = SHAPE.search(message), VERSIONS.search(message)
    if not shape or not versions:
        return None
    wanted = tuple(map(int, re.findall(r"\d+", shape[1]))), int(versions[1])
    nodes = set(graph.nodes(roots, NEARBY_NODES))
    fitting = [
        tensor
        for _, tensor in names.tensors.values()
        if (read(tensor, "shape"), read(tensor, "_version")) == wanted
    ]
    is_certain = len(fitting) == 1 and read(fitting[0], "grad_fn") in nodes
    return fitting[0] if is_certain else None


def _frames(trace: TracebackType | None) -> Iterator[FrameType]:
    while trace:
        yield trace.tb_frame
        trace = trace.tb_next


def _roots(trace: TracebackType | None) -> list[Tensor]:
    """What the innermost call of backward or grad was given."""
    roots: Any = ()
    for frame in _frames(trace):
        name = frame.f_code.co_name
        if frame.f_globals.get("__name__") == "torch.autograd" and name in ("backward", "grad"):
            roots = frame.f_locals.get("tensors" if name == "backward" else "outputs")
    return list(tensors_in(roots))
