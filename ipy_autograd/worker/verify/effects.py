"""Puts measured differences into words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ipy_autograd.model.message import Message, message
from ipy_autograd.rules.fault import listed
from ipy_autograd.torch_compat.hollow import is_hollow
from ipy_autograd.worker.verify.behaviour import Behaviour
from ipy_autograd.worker.verify.compare import Aspect, Difference

TEMPLATES = {
    Aspect.LOSS: "The loss differs, first in backward {first}.",
    Aspect.PASS_COUNT: "The number of backward passes differs.",
    Aspect.GRADIENT: "The gradient differs for {names}.",
    Aspect.LEFT_GRADIENT: "The `.grad` that the cell leaves differs for {names}.",
    Aspect.DERIVATIVE: "The result of `autograd.grad` differs, first in call {first}.",
    Aspect.DERIVATIVE_SHAPE: "`autograd.grad` gives another shape, first in call {first}.",
    Aspect.DIFFERENTIATED: "What `autograd.grad` differentiates differs, first in call {first}.",
    Aspect.OUTPUT: "What the cell prints or hands to NumPy differs.",
    Aspect.VALUE: "The value differs for {names}.",
    Aspect.BUFFER: "The buffer differs for {names}.",
    Aspect.LOOP_VARIABLE: "The old loop no longer sets {names}.",
    Aspect.UNWRITTEN: "The result goes into a new tensor; later cells find {names} unchanged.",
    Aspect.RESHAPED: "The shape differs for {names}.",
    Aspect.MOVED: "The device differs for {names}.",
    Aspect.WRITE_COUNT: "The number of writes to the weights differs.",
    Aspect.MISSING: "The cell no longer defines {names}.",
    Aspect.MISSING_PART: "The code no longer stores {names}.",
    Aspect.STARTS_TRAINING: "`requires_grad` is now True for {names}.",
    Aspect.STOPS_TRAINING: "`requires_grad` is now False for {names}.",
    Aspect.BECOMES_LEAF: "`is_leaf` is now True for {names}.",
    Aspect.NO_LONGER_LEAF: "`is_leaf` is now False for {names}.",
    Aspect.TRACKED: "There is now a graph behind {names}.",
    Aspect.UNTRACKED: "There is no longer a graph behind {names}.",
    Aspect.UNNAMED_WEIGHTS: "The number of trainable Parameters without a name differs.",
    Aspect.STEP_COUNT: "The number of optimizer steps differs.",
    Aspect.NEWLY_HELD: "An optimizer now holds {names}.",
    Aspect.NO_LONGER_HELD: "An optimizer no longer holds {names}.",
}


def describe(differences: Iterable[Difference]) -> tuple[Message, ...]:
    """One sentence for each aspect that differs, the weightiest first."""
    names: dict[Aspect, list[str]] = {aspect: [] for aspect in Aspect}
    for difference in differences:
        names[difference.aspect].append(difference.name)
    if names[Aspect.GRADIENT]:
        del names[Aspect.LEFT_GRADIENT]
    if names[Aspect.NEWLY_HELD]:  # the nameless ones are those that the optimizer held instead
        del names[Aspect.UNNAMED_WEIGHTS]
    return tuple(
        message(TEMPLATES[aspect], names=listed(found), first=found[0])
        for aspect, found in names.items()
        if found
    )


def since_the_fault(edited: Behaviour, faulty: Behaviour) -> Iterator[Message]:
    """How the edited code departs from the user's own run, as far as that one got."""
    pairs = (zip(a.losses, b.losses) for a, b in zip(edited.passes[:1], faulty.passes))
    for ours, theirs in next(pairs, ()):
        if all(loss.numel() == 1 and not is_hollow(loss) for loss in (ours, theirs)):
            after, before = (f"{loss.item():.4g}" for loss in (ours, theirs))
            if after != before and edited.reads is None:
                template = "The first loss is {after}, where it was {before}."
                yield message(template, after=after, before=before)
    # A backward that stopped half-way says nothing of what it would have reached.
    has_ended = faulty.error is None or faulty.error_kind == "no-grad-path"
    if has_ended and (gained := _best(edited, edited.live - faulty.live)):
        yield message("A gradient now reaches {names}.", names=listed(gained))
    if lost := _best(faulty, (faulty.live - edited.live) & edited.paths):
        yield message("No gradient reaches {names} any more.", names=listed(lost))


def beside_a_rival(ours: Behaviour, rival: Behaviour) -> Iterator[Message]:
    if trained := _best(ours, ours.live - rival.live):
        yield message("Unlike the other fix, it trains {names}.", names=listed(trained))
    if fixed := _best(rival, rival.live - ours.live):
        yield message("Unlike the other fix, it does not train {names}.", names=listed(fixed))


def _best(behaviour: Behaviour, paths: set[str]) -> list[str]:
    return sorted({behaviour.best_names.get(path, path) for path in paths})
