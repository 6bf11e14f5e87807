"""The private parts of torch that code for a GPU runs into, where there is none."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._device import DeviceContext, _device_constructors

from ipy_autograd.torch_compat.placement import HOST, MARK


def is_factory(func: Any) -> bool:
    """Whether it makes its tensor on the default device."""
    return func in _device_constructors()


def is_operator(func: Any) -> bool:
    """Whether it is an aten operator, as a dispatch mode calls them."""
    return type(func) is torch._ops.OpOverload


@contextmanager
def around_engine(context: Callable[[Any], AbstractContextManager[None]]) -> Iterator[None]:
    """Run each backward pass in a context that is made from its roots."""
    run = torch.autograd._engine_run_backward

    def run_inside(roots: Any, *args: Any, **kwargs: Any) -> Any:
        with context(roots):
            return run(roots, *args, **kwargs)

    with patch.object(torch.autograd, "_engine_run_backward", run_inside):
        yield


@contextmanager
def default_device_renamed(rename: Callable[[torch.device], torch.device]) -> Iterator[None]:
    """torch puts the default device's mode below all others, where none could change its device."""
    make = DeviceContext.__init__

    def make_renamed(context: DeviceContext, device: Any) -> None:
        make(context, rename(torch.device(device)))

    with patch.object(DeviceContext, "__init__", make_renamed):
        yield


@contextmanager
def checkpoints_placed(named: Callable[[str], torch.device | None]) -> Iterator[None]:
    """`torch.save` writes each storage's mark as its device, and `torch.load` reads it back."""

    def tag(storage: Any) -> str | None:
        device = getattr(storage, MARK, HOST)
        return None if device == HOST else str(device)

    def restore(storage: Any, location: str) -> Any:
        if (device := named(location)) is None:
            return None
        setattr(storage, MARK, device)
        return storage

    registry = [(0, tag, restore), *torch.serialization._package_registry]
    with patch.object(torch.serialization, "_package_registry", registry):
        yield


@contextmanager
def capturable_on_cpu() -> Iterator[None]:
    """Each optimizer's module holds its own reference to the list of devices that may capture."""
    name = "_get_capturable_supported_devices"
    modules = [m for key, m in list(sys.modules.items()) if key.startswith("torch.optim.")]
    with ExitStack() as stack:
        for module in modules:
            if hasattr(module, name):
                stack.enter_context(patch.object(module, name, lambda **options: ["cpu"]))
        yield
