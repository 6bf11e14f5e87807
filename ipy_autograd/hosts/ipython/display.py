"""Puts a report in front of the user, in the way that their front end allows."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from ipy_autograd.hosts.ipython.front_end import is_colab
from ipy_autograd.model.report import Report
from ipy_autograd.render.html import as_html
from ipy_autograd.render.text import as_text


class Card:
    """A `live` card shows every state of its report; any other shows the last one only."""

    def __init__(self, shell: InteractiveShell, *, live: bool) -> None:
        self._in_kernel, self._live = hasattr(shell, "kernel"), live
        # Colab's ids look like JupyterLab's, but neither links nor Apply can use them.
        self._hides_ids = is_colab(shell)
        self._handle: Any = None
        # `%%capture` puts another in its place, and would swallow the updates from a job's thread.
        self._publisher = shell.display_pub

    def show(self, report: Report) -> None:
        if report.progress and not self._live:
            return
        if not self._in_kernel:
            print(as_text(report, colour=sys.stdout.isatty()))
            return
        if self._hides_ids:
            report = replace(report, cell_ids=())
        bundle = {"text/plain": as_text(report), "text/html": as_html(report)}
        if self._handle is None:
            self._handle = display(bundle, raw=True, display_id=True)
        else:
            transient = {"display_id": self._handle.display_id}
            self._publisher.publish(data=bundle, metadata={}, transient=transient, update=True)
