"""What is said of a custom backward that is not the derivative of its forward."""

from __future__ import annotations

from ipy_autograd.model.message import message
from ipy_autograd.rules.fault import Advice

WRONG = "The gradient that `{backward}` gives for {input} is wrong"
PATTERNS = {
    "sign": "The gradient that `{backward}` gives for {input} has the wrong sign",
    "transpose": "The gradient that `{backward}` gives for {input} is transposed",
    "partial": "The gradient that `{backward}` gives for {input} is wrong on part of its domain",
    "missing": "The gradient that `{backward}` gives for {input} is missing",
    "swapped": "The gradient that `{backward}` gives for {input} belongs to another input",
    "no-upstream": "The gradient that `{backward}` gives for {input} ignores the incoming gradient",
    "factor": "The gradient that `{backward}` gives for {input} must be multiplied by {factor:.4g}",
}
OF_A_NUMBER = (
    "For a trial incoming gradient it gives {given:.4g}, where finite differences give {true:.4g}."
)
AT_AN_ELEMENT = (
    "For a trial incoming gradient it gives {given:.4g} at element {index}, where finite "
    "differences give {true:.4g}."
)
WRONG_FORMULA = Advice(
    explanation=message(
        "Training follows what `backward` returns, and not the slope of `forward`."
    ),
    options=(
        message("Return the incoming gradient times the derivative, for each input in turn."),
    ),
)
WRONG_NESTING = Advice(
    explanation=WRONG_FORMULA.explanation,
    options=(
        message(
            "Let the nested backward go through the same computation as the forward pass, with the "
            "same weights and random numbers."
        ),
    ),
)
SHARED_STATE = Advice(
    explanation=message("A later `forward` replaces it before the earlier call's `backward` runs."),
    options=(message("Keep it on `ctx`, which belongs to one call."),),
)
