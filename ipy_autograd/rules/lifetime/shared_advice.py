"""What helps when two backward passes, or a step and a backward pass, share one forward pass."""

from __future__ import annotations

from ipy_autograd.model.message import message
from ipy_autograd.rules.fault import Advice
from ipy_autograd.rules.lifetime.old_graphs import FREED, RETAINING
from ipy_autograd.rules.writes.saved_advice import FALSE_CURE
from ipy_autograd.trace.sharing import Sharing

RECOMPUTE = message("Run the forward pass again after the step.")
KEEP = message("If both passes are meant to go through it, give the first `retain_graph=True`.")
EARLY_STEP = Advice(
    explanation=message(
        "The forward pass saved the weights as they were, and the step changed them in place "
        "before this backward pass."
    ),
    options=(message("Run every backward before the step, or repeat the forward pass after it."),),
    false_cure=FALSE_CURE,
)


def advice_on_two_passes(sharing: Sharing, is_outdated: bool, may_detach: bool) -> Advice:
    """`retain_graph=True` is a cure here, unless the weights behind the shared part have moved."""
    are_losses = sharing.first.name == sharing.second.name == "backward"
    options = [RECOMPUTE if is_outdated else KEEP]
    if may_detach:
        options.insert(0, message("Detach the value in the loss that is not meant to train it."))
    if sharing.is_repeat:
        options.insert(0, message("Call `backward()` once for each loss."))
    elif not is_outdated and not sharing.steps_between and are_losses:
        options.append(message("Or add the losses, and call `backward()` once."))
    return Advice(
        explanation=FREED, options=tuple(options), false_cure=RETAINING if is_outdated else None
    )
