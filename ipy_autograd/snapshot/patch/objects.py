"""Changes what live objects hold: a plain attribute, or a tensor that the old code left."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ipy_autograd.model.message import message
from ipy_autograd.model.report import Setting
from ipy_autograd.snapshot.patch.live import CannotPatch, Step
from ipy_autograd.snapshot.training import is_weight
from ipy_autograd.torch_compat.tensors import is_tensor, safe_getattr
from ipy_autograd.trace.names import MISSING, attributes, evaluate

FLAG = ".requires_grad"


def value_at(path: str, namespace: dict[str, Any]) -> Any:
    """Returns MISSING if nothing is stored there."""
    if path.endswith(FLAG) and is_tensor(tensor := value_at(path.removesuffix(FLAG), namespace)):
        return safe_getattr(tensor, "requires_grad")
    try:
        return evaluate(ast.parse(path, mode="eval").body, namespace)
    except SyntaxError:  # a layer may have any name
        return MISSING


def is_same(one: Any, other: Any) -> bool:
    return type(one) is type(other) and one == other


def is_due(setting: Setting, namespace: dict[str, Any]) -> bool:
    """Returns False if it has been made already."""
    now = value_at(setting.path, namespace)
    if not is_same(now, setting.before) and not is_same(now, setting.after):
        template = "`{path}` is no longer `{value!r}`, as it was when the patch was tested."
        raise CannotPatch(message(template, path=setting.path, value=setting.before))
    return is_same(now, setting.before)


def detach(path: str, namespace: dict[str, Any]) -> list[Step]:
    """The path may lead to a list, such as a log of losses."""
    if type(items := value_at(path, namespace)) in (list, tuple):
        computed = (n for n, item in enumerate(items) if is_tensor(item) and not is_weight(item))
        return [step for n in computed for step in detach(f"{path}[{n}]", namespace)]
    tensor = _tensor_at(path, namespace)
    if safe_getattr(tensor, "_base") is None:
        return [tensor.detach_]
    return [assign(path, tensor.detach(), namespace)]  # torch detaches no view in place


def clone(paths: Iterable[str], namespace: dict[str, Any]) -> list[Step]:
    """Paths that led to one tensor still do."""
    tensors = {path: _tensor_at(path, namespace) for path in paths}
    with torch.inference_mode(False):
        clones = {id(t): t.clone(memory_format=torch.contiguous_format) for t in tensors.values()}
    return [assign(path, clones[id(tensor)], namespace) for path, tensor in tensors.items()]


def _tensor_at(path: str, namespace: dict[str, Any]) -> Tensor:
    if not is_tensor(tensor := value_at(path, namespace)) or is_weight(tensor):
        template = "`{path}` is no longer a plain tensor, as it was when the patch was tested."
        raise CannotPatch(message(template, path=path))
    return tensor


def assign(path: str, value: Any, namespace: dict[str, Any]) -> Step:
    """No `__setattr__` of the user's is called."""
    target = ast.parse(path, mode="eval").body
    if isinstance(target, ast.Name):
        return partial(namespace.__setitem__, target.id, value)
    assert isinstance(target, (ast.Attribute, ast.Subscript))
    owner = evaluate(target.value, namespace)
    if isinstance(target, ast.Subscript):
        key = evaluate(target.slice, namespace)
        if issubclass(type(owner), (dict, list)):
            return partial(owner.__setitem__, key, value)
        if type(owner) is tuple:
            return _assign_item(ast.unparse(target.value), key, value, namespace)
    elif is_tensor(owner):
        if safe_getattr(owner, "is_leaf"):
            return partial(owner.requires_grad_, value)
    elif issubclass(type(owner), nn.Module):
        stored = vars(owner)
        table = stored["_buffers"] if target.attr in stored["_buffers"] else stored
        return partial(table.__setitem__, target.attr, value)
    else:
        return partial(attributes(owner).__setitem__, target.attr, value)
    raise CannotPatch(message("`{path}` cannot be assigned to.", path=path))


def _assign_item(path: str, index: int, value: Any, namespace: dict[str, Any]) -> Step:
    """The tuple is read as the step is taken, since an earlier step may have replaced it."""
    assign(path, (), namespace)  # only to see that it can be done

    def step() -> None:
        items = list(value_at(path, namespace))
        items[index] = value
        assign(path, tuple(items), namespace)()

    return step
