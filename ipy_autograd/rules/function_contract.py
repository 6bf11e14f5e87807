"""A custom Function returns the wrong number or shape of gradients, or is called wrongly."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from ipy_autograd.observe.scene import Scene
from ipy_autograd.rewrite.custom_function import DERIVED, CustomFunction
from ipy_autograd.rules.fault import CHANGED_MODEL, Candidate, Fault, short
from ipy_autograd.rules.shared.tracking import until_the_error
from ipy_autograd.source.site import Site
from ipy_autograd.source.text import Edit

KINDS = ("function-gradient-count", "function-gradient-shape", "function-legacy")
CLASS_NAME = re.compile(r"[Ff]unction (\w+)Backward")
SHAPE = re.compile(r"\[([\d, ]*)\]")
INDEX = re.compile(r"at index (\d+)")


def diagnose(scene: Scene) -> Fault | None:
    if scene.kind == "function-legacy":
        return _called_as_instance(scene, scene.raised_at)
    named = CLASS_NAME.search(str(scene.error))
    function = named and CustomFunction.find(named[1], scene.program, scene.sample)
    if not function or scene.kind is None:
        return None
    if index := INDEX.search(str(scene.error)):
        culprit = function.gradient_line(int(index[1]))
        problem = f"gives `{function.inputs[int(index[1])]}` a gradient of another shape"
        edits = _reshaped(function, int(index[1]))
    else:
        culprit = function.result
        problem = f"must return {len(function.inputs)} values, one for each input of `forward`"
        edits = _one_for_each(function)
    base = Candidate("", (), until_the_error(scene), numeric=True, is_guess=True)
    candidates = [replace(base, title=title, edits=edit) for title, edit in edits]
    # A backward that only lacks a transpose or a None may differ from the derivative on purpose.
    shapes = [sorted(shape.split(", ")) for shape in SHAPE.findall(str(scene.error))]
    nearly_fits = len(shapes) < 2 or shapes[0] == shapes[1]
    derived = function.derived_backward()
    candidates.append(replace(base, title=DERIVED, edits=derived, choice=nearly_fits))
    return Fault(
        scene.kind,
        f"`{function.name}.backward` {problem}",
        culprit,
        [(culprit, "returned here"), (scene.raised_at, "noticed here")],
        candidates=candidates,
    )


def _one_for_each(function: CustomFunction) -> Iterator[tuple[str, list[Edit]]]:
    given = [site.text for site in function.gradients if site.text != "None"]
    for wanted in (function.tracked_inputs, function.tensor_inputs):
        if len(wanted) == len(given):
            slots = dict(zip(wanted, given))
            text = ", ".join(slots.get(name, "None") for name in function.inputs)
            yield (
                "Return None for the inputs that have no gradient",
                [function.returned.replace(text)],
            )


def _reshaped(function: CustomFunction, index: int) -> Iterator[tuple[str, list[Edit]]]:
    gradient = function.gradients[index]
    if len(function.gradients) > 1:
        yield "Return the gradients in the order of the inputs", function.swapped(index)
    for suffix in (".T", ".sum(0)", ".sum()", ".sum(-1)"):
        yield "Give the gradient its input's shape", [gradient.append(suffix)]


def _called_as_instance(scene: Scene, call: Site) -> Fault | None:
    if not isinstance(call.node, ast.Call):
        return None
    callee = call.at(call.node.func)
    made = [
        s for s in scene.flow.feeding(callee) if isinstance(s.node, ast.Call) and not s.node.args
    ]
    edits = [site.replace(f"{site.at(site.node.func).text}.apply") for site in made[:1]]
    candidate = Candidate("Call it through `apply`", edits, CHANGED_MODEL, numeric=True)
    title = f"{short(call)} calls an instance of a Function; it must go through `apply`"
    return Fault(
        "function-legacy",
        title,
        call,
        [(next(iter(made), None), "made here")],
        candidates=[candidate],
    )
