"""Runs the worker's own emulation of a GPU in the tests' kernel."""

from contextlib import contextmanager

from ipy_autograd.snapshot.accelerator import Accelerator
from ipy_autograd.worker.replay.devices.backend import backend_of
from ipy_autograd.worker.replay.devices.mode import OnCpu


@contextmanager
def emulated(kind="cuda", count=1):
    gpu = Accelerator(kind=kind, count=count)
    mode = OnCpu(gpu, lambda frame: frame.f_globals["__name__"] == "__main__", lambda name: True)
    with backend_of(gpu), mode.running():
        yield
