"""Which cuts are accidents: those that leave a leaf or a term of the loss with no other route."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ipy_autograd.observe.cuts import DELIBERATE, Cut, CutFinder
from ipy_autograd.observe.events import Operation, Value
from ipy_autograd.observe.routes import behind, data_inputs, onward, own_backwards
from ipy_autograd.observe.scene import Scene
from ipy_autograd.torch_facts import calls
from ipy_autograd.torch_facts.tensors import read

AUDITED_BACKWARDS, LOOKS_AT_ONE_PLACE = 4, 3
LAYERS = ("linear", "matmul", "mm", "addmm", "conv1d", "conv2d", "conv3d", "einsum")


@dataclass(frozen=True)
class LostRoute:
    """`lost` holds the ids of leaves that get no gradient at all."""

    cut: Cut
    lost: frozenset[int]


def lost_routes(scene: Scene) -> list[LostRoute]:
    finder, backwards = CutFinder(scene), own_backwards(scene)
    received = {key for backward in backwards for key in backward.received}
    meant = meant_to_train(scene)
    accidents: list[Cut] = []
    others: list[Cut] = []
    for backward in backwards[:AUDITED_BACKWARDS]:
        graph = behind(backward.roots)
        terms = _terms(backward.roots)
        for cut, value in _cuts_into(scene, finder, graph):
            matters = cut.leaves.keys() & (received | meant)
            is_accident = matters and _is_accident(scene, cut, value, terms, graph)
            (accidents if is_accident else others).append(cut)
    excused = received | {key for cut in others if _is_meant(cut) for key in cut.leaves}
    lost = meant - excused
    routes = [LostRoute(cut, frozenset(lost & cut.leaves.keys())) for cut in accidents]
    routes += [LostRoute(c, frozenset(found)) for c in others if (found := lost & c.leaves.keys())]
    return routes


def meant_to_train(scene: Scene) -> set[int]:
    """Leaves of the optimizers that step; with no step, those of any; with none, the named."""
    stepped = {key for step in scene.trace.steps for key in step.held}
    held = stepped or {key for _, keys in scene.optimizers for key in keys}
    differentiated = {
        id(value.tensor)
        for operation in scene.trace.operations
        if operation.name == "grad"
        for value in operation.inputs
    }
    named = {key for key, leaf in scene.trace.leaves.items() if scene.names.of(leaf)}
    return held & scene.trace.leaves.keys() or named - differentiated


def _is_meant(cut: Cut) -> bool:
    is_draw = (
        cut.how == "sample" and not cut.operation.outputs[0].is_float
        if cut.operation.outputs
        else False
    )
    return (
        cut.how in DELIBERATE and not _restarts(cut) or cut.is_label or cut.how == "grad" or is_draw
    )


def _restarts(cut: Cut) -> bool:
    """Whether the loss itself was made a new leaf, which hides the error and trains nothing."""
    return cut.entry is None


def _cuts_into(
    scene: Scene, finder: CutFinder, graph: dict[Value, Value | None]
) -> Iterator[tuple[Cut, Value]]:
    """Each cut whose result joins the graph, with the value that it goes into."""
    looks: dict[object, int] = {}
    for value in graph:
        maker = value.maker
        if maker is None or maker.within == "optimizer":
            continue
        place = maker.stack, maker.name
        looks[place] = looks.get(place, 0) + 1
        if looks[place] > LOOKS_AT_ONE_PLACE and maker.within != "module":
            continue
        if value.is_leaf or not value.tracked and graph[value] is None:
            if _is_made_in_passing(scene, value):
                after = graph[value]
                yield from ((cut, value) for cut in finder.behind(value, after and after.maker))
            continue
        if maker.within == "function":
            continue
        for given in data_inputs(maker):
            if not given.tracked and given.maker:
                yield from ((cut, value) for cut in finder.behind(given, maker))
        yield from ((cut, value) for cut in finder.through_python(maker))
        if maker.name == "normal":  # its derivative is zero
            tracked = (given for given in maker.inputs if given.tracked)
            after = graph[value]
            entry = after and after.maker
            yield from ((Cut(v, [maker], "sample", entry, value), value) for v in tracked)


def _is_made_in_passing(scene: Scene, value: Value) -> bool:
    """A weight may well start as a copy of another. A leaf made in a forward pass is suspect."""
    maker = value.original.maker
    if maker is None or any(id(value.tensor) in held for _, held in scene.optimizers):
        return False
    in_constructor = any(code.co_name == "__init__" for code, _, _ in maker.stack)
    return not value.tracked or maker.index >= scene.audited_from and not in_constructor


def _is_single(value: Value) -> bool:
    return value.tensor is None or read(value.tensor, "numel") == 1


def _terms(roots: tuple[Value, ...]) -> set[Value]:
    """The roots, and the values that they are a weighted sum of."""

    def summands(value: Value) -> list[Value]:
        maker = value.maker
        if maker is None or value.is_leaf:
            return []
        tracked = [given for given in maker.inputs if given.tracked]
        scales = maker.name in calls.SCALINGS and len(tracked) == 1
        scales = scales and all(_is_single(given) for given in maker.inputs if not given.tracked)
        return tracked if scales or maker.name in calls.SUMS | calls.CARRIERS else []

    return set(behind(roots, summands))


def _is_accident(
    scene: Scene, cut: Cut, value: Value, terms: set[Value], graph: dict[Value, Value | None]
) -> bool:
    """Whether the cut is a fault even if its leaves get a gradient by another route."""
    entry = cut.entry
    if entry is None:
        return True
    if cut.is_label and cut.how != "grad":
        return False
    joins = entry.name in calls.SUMS or entry.name in ("stack", "cat")
    is_term = value in terms and (joins or value.is_leaf) and _is_single(cut.last or value)
    if is_term and cut.how != "function":
        return cut.how != "stop" or value.is_leaf
    if cut.how == "sample":
        return _is_pathwise(scene, cut)
    return (
        cut.how == "grad"
        and (joins or calls.is_loss(entry.name))
        and _is_residual(cut, value, graph)
    )


def _is_pathwise(scene: Scene, cut: Cut) -> bool:
    """A continuous draw that feeds the loss, and that is not scored by `log_prob` instead."""
    later = cut.path + ([cut.entry] if cut.entry else [])
    drawn = [
        v
        for operation in cut.path
        if operation.name.startswith(("normal", "rand", "_s")) or operation.within
        for v in operation.outputs
    ]
    if (
        not drawn
        or not all(v.is_float for v in drawn)
        or any(o.name in calls.ESCAPES for o in later)
    ):
        return False
    if any(o.name in ("bernoulli", "multinomial", "poisson", *calls.STOPS) for o in cut.path):
        return False
    return not any(_is_scoring(scene, operation) for operation in scene.trace.operations)


def _is_scoring(scene: Scene, operation: Operation) -> bool:
    site = scene.site(operation) if operation.within == "distribution" else None
    return site is not None and "log_prob" in site.text


def _is_residual(cut: Cut, value: Value, graph: dict[Value, Value | None]) -> bool:
    """A derivative inside the loss, and not a step on weights or inputs that a model then takes."""
    if any(operation.name in calls.STEP_FUNCTIONS | calls.STOPS for operation in cut.path):
        return False
    for later in onward(value, graph):
        maker = later.maker
        if maker and (
            maker.name in LAYERS or any(v.is_leaf and not _is_single(v) for v in maker.inputs)
        ):
            return False
    return True
