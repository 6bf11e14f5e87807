"""The one place where our own errors are caught."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

OWN_FOLDER = os.path.dirname(__file__) + os.sep


@contextmanager
def own_errors_caught() -> Iterator[None]:
    """The user keeps their traceback and gets one line. Under IPY_AUTOGRAD_DEBUG it raises."""
    try:
        yield
    except Exception as error:
        if os.environ.get("IPY_AUTOGRAD_DEBUG"):
            raise
        cause = f"{type(error).__name__}: {str(error).strip().rpartition(chr(10))[2][:200]}"
        print(
            f"ipy_autograd failed ({cause}); set IPY_AUTOGRAD_DEBUG=1 to see where.",
            file=sys.stderr,
        )
