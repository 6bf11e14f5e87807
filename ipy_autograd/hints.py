"""One line of help under torch's own autograd warnings, once for each place."""

from __future__ import annotations

import sys
import warnings
from typing import Any

from ipy_autograd.boundary import own_errors_caught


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
        self._earlier(message, category, filename, lineno, file, line)
        if not self.enabled or category is not UserWarning or "torch" not in sys.modules:
            return
        with own_errors_caught():
            from ipy_autograd.torch_facts.messages import warning_hint

            hint = warning_hint(str(message))
            if hint and (hint, filename, lineno) not in self._seen:
                self._seen.add((hint, filename, lineno))
                print(f"autograd hint: {hint}", file=file or sys.stderr)
