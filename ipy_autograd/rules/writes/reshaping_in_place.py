"""`detach_` on a view, or `resize_` on a tracked tensor."""

from __future__ import annotations

import ast

from ipy_autograd.edits.set_argument import rename_call
from ipy_autograd.model.message import message
from ipy_autograd.rules.candidate import Candidate, ChangesModel, ErrorGone
from ipy_autograd.rules.fault import Advice, Fault, short
from ipy_autograd.rules.rule import Example, Kind, Rule
from ipy_autograd.source.calls import called, receiver, targets
from ipy_autograd.trace.scene import Scene

OUT_OF_PLACE = {"detach_": "detach", "resize_": "reshape", "resize_as_": "reshape_as"}
OF_A_VIEW = Advice(
    explanation=message("A view cannot leave its base's graph in place."),
    options=(message("Use the out-of-place form: `x = x.detach()`."),),
)
OF_A_SIZE = Advice(
    explanation=message("Autograd cannot record a change to the size of a tensor."),
    options=(message("Use `reshape`, a slice or `torch.nn.functional.pad`, and keep the result."),),
)


def diagnose(scene: Scene) -> Fault | None:
    site, failed = scene.raised_at, scene.failed
    owner = receiver(site)
    if failed is None or owner is None or called(site) not in OUT_OF_PLACE or scene.kind is None:
        return None
    method = OUT_OF_PLACE[called(site)]
    edit = rename_call(site, method)
    if isinstance(site.parent.node, ast.Expr):
        edit = site.replace(f"{owner.text} = {site.text.replace(called(site), method, 1)}")
    caveat = message("Other names for the same tensor do not follow `{name}`.", name=owner.text)
    # Rebinding a loop's variable would leave the tensor that it stands for as it was.
    is_loop_variable = any(t.text == owner.text for loop in site.loops for t in targets(loop))
    candidate = Candidate(
        message("Use `{method}`", method=method),
        [edit],
        ChangesModel() if is_loop_variable else ErrorGone(),
        caveat,
    )
    title = message("{code} cannot be done in place on `{name}`", code=short(site), name=owner.text)
    facts = scene.tensors.facts(failed.inputs[0], failed)
    advice = OF_A_VIEW if scene.kind == "detach-inplace" else OF_A_SIZE
    return Fault(scene.kind, title, site, (), facts, [candidate], advice=advice)


DETACH_INPLACE = Kind(
    name="detach-inplace",
    patterns=(
        "Can't detach views in-place",
        "saved tensor that has been detached in-place",
    ),
    title="`detach_()` was called on a view or on a saved tensor",
    explanation=(
        "A view cannot leave its base's graph in place, and a tensor saved for backward "
        "must keep its history until then."
    ),
    options=("Use the out-of-place form: `x = x.detach()`.",),
)

RESIZE = Kind(
    name="resize",
    patterns=(
        "cannot resize variables that require grad",
        "cannot resize variables that has a forward grad",
        "is not allowed on a Tensor created from .data or .detach()",
    ),
    title="The size or storage of a tracked tensor was changed in place",
    explanation=(
        "`resize_` and its relatives change what a tensor holds in a way that autograd "
        "cannot record, also when called through `.data` or `.detach()`."
    ),
    options=(
        "Use `reshape`, a slice or `torch.nn.functional.pad`, and keep the result.",
        "To grow a parameter, make a new `nn.Parameter` and a new optimizer.",
    ),
    at_raise=True,
)

RULE = Rule(
    kinds=(DETACH_INPLACE, RESIZE),
    diagnose=diagnose,
    examples=(
        Example(
            kind="resize",
            faulty="w.resize_(4)  # <-",
            correct="x.resize_(4)",
        ),
        Example(
            kind="detach-inplace",
            faulty="""
                head = (w * 2)[:2]
                head.detach_()  # <-
            """,
            correct="""
                h = w * 2
                h.detach_()
            """,
        ),
    ),
)
