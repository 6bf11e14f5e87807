"""What it takes for our function modes and weak references to change nothing that torch does."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import _get_current_function_mode_stack, handle_torch_function

from ipy_autograd.torch_compat.compiler_frames import never_compiled_alone

PACKAGE = __name__.partition(".")[0] + "."
Release = Callable[[Tensor], None]

_releases: list[Release] = []


@contextmanager
def hidden(release: Release = lambda tensor: None) -> Iterator[None]:
    """Hide our modes from layers, and have `release` drop our references before a swap.

    No mode leaves the stack: each still sees every call, a fast path's too. Several of these may
    be in force, and may end in any order.
    """
    _releases.append(release)
    torch.overrides.__class__ = _Overrides
    vars(torch.utils)["weakref"] = SimpleNamespace(**vars(weakref) | {"getweakrefs": _references})
    try:
        yield
    finally:
        _releases.remove(release)
        if not _releases:
            torch.overrides.__class__ = ModuleType
            vars(torch.utils)["weakref"] = weakref


class _Overrides(ModuleType):
    """Attention and transformer layers leave their fast paths, which give other numbers, when
    `torch.overrides.has_torch_function` is true.

    Only a `forward` gets our version. TorchScript and the compiler know the original by identity.
    """

    @property
    @never_compiled_alone
    def has_torch_function(self) -> Any:
        if sys._getframe(1).f_code.co_name == "forward":
            return _has_torch_function
        return vars(self)["has_torch_function"]

    @has_torch_function.setter
    def has_torch_function(self, value: Any) -> None:
        vars(self)["has_torch_function"] = value


@never_compiled_alone
def _has_torch_function(arguments: Any) -> bool:
    """Returns what torch would, if our modes were not there."""
    if not torch._C._has_torch_function(arguments):
        return False
    modes = _get_current_function_mode_stack()
    if not all(type(mode).__module__.startswith(PACKAGE) for mode in modes):
        return True
    return torch._C._is_torch_function_enabled() and any(map(_overrides, arguments))


@never_compiled_alone
def _overrides(argument: Any) -> bool:
    disabled = torch._C._disabled_torch_function_impl
    is_plain = type(argument) in (Tensor, nn.Parameter)
    return not is_plain and getattr(argument, "__torch_function__", disabled) is not disabled


def _references(tensor: Tensor) -> list[Any]:
    """`swap_tensors`, which `Module.to` may call, refuses a tensor that has a weak reference."""
    for release in _releases:
        release(tensor)
    return weakref.getweakrefs(tensor)


def as_called(func: Any, args: Any, kwargs: dict[str, Any], caller: FrameType) -> tuple[Any, Any]:
    """Returns the function to call and its keywords, for a mode that `caller` has called.

    Some functions hand a mode only part of their arguments: up to torch 2.14 at least, `F.l1_loss`
    leaves out `weight`. The rest is still in the function's frame.
    """
    if type(func) is not FunctionType or caller.f_code is not handle_torch_function.__code__:
        return func, kwargs
    code, frame = func.__code__, caller.f_back
    names = code.co_varnames[len(args) : code.co_argcount + code.co_kwonlyargcount]
    # `backward` has already handed on its `grad_variables` under their newer name.
    left_out = [name for name in names if name not in kwargs and name != "grad_variables"]
    if not left_out or frame is None or frame.f_code is not code:
        return func, kwargs
    given = {name: frame.f_locals[name] for name in left_out}
    if all(value is None for value in given.values()):
        return func, kwargs
    if _has_torch_function(caller.f_locals["relevant_args"]):
        return func, kwargs  # they are lost in a plain run too
    return _without_handing_over(func), kwargs | given


@cache
def _without_handing_over(func: FunctionType) -> FunctionType:
    """Returns a copy that runs its own body. The modes below see the calls that the body makes."""
    checks = ("has_torch_function", "has_torch_function_unary", "has_torch_function_variadic")
    names = func.__globals__ | dict.fromkeys(checks, lambda *arguments: False)
    copy = FunctionType(func.__code__, names, func.__name__, func.__defaults__, func.__closure__)
    copy.__kwdefaults__ = func.__kwdefaults__
    return copy
