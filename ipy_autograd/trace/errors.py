"""Reads an exception without running any code of the user's."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ipy_autograd.source.site import Site

GRAD_NONE = "grad-none"


def message_of(error: BaseException) -> str:
    """The text that it was raised with. `str` would run a `__str__` of the user's."""
    parts = BaseException.args.__get__(error)  # type: ignore[attr-defined]
    return "\n".join(part for part in parts if type(part) is str)


def frames_of(error: BaseException) -> Iterator[FrameType]:
    """All frames of the traceback, the libraries' too, outermost first."""
    trace = error.__traceback__
    while trace:
        yield trace.tb_frame
        trace = trace.tb_next


def wrapped_errors(error: BaseException) -> Iterator[BaseException]:
    """The error, and those that it was raised from or that it groups."""
    queue = [error]
    for current in queue:
        yield current
        inner = [current.__cause__]
        if type(current).__name__.endswith("ExceptionGroup"):
            inner += getattr(current, "exceptions", ())
        queue += [e for e in inner if e is not None and not any(e is seen for seen in queue)]


def missing_gradient(site: Site, frame: FrameType) -> tuple[Site, Any] | None:
    """The `x.grad` that was None in a failing expression, with the tensor `x`."""
    from ipy_autograd.torch_compat.tensors import gradient_of, is_tensor
    from ipy_autograd.trace.comprehensions import scopes_at
    from ipy_autograd.trace.names import MISSING, evaluate

    for read in _gradient_reads(site, frame):
        for scope in scopes_at(read, site, frame):
            owner = evaluate(read.node.value, scope)
            if is_tensor(owner) and gradient_of(owner) is None:
                return read, owner
            if owner is MISSING and _is_direct_operand(read, site, frame):
                return read, None
    return None


def _gradient_reads(site: Site, frame: FrameType) -> list[Site]:
    """Each `.grad` in the expression, or behind a name in it that holds None."""
    from ipy_autograd.source.calls import assigned, writes_of
    from ipy_autograd.trace.comprehensions import values_of

    head = getattr(site.node, "iter", None) or getattr(site.node, "test", None) or site.node
    places = [site.at(head)]
    for name in places[0].walk(ast.Name):
        if any(value is None for value in values_of(name, site, frame)):
            places += [assigned(target) for target in writes_of(name.text, site.scope)]
    reads = [read for place in places for read in place.walk(ast.Attribute)]
    return [r for r in reads if r.node.attr == "grad" and isinstance(r.node.ctx, ast.Load)]


def _is_direct_operand(read: Site, site: Site, frame: FrameType) -> bool:
    """Whether the failing step takes `.grad` itself, of something that we cannot evaluate."""
    from torch import Tensor

    from ipy_autograd.trace.comprehensions import is_lost, only_value_of
    from ipy_autograd.trace.names import MISSING

    if read.parent != site:
        return False
    if isinstance(site.node, ast.Attribute) and read.walk(ast.Call, ast.Subscript):
        return True
    if not is_lost(read, frame):
        return False
    if isinstance(site.node, ast.Attribute):
        return hasattr(Tensor, site.node.attr)
    if not isinstance(site.node, ast.BinOp):
        return False
    other = site.node.right if site.node.left is read.node else site.node.left
    value = only_value_of(site.at(other), site, frame)
    return value is not None and value is not MISSING
