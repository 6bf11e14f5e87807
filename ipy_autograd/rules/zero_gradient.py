"""Every route from a leaf to the loss passes through something flat."""

from __future__ import annotations

from collections.abc import Iterator

from torch import Tensor

from ipy_autograd.observe.events import Operation
from ipy_autograd.observe.routes import (
    behind,
    leaves_behind,
    own_backwards,
    picture,
    tracked_parents,
)
from ipy_autograd.observe.scene import Scene
from ipy_autograd.report import GraphStep
from ipy_autograd.rewrite.estimators import straight_through
from ipy_autograd.rewrite.expressions import spliced
from ipy_autograd.rules.fault import Candidate, Fault, forward_only, listed, short
from ipy_autograd.rules.restoring import STRAIGHT_THROUGH
from ipy_autograd.torch_facts.calls import STEP_FUNCTIONS

RANK = 4
NORMALISERS = ("softmax", "log_softmax", "layer_norm", "normalize", "cross_entropy")


def audit(scene: Scene) -> Iterator[Fault]:
    backwards = own_backwards(scene)
    live = {key for backward in backwards for key in backward.received - backward.zero}
    dead = {key for backward in backwards for key in backward.zero} - live
    for backward in backwards[:2] if dead else ():
        passable = behind(backward.roots, lambda v: () if _is_flat(v.maker) else tracked_parents(v))
        reachable = {id(value.tensor) for value in passable if value.is_leaf}
        for value in passable:
            if value.maker and _is_flat(value.maker):
                leaves = leaves_behind([value])
                if lost := [leaves[key] for key in leaves if key in dead - reachable]:
                    yield _fault(scene, value.maker, lost)


def _is_flat(operation: Operation | None) -> bool:
    if operation is None or operation.within == "function":
        return False
    if operation.name in STEP_FUNCTIONS or operation.constants.get("rounding_mode"):
        return True
    tensor = operation.inputs[0].tensor if operation.name in NORMALISERS else None
    if tensor is None or not tensor.dim():
        return False
    axis = operation.constants.get("dim", operation.constants.get(1))
    axis = axis if type(axis) is int else 1 if operation.name == "cross_entropy" else -1
    return -tensor.dim() <= axis < tensor.dim() and tensor.shape[axis] == 1


def _fault(scene: Scene, operation: Operation, lost: list[Tensor]) -> Fault:
    site, source = scene.site(operation), operation.inputs[0]
    names = [scene.leaf_name(leaf) for leaf in lost]
    is_step = operation.name not in NORMALISERS
    candidates = []
    operand = scene.operand(operation, source)
    if is_step and site and operand and site.contains(operand):
        edits = straight_through(site, operand, spliced(site, [(operand, "{}")]))
        feeds = frozenset(filter(None, map(scene.lasting_names.of, lost)))
        title = "Let the gradient pass straight through"
        candidates.append(Candidate(title, edits, forward_only(1), STRAIGHT_THROUGH, True, feeds))
    return Fault(
        "zero-grad",
        f"{short(site) if site else operation.name} makes the gradient of {listed(names)} zero",
        site,
        [(site, "flat here")],
        scene.leaf_facts(lost[0]),
        candidates,
        "" if is_step else "It normalises over a dimension of size one, so its result is constant.",
        picture(scene, source, GraphStep(operation.name, "fault", "derivative zero")),
        "warning",
    )
