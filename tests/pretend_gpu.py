"""Makes the CPU act as a GPU in the tests' own kernel: moves copy, and mixing devices raises.

It shares no code with the worker's emulation, which it is there to test.
"""

import weakref
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from ipy_autograd.torch_compat.private import leave_function_mode

ON_GPU = weakref.WeakSet()  # storages
MAY_MIX = {"__getitem__", "__setitem__", "__set__", "copy_", "backward", "to"}
MAY_MIX |= {"_has_compatible_shallow_copy_type"}
MIXED = "Expected all tensors to be on the same device, but found at least two devices"
NOT_ON_HOST = "can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() to copy it."


def storage(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if tensor.layout == torch.strided else None


def on_gpu(tensor):
    return storage(tensor) in ON_GPU


def put_on_gpu(tensor):
    if storage(tensor) is not None:
        ON_GPU.add(storage(tensor))
    return tensor


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def names_gpu(value):
    return isinstance(value, (torch.device, str)) and str(value).startswith("cuda")


class PretendGpu(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if func is torch.device or name == "_parse_to":
            return func(*args, **kwargs)
        if name == "__get__":
            value = func(*args, **kwargs)
            if isinstance(value, torch.Tensor) and on_gpu(args[0]):
                return put_on_gpu(value)
            is_device = isinstance(value, torch.device) and on_gpu(args[0])
            return torch.device("cuda", 0) if is_device else value
        if name == "cpu":
            return args[0].clone() if on_gpu(args[0]) else args[0]
        if name in ("numpy", "__array__") and on_gpu(args[0]):
            raise TypeError(NOT_ON_HOST)

        tensors = tensors_in((args, kwargs))
        wanted = name == "cuda" or any(map(names_gpu, (*args, *kwargs.values())))
        if name == "to" and len(tensors) > 1:
            wanted = on_gpu(tensors[1])
        args = ["cpu" if names_gpu(value) else value for value in args]
        kwargs = {key: "cpu" if names_gpu(value) else value for key, value in kwargs.items()}
        if name in ("cuda", "to") and wanted:
            moved = args[0] if name == "cuda" else func(*args, **kwargs)
            return put_on_gpu(moved.clone() if moved is args[0] and not on_gpu(moved) else moved)
        uses_gpu = any(map(on_gpu, tensors))
        if uses_gpu and name not in MAY_MIX and any(t.dim() and not on_gpu(t) for t in tensors):
            raise RuntimeError(MIXED)
        result = func(*args, **kwargs)
        if (wanted or uses_gpu) and name not in ("copy_", "__setitem__"):
            for tensor in tensors_in(result):
                put_on_gpu(tensor)
        return result


def giving(value):
    return lambda *args, **kwargs: value


@contextmanager
def pretend_gpu():
    import torch._dynamo  # optimizers import it late, which must not happen under the mode

    event = SimpleNamespace(record=giving(None), elapsed_time=giving(2.5))
    cuda = {
        "is_available": giving(True),
        "is_bf16_supported": giving(False),
        "is_current_stream_capturing": giving(False),
        "get_device_name": giving("Pretend GPU"),
        "get_device_properties": giving(SimpleNamespace(total_memory=1 << 30)),
        "current_device": giving(0),
        "mem_get_info": giving((1 << 29, 1 << 30)),
        "synchronize": giving(None),
        "Event": giving(event),
        "FloatTensor": lambda *args: torch.FloatTensor(*args).cuda(),
    }
    checks = [name for name in vars(torch.optim.Optimizer) if name.endswith("health_check")]
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **cuda))
        stack.enter_context(patch.object(torch.accelerator, "synchronize", giving(None)))
        stack.enter_context(
            patch.multiple(torch.optim.Optimizer, **dict.fromkeys(checks, giving(None)))
        )
        stack.callback(leave_function_mode, PretendGpu().__enter__())
        yield


def any_gpu():
    """The machine's own GPU if it has one, and otherwise the stand-in."""
    return nullcontext() if torch.cuda.is_available() else pretend_gpu()
