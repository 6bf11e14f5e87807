"""torch's private calls, each with what to do where a version lacks it."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import torch


def unobserved() -> AbstractContextManager[Any]:
    """Inside, no function mode and no `__torch_function__` of the user's runs."""
    return torch._C.DisableTorchFunction()


def next_sequence_number() -> int:
    """The number that the next graph node of this thread gets; 0 where torch does not say."""
    read = getattr(torch.autograd, "_get_sequence_nr", None)
    return read() if read else 0


def sequence_number(node: Any) -> int:
    read = getattr(node, "_sequence_nr", None)
    return read() if read else -1


def is_compiling() -> bool:
    return hasattr(torch, "compiler") and torch.compiler.is_compiling()


def hooks_of(tensor: torch.Tensor) -> list[Any]:
    return list((tensor._backward_hooks or {}).values())


def drop_modes_and_hooks() -> None:
    """Take away the function modes and global module hooks that earlier code left in force."""
    torch.set_default_device(None)
    while torch._C._len_torch_function_stack():
        torch._C._pop_torch_function_stack()
    for name, hooks in vars(torch.nn.modules.module).items():
        if name.startswith("_global_") and isinstance(hooks, dict):
            hooks.clear()


def negated_view(tensor: torch.Tensor) -> torch.Tensor:
    return torch._neg_view(tensor)


def leave_function_mode(mode: Any) -> None:
    """Take a mode off the stack, also from under modes that the user has put on since."""
    above = []  # all of them, if the mode is not there
    while torch._C._len_torch_function_stack():
        if (top := torch._C._pop_torch_function_stack()) is mode:
            break
        above.append(top)
    for other in reversed(above):
        torch._C._push_on_torch_function_stack(other)
