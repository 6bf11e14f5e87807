"""A parameter gets gradients while optimizers step, but none of them holds it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from torch import Tensor, nn

from ipy_autograd.observe.names import evaluate
from ipy_autograd.observe.routes import own_backwards
from ipy_autograd.observe.scene import Scene
from ipy_autograd.observe.updates import updates
from ipy_autograd.rules.fault import Candidate, Fault, forward_only, listed
from ipy_autograd.source.calls import argument, assigned, receiver, targets
from ipy_autograd.source.site import Site
from ipy_autograd.source.text import Edit
from ipy_autograd.torch_facts.tensors import parameters_of

RANK = 7


def audit(scene: Scene) -> Iterator[Fault]:
    steps = updates(scene)
    stepping = [step for step in steps if step.optimizer is not None]
    received = {key for backward in own_backwards(scene) for key in backward.received}
    held = {key for _, keys in scene.optimizers for key in keys}
    held |= {key for step in steps for key in step.held}
    held |= {id(v.tensor) for o in scene.trace.operations[scene.audited_from :] for v in o.written}
    weights = [p for step in stepping for p in parameters_of(step.optimizer)]
    if not any(isinstance(weight, nn.Parameter) for weight in weights):
        return  # optimising an input through a fixed network
    leaves = (leaf for key, leaf in scene.trace.leaves.items() if key in received - held)
    named = {name: leaf for leaf in leaves if (name := scene.lasting_names.of(leaf))}
    orphans = {
        n: leaf
        for n, leaf in named.items()
        if isinstance(leaf, nn.Parameter) and not _is_fixed(scene, n)
    }
    site = scene.site(stepping[0].operation)
    if not orphans or site is None:
        return
    discarded = any(
        id(weight) not in received and not scene.lasting_names.of(weight) for weight in weights
    )
    made = _construction(scene, site)
    container = _plain_container(scene, next(iter(orphans)))
    culprit = container[0] if container else made
    yield Fault(
        "not-optimized",
        f"No optimizer holds {listed(orphans)}, so the gradients are never used",
        culprit,
        [
            (container and container[0], "not registered"),
            (made, "optimizer made here"),
            (site, "steps here"),
        ],
        scene.leaf_facts(next(iter(orphans.values()))),
        (
            Candidate(title, edits, forward_only(1), numeric=True)
            for title, edits in _repairs(scene, orphans, made, container, discarded)
        ),
        "The optimizer still holds weights that the model no longer uses." if discarded else "",
        severity="warning",
    )


def _owners(scene: Scene, name: str) -> Iterator[tuple[str, object]]:
    """The objects on the path to a weight, outermost first."""
    for boundary in re.finditer(r"[.\[]", name):
        path = name[: boundary.start()]
        try:
            yield path, evaluate(ast.parse(path, mode="eval").body, scene.namespace)
        except SyntaxError:  # the boundary lies inside a key
            continue


def _is_fixed(scene: Scene, name: str) -> bool:
    """A network in eval mode is a teacher, a critic or a feature extractor."""
    return any(isinstance(o, nn.Module) and not o.training for _, o in _owners(scene, name))


def _construction(scene: Scene, step: Site) -> Site | None:
    owner = receiver(step)
    made = [s for s in scene.flow.feeding(owner) if isinstance(s.node, ast.Call)] if owner else []
    calls = [call for call in made if "optim" in call.text.lower() or "lr" in call.text]
    direct = [call for call in calls if call.parent == call.statement]
    return max(direct, key=lambda call: (str(call.source.key).zfill(9), call.line), default=None)


def _plain_container(scene: Scene, name: str) -> tuple[Site, str] | None:
    """The list or dict on a module that hides the weight, and the class that would show it."""
    owners = list(_owners(scene, name))
    for (_, parent), (path, holder) in zip(owners, owners[1:]):
        if isinstance(parent, nn.Module) and type(holder) in (list, dict):
            kind = "Parameter" if path == owners[-1][0] else "Module"
            stores = [t for a in scene.program.walk(ast.Assign) for t in targets(a)]
            stores = [t for t in stores if t.text == f"self.{path.rpartition('.')[2]}"]
            if stores:
                return assigned(stores[-1]), f"torch.nn.{kind}{type(holder).__name__.title()}"
    return None


def _repairs(
    scene: Scene,
    orphans: dict[str, Tensor],
    made: Site | None,
    container: tuple[Site, str] | None,
    discarded: bool,
) -> Iterator[tuple[str, list[Edit]]]:
    if container:
        yield (
            f"Register the layers with `{container[1]}`",
            [container[0].replace(f"{container[1]}({container[0].text})")],
        )
    if made is None or container:
        return
    roots = list(dict.fromkeys(re.split(r"[.\[]", name)[0] for name in orphans))
    statements = [
        s.at(n)
        for s in scene.program.walk(ast.stmt)
        if isinstance(s.parent.node, ast.Module)
        for n in [s.node]
    ]
    later = [
        s
        for s in statements
        if _order(s) > _order(made.statement) and s.source.key in scene.program.sources
    ]
    training = next(
        (
            s
            for s in later
            if ".backward(" in s.text and not isinstance(s.node, (ast.FunctionDef, ast.ClassDef))
        ),
        None,
    )
    changing = [
        s
        for s in later
        if (training is None or _order(s) < _order(training))
        and any(re.match(rf"{root}\b", t.text) for t in [*targets(s), s] for root in roots)
        or "requires_grad" in s.text
    ]
    if changing:
        yield (
            "Make the optimizer after the model has its final layers",
            [changing[-1].insert_after(made.statement.block_text)],
        )
    if (given := argument(made, 0, "params")) and not discarded:
        extra = [_all_of(scene, name, orphans) for name in orphans]
        text = f"[*{given.atom}, {', '.join(dict.fromkeys(extra))}]"
        yield "Give the optimizer these weights too", [given.replace(text)]
        for statement in changing[-1:]:
            remade = made.statement.block_text.replace(given.text, text, 1)
            yield "Give the optimizer these weights too", [statement.insert_after(remade)]


def _order(statement: Site) -> tuple[str, int]:
    return str(statement.source.key).zfill(9), statement.line


def _all_of(scene: Scene, name: str, orphans: dict[str, Tensor]) -> str:
    """The largest module around a weight of which the optimizer holds nothing."""
    ids = set(map(id, orphans.values()))
    for path, owner in _owners(scene, name):
        if isinstance(owner, nn.Module) and all(
            id(p) in ids or not p.requires_grad for p in owner.parameters()
        ):
            return f"*{path}.parameters()"
    return name
