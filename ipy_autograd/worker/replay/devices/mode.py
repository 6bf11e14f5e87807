"""The function mode that keeps track of each tensor's device, while all of them lie on the CPU."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ipy_autograd.snapshot.accelerator import Accelerator
from ipy_autograd.torch_compat import calls, device_patches, placement, private
from ipy_autograd.torch_compat.placement import ACCELERATORS, HOST, device_of, place
from ipy_autograd.torch_compat.tensors import is_tensor, safe_getattr, tensors_in
from ipy_autograd.worker.replay.devices.autocast import autocast_call
from ipy_autograd.worker.replay.devices.mixing import clashing_device, deciding_tensors
from ipy_autograd.worker.replay.devices.naming import alias_of, device_named, host_type

Keywords = dict[str, Any]
NO_CALLERS = ("ipy_autograd.", "torch.overrides", "torch.utils._device")
ASKS_DEVICE = frozenset(["get_device", "get_is_cpu", *(f"get_is_{kind}" for kind in ACCELERATORS)])
MOVES = frozenset(["to", "type", "type_as", "as_tensor", "asarray", "cpu", *ACCELERATORS])
MIXED = "Expected all tensors to be on the same device, but found at least two devices, {} and {}!"
NOT_ON_HOST = (
    "can't convert {} device type tensor to numpy. "
    "Use Tensor.cpu() to copy the tensor to host memory first."
)


class OnCpu(TorchFunctionMode):
    """`refuses` is asked, with a call's name, before that call raises as it would on the GPU.

    A tensor that no mode saw being made counts as on the host, but is never refused.
    """

    def __init__(
        self,
        accelerator: Accelerator,
        is_users: Callable[[FrameType], bool],
        refuses: Callable[[str], bool],
    ) -> None:
        super().__init__()
        self._accelerator, self._is_users, self._refuses = accelerator, is_users, refuses
        self._unseen = HOST
        self.has_used_gpu = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """Hooks, custom backwards and checkpointed blocks name devices too."""
        self.__enter__()
        try:
            with device_patches.around_engine(self._in_backward):
                yield
        finally:
            private.leave_function_mode(self)

    @contextmanager
    def _in_backward(self, roots: Any) -> Iterator[None]:
        """Gradients are made out of any mode's sight, mostly where the loss is."""
        before = self._unseen
        self._unseen = next(filter(None, map(device_of, tensors_in(roots))), before)
        self.__enter__()
        try:
            yield
        finally:
            private.leave_function_mode(self)
            self._unseen = before

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Keywords | None = None
    ) -> Any:
        name, kwargs = calls.call_name(func), kwargs or {}
        if name in ASKS_DEVICE and is_tensor(args[0]):
            return self._answer(name, func, args[0])
        if name in calls.QUERIES or name == "device" or device_patches.is_operator(func):
            return func(*args, **kwargs)
        if name == "_parse_to":
            return func(*map(self._numbered, args), **kwargs)
        if name in ("pin_memory", "record_stream"):
            return args[0]
        if name in MOVES and args:
            return self._move(name, func, args, kwargs)
        return self._compute(name, func, args, kwargs)

    def _answer(self, name: str, func: Any, tensor: Tensor) -> Any:
        device = self._where(tensor)
        if device == HOST or safe_getattr(tensor, "is_meta"):
            return func(tensor)
        caller = _caller()
        is_property, is_users = func.__name__ == "__get__", self._is_users(caller)
        if caller.f_globals.get("__name__") == "torch.utils.checkpoint":
            return func(tensor)  # it compares devices, some of which it reads out of our sight
        if name == "get_device" and is_property:
            return device if is_users else alias_of(device)
        if not is_users:
            return func(tensor)
        return name == f"get_is_{device.type}" if is_property else device.index

    def _move(self, name: str, func: Any, args: Any, kwargs: Keywords) -> Any:
        source, *rest = args
        target, kwargs = self._target(func, kwargs)
        if name in ("cpu", *ACCELERATORS):
            index = next(filter(None, map(self._named, rest[:1])), None)
            target = index or target or self._named(name)
            func, rest, kwargs = Tensor.to, [HOST], {}
        elif name == "type":
            return self._retype(source, *rest, **kwargs)
        elif name in ("to", "type_as") and rest:
            if is_tensor(rest[0]):
                target = self._where(rest[0])
            elif named := self._named(rest[0]):
                target, rest[0] = named, HOST
        return self._arrive(source, func(source, *rest, **kwargs), target)

    def _retype(self, source: Tensor, dtype: Any = None, *options: Any, **more: Any) -> Any:
        if dtype is None:
            on_gpu = self._where(source) != HOST and self._is_users(_caller())
            prefix = f"torch.{self._accelerator.kind}." if on_gpu else "torch."
            return Tensor.type(source).replace("torch.", prefix)
        if isinstance(dtype, torch.dtype) or dtype is Tensor:
            target = HOST if dtype is Tensor else None
        else:
            dtype, on_gpu = host_type(dtype)
            target = self._named(self._accelerator.kind) if on_gpu else HOST
        return self._arrive(source, Tensor.type(source, dtype), target)

    def _arrive(self, source: Any, result: Tensor, target: torch.device | None) -> Tensor:
        """A move to another device is a copy, which is no leaf and shares no memory."""
        if safe_getattr(result, "is_meta"):
            return result
        origin = self._where(source) if is_tensor(source) else HOST
        is_shared = not is_tensor(source) or placement.share_memory(source, result)
        if target not in (None, origin) and is_shared:
            result = result.to(copy=True)
        if device := target or (device_of(source) if is_tensor(source) else HOST):
            self._place(result, device)
        return result

    def _compute(self, name: str, func: Any, args: Any, kwargs: Keywords) -> Any:
        target, kwargs = self._target(func, kwargs)
        tensors = deciding_tensors(name, func, args, kwargs)
        devices = [device_of(tensor) for tensor in tensors]
        gpu = next((device for device in devices if device not in (None, HOST)), None)
        if gpu:
            self._check(name, tensors, gpu)
            if torch.is_autocast_enabled(gpu.type):
                func = partial(autocast_call, gpu.type, name, func)
        result = func(*args, **kwargs)
        if name == "getitem":
            device = devices[0]
        else:
            device = target or gpu or (None if None in devices else HOST)
        self._place_results(name, args, result, device)
        return result

    def _check(self, name: str, tensors: list[Tensor], gpu: torch.device) -> None:
        if name in ("numpy", "array"):
            is_tracked = safe_getattr(tensors[0], "requires_grad") and torch.is_grad_enabled()
            if not is_tracked and self._refuses(name):  # the CPU's own refusal has the same cure
                raise TypeError(NOT_ON_HOST.format(gpu))
            return
        if (other := clashing_device(name, tensors, gpu)) and self._refuses(name):
            raise RuntimeError(MIXED.format(gpu, other))

    def _place_results(self, name: str, args: Any, result: Any, device: Any) -> None:
        if name == "grad":
            for tensor, gradient in zip(tensors_in(args[1]), result):
                if gradient is not None and (owner := device_of(tensor)):
                    self._place(gradient, owner)
            return
        for number, tensor in enumerate(tensors_in(result) if device else ()):
            if number and name in calls.GIVE_LENGTHS:
                self._place(tensor, HOST)
            elif name == "get_grad" or device_of(tensor) is None:
                self._place(tensor, device)

    def _target(self, func: Any, kwargs: Keywords) -> tuple[torch.device | None, Keywords]:
        """Returns the device that a call asks for, and its keywords for the CPU."""
        if kwargs.get("pin_memory"):
            kwargs = kwargs | {"pin_memory": False}
        given = kwargs.get("device")
        if given is None and device_patches.is_factory(func):
            given = placement.default_device()
        target = self._named(given)
        return target, kwargs | {"device": HOST} if target else kwargs

    def _place(self, tensor: Tensor, device: torch.device) -> None:
        self.has_used_gpu |= device != HOST
        place(tensor, device)

    def _named(self, value: Any) -> torch.device | None:
        return device_named(value, self._accelerator)

    def _numbered(self, value: Any) -> Any:
        """Returns what `Module.to` was given, in a form that names its device without a GPU."""
        return self._named(value) if type(value) is int else value

    def _where(self, tensor: Tensor) -> torch.device:
        return device_of(tensor) or self._unseen


def _caller() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(NO_CALLERS):
        frame = frame.f_back
    return frame
