"""Gives each trial of a job the devices that the kernel has."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from types import FrameType

import torch

from ipy_autograd.snapshot.job import Job
from ipy_autograd.source.locator import Locator
from ipy_autograd.worker.replay.devices.backend import backend_of
from ipy_autograd.worker.replay.devices.mode import OnCpu
from ipy_autograd.worker.replay.trial import Trial


class Emulation:
    def __init__(self, job: Job) -> None:
        self._job, self._accelerator = job, job.snapshot.accelerator
        self.has_used_gpu = job.copies.moved_to_cpu
        self._accepted: set[str] = set()

    def backend(self) -> AbstractContextManager[None]:
        """Enter it before the copies are loaded, since libraries look for a GPU on import."""
        return backend_of(self._accelerator) if self._accelerator else nullcontext()

    @contextmanager
    def tracked(self, trial: Trial, locator: Locator) -> Iterator[None]:
        if self._accelerator is None:
            yield
            return
        mode = OnCpu(self._accelerator, partial(_is_users, locator), partial(self._refuses, trial))
        torch.set_default_device(self._job.snapshot.default_device)
        try:
            with mode.running():
                yield
        finally:
            self.has_used_gpu |= mode.has_used_gpu
            torch.set_default_device(None)

    def _refuses(self, trial: Trial, name: str) -> bool:
        """Only a fix is refused. The real GPU has run the unedited code, so it allows that."""
        if trial.conditions is not None:
            return False
        if trial.program is self._job.program:
            self._accepted.add(name)
        return name not in self._accepted


def _is_users(locator: Locator, frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "__main__" or bool(locator.origin(frame.f_code))
