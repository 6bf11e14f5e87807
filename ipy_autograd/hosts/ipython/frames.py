"""What the stack and a traceback tell about the shell and about us."""

from __future__ import annotations

import inspect
from types import TracebackType

from IPython.core.interactiveshell import InteractiveShell

from ipy_autograd.boundary import OWN_FOLDER


def running_cells() -> int:
    """How many cells run inside one another, as under %%capture. A silent request is no cell.

    It is read from the stack, since an interrupt could put a counter out of step.
    """
    count, frame = 0, inspect.currentframe()
    while frame:
        if frame.f_code is InteractiveShell.run_cell_async.__code__:
            count += not frame.f_locals["silent"]
        frame = frame.f_back
    return count


def drop_own_frames(trace: TracebackType | None) -> None:
    """The tracer stands between the user's line and torch, and is no part of their error."""
    while trace and trace.tb_next:
        if trace.tb_next.tb_frame.f_code.co_filename.startswith(OWN_FOLDER):
            trace.tb_next = trace.tb_next.tb_next
        else:
            trace = trace.tb_next
