"""Stand-ins for `torch.cuda` and its like, which answer as they did in the kernel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from ipy_autograd.snapshot.accelerator import Accelerator
from ipy_autograd.torch_compat import device_patches, placement
from ipy_autograd.torch_compat.tensors import map_tensors
from ipy_autograd.worker.replay.devices.naming import alias_of, device_named, host_type

COMMANDS = (
    *("init", "synchronize", "empty_cache", "ipc_collect", "set_device", "set_device_index"),
    *("set_stream", "set_rng_state", "set_rng_state_all", "set_per_process_memory_fraction"),
    *("reset_peak_memory_stats", "reset_max_memory_allocated", "reset_max_memory_cached"),
    *("reset_accumulated_memory_stats", "manual_seed", "manual_seed_all", "seed", "seed_all"),
)
MEMORY_IN_USE = (
    *("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"),
    *("memory_cached", "max_memory_cached", "current_allocated_memory", "driver_allocated_memory"),
)
TYPES = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")


class Idle:
    """A stream, an event or a block on one. All work is done by the time its call returns."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __enter__(self) -> Idle:
        return self

    def __exit__(self, *args: Any) -> None:
        pass

    def record_event(self, event: Any = None) -> Any:
        return event or Idle()

    def elapsed_time(self, end: Any) -> float:
        return 1.0  # the same in every trial, and safe to divide by

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    record = wait = wait_event = wait_stream = synchronize = __exit__


@contextmanager
def backend_of(accelerator: Accelerator) -> Iterator[None]:
    answers = _answers(accelerator)
    with ExitStack() as stack:
        for module in (getattr(torch, accelerator.kind), torch.accelerator):
            present = {name: answer for name, answer in answers.items() if hasattr(module, name)}
            stack.enter_context(patch.multiple(module, **present))
        if accelerator.kind == "mps":
            stack.enter_context(patch.object(torch.backends.mps, "is_available", _giving(True)))
        if accelerator.kind == "cuda":
            stack.enter_context(patch.multiple(torch.cuda, **_tensor_types()))
            set_type = partial(_set_default_type, torch.set_default_tensor_type)
            stack.enter_context(patch.object(torch, "set_default_tensor_type", set_type))
        from_numpy = partial(_on_host, torch.from_numpy)
        stack.enter_context(patch.multiple(torch, Generator=_Generator, from_numpy=from_numpy))
        stack.enter_context(patch.object(nn.DataParallel, "forward", _on_one_gpu))
        named = partial(device_named, accelerator=accelerator)
        stack.enter_context(device_patches.checkpoints_placed(named))
        stack.enter_context(device_patches.default_device_renamed(alias_of))
        stack.enter_context(device_patches.capturable_on_cpu())
        yield


def _answers(gpu: Accelerator) -> dict[str, Any]:
    properties = SimpleNamespace(
        name=gpu.name,
        major=gpu.capability[0],
        minor=gpu.capability[1],
        total_memory=gpu.total_bytes,
        multi_processor_count=gpu.processors,
    )
    memory = gpu.total_bytes - gpu.allocated_bytes, gpu.total_bytes
    state = torch.zeros(16, dtype=torch.uint8)
    values: dict[str, Any] = {
        "is_available": True,
        "is_current_stream_capturing": False,
        "current_accelerator": torch.device(gpu.kind),
        "device_count": gpu.count,
        "current_device": gpu.current,
        "current_device_index": gpu.current,
        "get_device_name": gpu.name,
        "get_device_capability": gpu.capability,
        "get_device_properties": properties,
        "mem_get_info": memory,
        "get_memory_info": memory,
        "recommended_max_memory": gpu.total_bytes,
        "memory_stats": defaultdict(int),
        "memory_summary": "",
        "utilization": 0,
        "initial_seed": 0,
        "get_rng_state": state,
        "get_rng_state_all": [state] * gpu.count,
        **dict.fromkeys(COMMANDS),
        **dict.fromkeys(MEMORY_IN_USE, gpu.allocated_bytes),
        **dict.fromkeys(["current_stream", "default_stream", "stream"], Idle()),
    }
    answers: dict[str, Any] = {name: _giving(value) for name, value in values.items()}
    answers["is_bf16_supported"] = lambda including_emulation=True: (
        including_emulation or gpu.capability >= (8, 0)
    )
    return answers | dict.fromkeys(["Event", "Stream", "device", "device_index", "device_of"], Idle)


def _giving(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class _GpuTensorType(type):
    """Such as `torch.cuda.FloatTensor`."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Tensor:
        return getattr(torch, cls.__name__)(*args).cuda()

    def __instancecheck__(cls, value: Any) -> bool:
        is_alike = isinstance(value, getattr(torch, cls.__name__))
        return is_alike and placement.is_on_accelerator(value)


def _tensor_types() -> dict[str, Any]:
    names = (f"{kind}Tensor" for kind in TYPES)
    return {name: _GpuTensorType(name, (), {"__module__": "torch.cuda"}) for name in names}


def _set_default_type(set_type: Callable[[Any], None], given: Any) -> None:
    name, on_gpu = host_type(given)
    set_type(name)
    torch.set_default_device("cuda" if on_gpu else None)


class _GeneratorType(type(torch.Generator)):  # type: ignore[misc]
    def __call__(cls, device: Any = None) -> torch.Generator:
        return cls.__base__()

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.__base__)


class _Generator(torch.Generator, metaclass=_GeneratorType):
    """Makes a generator of the CPU's, whatever device it is asked for."""


def _on_host(from_numpy: Callable[[Any], Tensor], array: Any) -> Tensor:
    """No mode sees this call."""
    placement.place(tensor := from_numpy(array), placement.HOST)
    return tensor


def _on_one_gpu(wrapper: nn.DataParallel[Any], *args: Any, **kwargs: Any) -> Any:
    def moved(tensor: Tensor) -> Tensor:
        return tensor.to(wrapper.src_device_obj)

    if not wrapper.device_ids:
        return wrapper.module(*args, **kwargs)
    return wrapper.module(*map_tensors(args, moved), **map_tensors(kwargs, moved))
