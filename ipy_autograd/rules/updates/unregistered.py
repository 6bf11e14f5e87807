"""A model holds something trainable that `parameters()` does not list, so no optimizer has it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torch import nn

from ipy_autograd.edits.wrap_value import stored_on_self
from ipy_autograd.model.message import Message, message
from ipy_autograd.rules.candidate import Candidate, Trains
from ipy_autograd.rules.fault import Advice, Fault, short
from ipy_autograd.rules.rule import Example, Rule
from ipy_autograd.source.calls import called, calls_in
from ipy_autograd.source.site import Site
from ipy_autograd.trace.events import Operation, Value
from ipy_autograd.trace.forward_pass import is_in_forward_pass
from ipy_autograd.trace.names import evaluate
from ipy_autograd.trace.routes import ancestors, own_backwards
from ipy_autograd.trace.scene import Scene
from ipy_autograd.trace.updates import left_out

NOT_A_PARAMETER = Advice(
    explanation=message("`parameters()` lists only the attributes that are an `nn.Parameter`."),
    options=(message("Wrap the finished tensor in `nn.Parameter`."),),
)
MADE_IN_FORWARD = Advice(
    explanation=message("Each pass starts from fresh weights, which no optimizer holds."),
    options=(message("Make them once, in `__init__`, before the optimizer is built."),),
)


def audit(scene: Scene) -> Iterator[Fault]:
    orphans = left_out(scene)
    if not orphans:
        return
    for value in ancestors(own_backwards(scene)[0].roots):
        if value.is_leaf and id(value.tensor) in orphans and (fault := _fault(scene, value)):
            yield fault


def _fault(scene: Scene, leaf: Value) -> Fault | None:
    name = scene.lasting_names.of(leaf.tensor)
    if name and not leaf.is_parameter and _is_on_a_module(scene, name):
        made = stored_on_self(scene.program, name.rpartition(".")[2])
        if made is None or not _is_in_constructor(made):
            return None  # an input or a state that is kept for its gradient
        title = message(
            "`{name}` is a plain tensor, not an `nn.Parameter`, so no optimizer holds it", name=name
        )
        return _not_a_parameter(scene, leaf, title, scene.flow.resolved(made))
    first = _first_touch(scene, leaf) if name is None and leaf.is_parameter else None
    if first is None or (made := scene.code.site(first)) is None:
        return None
    if _is_in_constructor(made):
        return _computed_from_parameter(scene, leaf, made.statement)
    if not is_in_forward_pass(leaf.memory, scene.trace.operations[first.index :]):
        return None
    title = message(
        "{code} makes new weights in every forward pass, which never train", code=short(made)
    )
    facts = scene.tensors.facts(leaf)
    return Fault(
        "not-optimized", title, made, tensor=facts, severity="warning", advice=MADE_IN_FORWARD
    )


def _computed_from_parameter(scene: Scene, leaf: Value, statement: Site) -> Fault | None:
    if not isinstance(statement.node, ast.Assign):
        return None
    made = statement.at(statement.node.value)
    if called(made) == "Parameter" or not calls_in(made, "Parameter"):
        return None
    title = message(
        "{code} is computed from a Parameter, and is none itself, so no optimizer holds it",
        code=short(made),
    )
    return _not_a_parameter(scene, leaf, title, made)


def _not_a_parameter(scene: Scene, leaf: Value, title: Message, made: Site) -> Fault:
    facts, candidate = scene.tensors.facts(leaf), _as_parameter(made)
    return Fault(
        "not-optimized",
        title,
        made,
        (),
        facts,
        [candidate],
        severity="warning",
        advice=NOT_A_PARAMETER,
    )


def _is_in_constructor(site: Site) -> bool:
    return getattr(site.scope.node, "name", "") == "__init__"


def _first_touch(scene: Scene, leaf: Value) -> Operation | None:
    """The call that made or initialised a weight, if that happened in this run."""
    touching = (
        o for o in scene.trace.operations if any(v.memory is leaf.memory for v in o.outputs)
    )
    first = next(touching, None)
    return first if first and not any(v.tracked for v in first.inputs) else None


def _is_on_a_module(scene: Scene, name: str) -> bool:
    path, dot, attribute = name.rpartition(".")
    if not dot or not attribute.isidentifier():
        return False
    owner = evaluate(ast.parse(path, mode="eval").body, scene.namespace)
    return isinstance(owner, nn.Module) and owner.training


def _as_parameter(value: Site) -> Candidate:
    text = value.text
    for call in calls_in(value, "Parameter"):
        text = text.replace(call.text, call.at(call.node.args[0]).atom, 1)
    text = text.replace(", requires_grad=True", "").removesuffix(".requires_grad_()")
    edit = value.replace(f"torch.nn.Parameter({text})")
    return Candidate(message("Make it a Parameter"), [edit], Trains())


RULE = Rule(
    audit=audit,
    rank=7,
    examples=(
        Example(
            kind="not-optimized",
            raises=False,
            faulty="""
                class Scaled(nn.Linear):
                    def __init__(self):
                        super().__init__(3, 1)
                        self.gain = torch.ones(1, requires_grad=True)  # <-
                model = Scaled()
                fit = torch.optim.SGD(model.parameters(), lr=0.1)
                F.mse_loss(model(x) * model.gain, y).backward()
                fit.step()
            """,
            correct="""
                teacher = nn.Linear(3, 1)
                F.binary_cross_entropy_with_logits(net(x), teacher(x).sigmoid()).backward()
                opt.step()
            """,
        ),
    ),
)
