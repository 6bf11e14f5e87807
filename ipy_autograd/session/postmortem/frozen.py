"""Whether the models behind a failing statement have nothing left to train."""

from __future__ import annotations

import ast
from types import FrameType, FunctionType
from typing import Any

from torch import nn

from ipy_autograd.source.flow import Flow
from ipy_autograd.source.program import Program
from ipy_autograd.source.site import Site
from ipy_autograd.torch_compat.tensors import safe_getattr
from ipy_autograd.trace.comprehensions import values_of
from ipy_autograd.trace.names import Names, attributes

# The errors that a frozen model causes.
KINDS = ("no-grad-path", "hook-untracked", "empty-optimizer", "checkpoint-untracked")


def frozen_models(site: Site, frame: FrameType, names: Names, program: Program) -> list[str]:
    """The models that feed the statement, if none of them has a parameter that trains.

    A frozen teacher beside a student that trains is no cause, and is not named.
    """
    own_source = Program({site.source.key: site.source})
    models = _models_feeding(site, frame, own_source) or _models_feeding(site, frame, program)
    frozen: dict[int, str] = {}
    inner: set[int] = set()
    for model in models:
        if id(model) in inner or id(model) in frozen:
            continue
        parts = _parts(model)
        parameters = [part for part in parts if issubclass(type(part), nn.Parameter)]
        if any(safe_getattr(parameter, "requires_grad") for parameter in parameters):
            return []
        inner.update(map(id, parts))
        if parameters and id(model) in names.modules:
            frozen[id(model)] = names.modules[id(model)][0]
    return [name for key, name in frozen.items() if key not in inner]


def _models_feeding(site: Site, frame: FrameType, program: Program) -> list[nn.Module]:
    """The modules that the source leads to: by name, or through a function or an object."""
    reached: list[Any] = []
    feeding = Flow(program).feeding(site)
    parts = [p for p in feeding if isinstance(p.node, (ast.Name, ast.Attribute))]
    for value in (value for part in parts for value in values_of(part, site, frame)):
        if type(value) is FunctionType:
            reached += map(value.__globals__.get, value.__code__.co_names)
        else:
            reached += [value, *attributes(value).values()]
    return [item for item in reached if issubclass(type(item), nn.Module)]


def _parts(model: nn.Module) -> list[Any]:
    """The modules and parameters inside a model. A subclass may override `parameters()`."""
    found, entered = [model], {id(model)}
    for part in found:
        if not issubclass(type(part), nn.Module):
            continue
        for item in attributes(part).values():
            if issubclass(type(item), (nn.Module, nn.Parameter)) and id(item) not in entered:
                entered.add(id(item))
                found.append(item)
    return found[1:]
