"""What the kernel knows of its GPUs, so that a replay without one gets the same answers."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from ipy_autograd.torch_compat.placement import is_gpu_emulated


@dataclass(frozen=True, kw_only=True)
class Accelerator:
    """The defaults stand in where asking would start a GPU that the notebook has not used yet."""

    kind: str
    count: int = 1
    current: int = 0
    name: str = "GPU"
    capability: tuple[int, int] = (8, 0)
    processors: int = 64
    total_bytes: int = 16 << 30
    allocated_bytes: int = 0

    @classmethod
    def read(cls) -> Accelerator | None:
        if is_gpu_emulated() and not torch.cuda.is_available():
            return None
        if torch.cuda.is_initialized():
            return cls._of_cuda()
        # Unlike `is_available`, counting leaves CUDA usable in a process that is forked later.
        if (count := torch.cuda.device_count()) or is_gpu_emulated():
            return cls(kind="cuda", count=max(count, 1))
        if torch.backends.mps.is_available():
            return cls(kind="mps")
        if torch.xpu.is_initialized():
            return cls(kind="xpu", count=torch.xpu.device_count())
        return None

    @classmethod
    def _of_cuda(cls) -> Accelerator:
        try:
            properties = torch.cuda.get_device_properties(current := torch.cuda.current_device())
            allocated = torch.cuda.memory_allocated(current)
        except RuntimeError:  # after a device-side assert, CUDA refuses everything
            return cls(kind="cuda")
        return cls(
            kind="cuda",
            count=torch.cuda.device_count(),
            current=current,
            name=properties.name,
            capability=(properties.major, properties.minor),
            processors=properties.multi_processor_count,
            total_bytes=properties.total_memory,
            allocated_bytes=allocated,
        )
