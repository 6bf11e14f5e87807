"""Makes code that was written for an accelerator, or for several processes, run in this one."""

from __future__ import annotations

import re
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import wraps
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ipy_autograd.worker.restore import without_workers

ACCELERATOR = re.compile(r"(cuda|mps|xpu)(:\d+)?$")
MOVES = ("to", "_parse_to")
MENTIONED = re.compile(r"""\.cuda\(|\.to\(\d|["'](cuda|mps|xpu)\b""")


def _on_cpu(value: Any) -> Any:
    if isinstance(value, torch.device) and ACCELERATOR.match(value.type):
        return torch.device("cpu")
    return "cpu" if isinstance(value, str) and ACCELERATOR.match(value) else value


class OnCpu(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in (torch.Tensor.cuda, torch.Tensor.pin_memory):
            return args[0]
        mapped = {name: _on_cpu(value) for name, value in (kwargs or {}).items()}
        if isinstance(mapped.get("device"), int):
            mapped["device"] = "cpu"
        if mapped.get("pin_memory"):
            mapped["pin_memory"] = False
        if getattr(func, "__name__", "") in MOVES:  # `x.to(0)` names a GPU by its number
            args = ["cpu" if type(value) is int else value for value in args]
        return func(*map(_on_cpu, args), **mapped)


def install() -> None:
    """Patch torch for good. This process runs nothing but replays."""
    for backend in (torch.cuda, torch.mps):
        for name in ("synchronize", "empty_cache", "set_device", "reset_peak_memory_stats"):
            setattr(backend, name, lambda *args, **kwargs: None)
    vars(torch.cuda)["device"] = lambda device: nullcontext()
    make_loader, load = torch.utils.data.DataLoader.__init__, torch.load

    @wraps(make_loader)
    def make_loader_here(self: Any, *args: Any, **kwargs: Any) -> None:
        make_loader(self, *args, **kwargs)
        without_workers(self)

    @wraps(load)
    def load_on_cpu(file: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        return load(file, _on_cpu(map_location) or "cpu", *args, **kwargs)

    torch.utils.data.DataLoader.__init__ = make_loader_here  # type: ignore[method-assign]
    torch.load = load_on_cpu  # type: ignore[assignment]
    ThreadPoolExecutor.submit = _run_at_once  # type: ignore[method-assign]


def _run_at_once(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
    """torch's modes belong to one thread, so a trace would not see what a pool runs."""
    future: Future[Any] = Future()
    try:
        future.set_result(function(*args, **kwargs))
    except Exception as error:  # it reaches whoever asks for the result, as from a real pool
        future.set_exception(error)
    return future
