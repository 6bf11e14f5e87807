"""A gradient is NaN or infinite: which operation made it so."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from ipy_autograd.observe.events import Backward, Operation, Value
from ipy_autograd.observe.routes import behind, own_backwards, parents, picture
from ipy_autograd.observe.scene import Scene
from ipy_autograd.report import GraphStep
from ipy_autograd.rewrite.safe_forms import Form, safe_forms
from ipy_autograd.rules.fault import CHANGED_MODEL, Candidate, Fault, forward_only, listed, short
from ipy_autograd.source.site import Site
from ipy_autograd.torch_facts.tensors import holds, is_nonfinite

KINDS = ("nan-grad",)
RANK = 1
FILLS = ("masked_fill", "masked_fill_", "full", "full_like", "where", "setitem", "triu", "tril")


def diagnose(scene: Scene) -> Fault | None:
    return next(audit(scene), None)


def audit(scene: Scene) -> Iterator[Fault]:
    backwards = own_backwards(scene)
    for count, backward in enumerate(backwards, 1):
        if backward.nonfinite and not _is_scaled(scene) or scene.kind and backward.nan_inside:
            yield _fault(scene, backward, count)
            return


def _is_scaled(scene: Scene) -> bool:
    """A gradient scaler lets early steps overflow on purpose, and skips them."""
    return any(type(value).__name__ == "GradScaler" for value in scene.namespace.values())


def _is_bad(value: Value) -> bool:
    return value.is_float and is_nonfinite(value.tensor)


def _has_nan(value: Value) -> bool:
    return value.is_float and value.tensor is not None and holds(value.tensor, torch.isnan)


def _forward_source(start: Operation) -> tuple[Operation, Value | None]:
    """Follow NaN and Inf back to the call that made them, or that took them in with the data."""
    operation = start
    while True:
        bad = sorted(filter(_is_bad, operation.inputs), key=lambda value: not _has_nan(value))
        if not bad:
            return operation, None
        maker = bad[0].maker
        if (
            not bad[0].tracked
            and _has_nan(bad[0])
            and not any(v.tracked for v in behind(bad[:1], parents))
        ):
            return operation, bad[0]
        if maker is None or bad[0].is_leaf or maker.name in FILLS and not _has_nan(bad[0]):
            return operation, None
        operation = maker


def _fault(scene: Scene, backward: Backward, count: int) -> Fault:
    loss_is_finite = not any(map(is_nonfinite, backward.losses))
    start = (
        backward.nan_source or backward.nan_inside if loss_is_finite else backward.roots[0].maker
    )
    operation, data = _forward_source(start) if start else (None, None)
    site, leaves = (
        scene.site(operation),
        [scene.trace.leaves[key] for key in backward.nonfinite or backward.received],
    )
    names = sorted(map(scene.leaf_name, leaves))
    title = f"The gradient of {listed(names)} is NaN or infinite"
    if not backward.nonfinite:
        title = f"The backward pass to {listed(names)} meets a NaN"
    detail = (
        "The loss is finite, so nothing else shows it." if loss_is_finite else "So is the loss."
    )
    if operation is None or site is None:
        return Fault(
            "nan-grad",
            title,
            None,
            tensor=scene.leaf_facts(leaves[0]),
            detail=detail,
            severity="warning",
        )
    if data is not None:
        detail = f"`{scene.name(data, operation)}` holds NaN, and masking it later is too late."
    reference = forward_only(count, tolerance=2e-3) if loss_is_finite else CHANGED_MODEL
    caveat = "Values at the singular points change, and their gradient there is zero."
    candidates = (
        Candidate(
            title,
            edits,
            reference,
            caveat,
            numeric=True,
            choice=data is not None and not loss_is_finite,
        )
        for title, edits in _repairs(scene, operation, site, data)
    )
    return Fault(
        "nan-grad",
        f"{title}, and {short(site)} first made it so",
        site,
        [(site, "first NaN or Inf"), (scene.site(backward.operation), "backward")],
        scene.leaf_facts(leaves[0]),
        candidates,
        detail,
        picture(scene, operation.inputs[0], GraphStep(operation.name, "fault", "NaN or Inf"))
        if operation.inputs
        else (),
        "error" if scene.kind else "warning",
    )


def _repairs(scene: Scene, operation: Operation, site: Site, data: Value | None) -> Iterator[Form]:
    if data is not None:
        for operand in scene.operands(operation, data):
            yield (
                "Replace the missing values before they are used",
                [operand.append(".nan_to_num()")],
            )
        return
    operands = [found for value in operation.inputs if (found := scene.operand(operation, value))]
    if operands:
        yield from safe_forms(operation.name, site, operands, scene.flow)
