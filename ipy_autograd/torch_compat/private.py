"""torch's private calls. tests/test_torch_compat.py names the one that a new torch has changed."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import torch


def unobserved() -> AbstractContextManager[Any]:
    """Inside, no function mode and no `__torch_function__` of the user's runs."""
    return torch._C.DisableTorchFunction()


def next_sequence_number() -> int:
    """The number that the next graph node of this thread gets."""
    return torch.autograd._get_sequence_nr()


def sequence_number(node: Any) -> int:
    return node._sequence_nr()


def is_transforming() -> bool:
    """Whether a `torch.func` transform is running."""
    return torch._C._are_functorch_transforms_active()


def is_in_custom_forward() -> bool:
    """Whether a custom Function's forward is running. Since torch 2.14, no frame shows that.

    Forward-mode autograd is off there, and otherwise only in inference mode.
    """
    return not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()


def is_accumulator(node: Any) -> bool:
    """Whether the node is where a leaf collects its gradient."""
    return type(node) is torch._C._functions.AccumulateGrad


def packing_hook() -> Any:
    """The hook that packs saved tensors now. None also where torch does not say, as up to 2.7."""
    top = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)
    hooks = top and top(True)
    return hooks[0] if hooks else None


def hooks_of(tensor: torch.Tensor) -> list[Any]:
    return list((tensor._backward_hooks or {}).values())


def is_hooked(leaf: torch.Tensor) -> bool:
    """Whether a hook sees the leaf's gradient, before or after it is accumulated."""
    return bool(leaf._backward_hooks or leaf._post_accumulate_grad_hooks)


def drop_modes_and_hooks() -> None:
    """Take away the function modes and global module hooks that earlier code left in force."""
    torch.set_default_device(None)
    while torch._C._len_torch_function_stack():
        torch._C._pop_torch_function_stack()
    for name, hooks in vars(torch.nn.modules.module).items():
        if name.startswith("_global_") and isinstance(hooks, dict):
            hooks.clear()


def foreach_norm(tensors: list[torch.Tensor], order: int, dtype: torch.dtype | None) -> Any:
    return torch._foreach_norm(tensors, order, dtype=dtype)


def stored_values(tensor: torch.Tensor) -> torch.Tensor:
    """Of a sparse tensor, its values before those of one index are added up, which takes a wait."""
    return tensor._values() if tensor.is_sparse else tensor


def negated_view(tensor: torch.Tensor) -> torch.Tensor:
    return torch._neg_view(tensor)


def computed_alias(tensor: torch.Tensor) -> torch.Tensor:
    """Returns a tensor on the same memory that has a grad_fn and is no view. Nothing is copied."""
    return torch.ops.aten._unsafe_view(tensor, tensor.shape)


def leave_function_mode(mode: Any) -> None:
    """Take a mode off the stack, also from under modes that the user has put on since."""
    above = []  # all of them, if the mode is not there
    while torch._C._len_torch_function_stack():
        if (top := torch._C._pop_torch_function_stack()) is mode:
            break
        above.append(top)
    for other in reversed(above):
        torch._C._push_on_torch_function_stack(other)


def has_function_mode(mode: Any) -> bool:
    """False also while the mode is handling a call, since torch has then taken it off."""
    return mode in torch.overrides._get_current_function_mode_stack()


def is_in_backward() -> bool:
    """Whether the engine is running. It undoes any change of modes that a node makes."""
    return torch._C._current_graph_task_id() != -1


def may_enter_function_mode() -> bool:
    """A `with` block of the user's would take ours off the stack as it ends, in place of itself."""
    modes = torch.overrides._get_current_function_mode_stack()
    default_device = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
    has_no_block = all(mode is default_device for mode in modes)
    return has_no_block and not (is_in_backward() or is_transforming() or torch.jit.is_tracing())
