"""Why each sort of cut stops gradients, and what lets them through."""

from __future__ import annotations

from ipy_autograd.model.message import message
from ipy_autograd.rules.fault import Advice

# It tempts only where `backward()` has refused a loss with no graph.
FLAGGING_THE_LOSS = message(
    "`loss.requires_grad_()` makes the loss a new leaf: the error goes, and no parameter gets a "
    "gradient."
)
# By `Cut.how`.
ADVICE = {
    "stop": Advice(
        explanation=message("Autograd treats a detached value as a constant."),
        options=(
            message("Give the loss the tensor itself, and detach only for logs and metrics."),
        ),
    ),
    "no_grad": Advice(
        explanation=message("Autograd records nothing while gradients are off."),
        options=(message("Run this part of the forward pass with gradients on."),),
    ),
    "escape": Advice(
        explanation=message(
            "A value that has left torch carries no graph, even when it is put back into a tensor."
        ),
        options=(message("Keep the computation in torch, from the parameters to the loss."),),
    ),
    "rewrap": Advice(
        explanation=message("The new tensor has the same numbers, and no history."),
        options=(
            message("Use the tensor itself, and join several with `torch.stack` or `torch.cat`."),
        ),
    ),
    "integer": Advice(
        explanation=message(
            "Integers cannot carry gradients, and neither `.detach()` nor a cast back to float "
            "restores them."
        ),
        options=(
            message("Keep the value in floating point."),
            message("If it is an index, interpolate between the neighbouring entries."),
            message("If it must be whole, use a straight-through estimator."),
        ),
    ),
    "choice": Advice(
        explanation=message("A discrete choice has no derivative."),
        options=(message("Give the loss the scores behind the choice, or a `softmax` of them."),),
    ),
    "comparison": Advice(
        explanation=message("A comparison gives True or False, which has no derivative."),
        options=(
            message("Use a soft threshold, such as `torch.sigmoid((a - b) / temperature)`."),
            message("To keep the hard one, use a straight-through estimator."),
        ),
    ),
    "sample": Advice(
        explanation=message("A plain draw is a constant to autograd."),
        options=(
            message("Draw with `rsample()`, if the distribution has it."),
            message(
                "For a discrete draw, use `gumbel_softmax`, or put its `log_prob` in the loss."
            ),
        ),
    ),
    "grad": Advice(
        explanation=message("Without `create_graph=True`, a derivative is a constant."),
        options=(message("Pass `create_graph=True`."),),
        false_cure=message(
            "`retain_graph=True` keeps the old graph, but records none for the derivative."
        ),
    ),
    "checkpoint": Advice(
        explanation=message(
            "A reentrant checkpoint builds a graph only if one of its inputs requires grad."
        ),
        options=(message("Pass `use_reentrant=False` to `checkpoint`."),),
    ),
    "write": Advice(
        explanation=message(
            "The numbers are copied in without autograd's knowledge, so no gradient comes back."
        ),
        options=(
            message(
                "Compute with the tensor itself. For weights, `torch.func.functional_call` does "
                "that."
            ),
        ),
    ),
    "function": Advice(
        explanation=message("The custom Function gives an output that is not tracked."),
        options=(
            message(
                "Pass each tensor that needs a gradient to `apply` as an argument of its own, and "
                "return a floating-point tensor."
            ),
        ),
    ),
}
FROZEN = Advice(
    explanation=message(
        "Autograd records only what is computed from a tensor that requires grad, and none of "
        "these weights does."
    ),
    options=(message("Call `.requires_grad_(True)` on the weights that are meant to train."),),
    false_cure=FLAGGING_THE_LOSS,
)
