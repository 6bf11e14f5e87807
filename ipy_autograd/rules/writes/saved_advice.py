"""Says how a saved tensor came to be overwritten, and what helps against such a write."""

from __future__ import annotations

from ipy_autograd.model.message import Message, message
from ipy_autograd.rules.fault import Advice
from ipy_autograd.trace.events import Operation, Value

FALSE_CURE = message(
    "`retain_graph=True` does not bring the old values back, and writing through `.data` only "
    "hides the error and gives wrong gradients."
)
COPY_FOR_THE_SAVER = message(
    "If the tensor must change, give the operation that saves it a `.clone()`."
)
THROUGH_AN_ALIAS = Advice(
    explanation=message(
        "A detached tensor still shares its memory with the one that it came from, so the write "
        "changes both."
    ),
    options=(message("Write to a `.clone()` of the detached tensor."),),
)
BY_A_FLAG = Advice(
    explanation=message("With `inplace=True`, a call writes its result over its input."),
    options=(message("Set `inplace=False`."),),
    false_cure=FALSE_CURE,
)
BY_A_LOOK_UP = Advice(
    explanation=message(
        "With `max_norm`, an embedding rescales its weight in place on each look-up."
    ),
    options=(COPY_FOR_THE_SAVER,),
    false_cure=FALSE_CURE,
)
WITH_GRADIENTS_OFF = Advice(
    explanation=message("A write replaces the saved values even while gradients are off."),
    options=(message("Make the write after the backward pass."), COPY_FOR_THE_SAVER),
    false_cure=FALSE_CURE,
)
IN_THE_FORWARD_PASS = Advice(
    explanation=message(
        "The write replaced those values before the backward pass could read them."
    ),
    options=(message("Build a new tensor, and leave the saved one as it is."), COPY_FOR_THE_SAVER),
    false_cure=FALSE_CURE,
)


def why_saved(saver: Operation, value: Value) -> Message:
    """A call that works in place may have saved the tensor before or after its own write."""
    is_rewritten = any(written.memory is value.memory for written in saver.written)
    template = "`{operation}` saved this tensor to compute its gradient."
    if value in saver.outputs and not is_rewritten:
        template = "`{operation}` saved its result to compute its gradient."
    elif value in saver.inputs and not is_rewritten:
        template = "`{operation}` saved this input to compute its gradient."
    return message(template, operation=saver.name)


def advice_on(writer: Operation, is_through_alias: bool) -> Advice:
    if is_through_alias:
        return THROUGH_AN_ALIAS
    if writer.constants.get("inplace"):
        return BY_A_FLAG
    if writer.name in ("embedding", "embedding_bag"):
        return BY_A_LOOK_UP
    return IN_THE_FORWARD_PASS if writer.grad_enabled else WITH_GRADIENTS_OFF
