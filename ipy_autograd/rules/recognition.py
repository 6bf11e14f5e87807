"""Tells whether an exception is about autograd, and its kind. Never imports torch."""

from __future__ import annotations

import ast
import re
import sys
from functools import cache
from types import FrameType

from ipy_autograd.rules.catalogue import kinds
from ipy_autograd.source.locator import Locator
from ipy_autograd.source.site import Site
from ipy_autograd.trace.errors import (
    GRAD_NONE,
    frames_of,
    message_of,
    missing_gradient,
    wrapped_errors,
)

STACK_NEEDED = "only one element tensors can be converted to Python scalars"
# A GPU's tensor gets this refusal first, whether or not it requires grad.
NOT_ON_HOST = "device type tensor to numpy"
# Wide enough for a name or two shapes. A bound keeps matching linear on a huge message.
_GAP = ".{0,200}?"


def recognise(message: str) -> str | None:
    """The kind of fault that `str(exception)` reports, or None if it is not about autograd."""
    for kind in kinds().values():
        if any(_contains(message, pattern) for pattern in kind.patterns):
            return kind.name
    return None


def classify(error: BaseException, locator: Locator) -> tuple[BaseException, str] | None:
    """The innermost error that is about autograd, with its kind."""
    for candidate in reversed(list(wrapped_errors(error))):
        message = message_of(candidate)
        if kind := recognise(message):
            return candidate, kind
        if "torch" not in sys.modules:
            continue
        if STACK_NEEDED in message and _lists_tracked(locator.frames(candidate.__traceback__)):
            return candidate, "tensor-conversion"
        if NOT_ON_HOST in message and _converts_tracked(candidate, locator):
            return candidate, "numpy"
        if isinstance(candidate, (AttributeError, TypeError)) and "NoneType" in message:
            frames = locator.frames(candidate.__traceback__)
            if frames and missing_gradient(*frames[-1]):
                return candidate, GRAD_NONE
    return None


def _lists_tracked(frames: list[tuple[Site, FrameType]]) -> bool:
    """Whether the failing call makes a tensor from a list of tensors that require grad."""
    from ipy_autograd.source.calls import calls_in
    from ipy_autograd.torch_compat.tensors import safe_getattr, tensors_in
    from ipy_autograd.trace.comprehensions import values_of

    if not frames:
        return False
    site, frame = frames[-1]
    calls = calls_in(site, "tensor", "Tensor", "FloatTensor")
    parts = (part for call in calls for part in call.walk(ast.Name, ast.Attribute))
    values = (value for part in parts for value in values_of(part, site, frame))
    return any(
        safe_getattr(tensor, "requires_grad") for value in values for tensor in tensors_in(value)
    )


def _converts_tracked(error: BaseException, locator: Locator) -> bool:
    """Whether the tensor that NumPy was to get is known to require grad."""
    from ipy_autograd.source.calls import calls_in, receiver
    from ipy_autograd.torch_compat.tensors import safe_getattr, tensors_in
    from ipy_autograd.trace.names import evaluate

    given = [f.f_locals.get("self") for f in frames_of(error) if f.f_code.co_name == "__array__"]
    if not given and (frames := locator.frames(error.__traceback__)):
        site, frame = frames[-1]
        owners = filter(None, map(receiver, calls_in(site, "numpy")))
        given = [evaluate(owner.node, frame) for owner in owners]
    return any(safe_getattr(tensor, "requires_grad") for tensor in tensors_in(given))


def _contains(message: str, pattern: str) -> bool:
    # Plain searches reject nearly every row, so that an error rarely waits for a regex to compile.
    pieces = pattern.split("…")
    if not all(piece in message for piece in pieces):
        return False
    return len(pieces) == 1 or _compiled(pattern).search(message) is not None


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(_GAP.join(map(re.escape, pattern.split("…"))))
