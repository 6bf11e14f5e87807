"""One line of help under torch's own autograd warnings, once for each place."""

from __future__ import annotations

import sys
import traceback
import warnings
from typing import Any

from ipy_autograd.boundary import OWN_FOLDER, own_errors_caught

WARNING_MODULES = ("warnings", "_py_warnings")  # the second from Python 3.14


class Hints:
    def __init__(self) -> None:
        self.enabled = True
        self._seen: set[tuple[str, str, int]] = set()
        self._earlier = warnings.showwarning
        warnings.showwarning = self._show

    def remove(self) -> None:
        self.enabled = False  # whoever has wrapped us since will go on calling us
        if warnings.showwarning == self._show:
            warnings.showwarning = self._earlier

    def _show(
        self,
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: Any = None,
        line: str | None = None,
    ) -> None:
        if filename.startswith(OWN_FOLDER):  # under %%gradcheck, the tracer makes torch's calls
            filename, lineno = _caller()
        self._earlier(message, category, filename, lineno, file, line)
        if not self.enabled or category is not UserWarning or "torch" not in sys.modules:
            return
        with own_errors_caught():
            from ipy_autograd.rules.warning_hints import warning_hint

            hint = warning_hint(str(message))
            if hint and (hint, filename, lineno) not in self._seen:
                self._seen.add((hint, filename, lineno))
                print(f"autograd hint: {hint}", file=file or sys.stderr)


def _caller() -> tuple[str, int]:
    return next(
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_stack(None)
        if frame.f_globals.get("__name__") not in WARNING_MODULES
        and not frame.f_code.co_filename.startswith(OWN_FOLDER)
    )
