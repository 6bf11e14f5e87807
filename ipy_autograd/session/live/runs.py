"""Decides which run of a cell is traced, and holds its tracer. Loads no torch until then."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any

from ipy_autograd.boundary import own_errors_caught
from ipy_autograd.model.message import message
from ipy_autograd.model.report import Finding
from ipy_autograd.session.diagnosis import Diagnosis, with_facts
from ipy_autograd.source.locator import Locator
from ipy_autograd.source.record import Cell, Record

if TYPE_CHECKING:
    from ipy_autograd.session.live.tracer import LiveTracer

REMEMBERED_CARDS = 20
# The kinds whose line a trace can give with no hooks on the graph and no probes in the code.
TRACEABLE = frozenset(
    [
        "saved-modified",
        "second-backward",
        "no-grad-path",
        "no-grad-view",
        "detach-inplace",
        "inference-tensor",
        "unused-input",
        "untracked-input",
        "backward-dtype",
        "not-differentiable",
        "deepcopy",
        "grad-none",
        "non-leaf-optimizer",
        "checkpoint-untracked",
    ]
)
NOT_FOUND = message(
    "This run was traced, and did not show the line. If an earlier cell made the tensors, "
    "run its code and this cell's as one cell, after `%autograd trace`."
)
RUN_AGAIN = message("Run the cell again to find the line: that one run will be traced.")


class TracedRuns:
    """`next_cell` asks for a trace of the next cell, and `was_asked` tells of the running one."""

    def __init__(self, record: Record) -> None:
        self.next_cell = False
        self._record = record
        self._cards: deque[tuple[Cell, Diagnosis]] = deque(maxlen=REMEMBERED_CARDS)
        self._tracer: LiveTracer | None = None
        self.was_asked = False

    @property
    def has_trace(self) -> bool:
        return self._tracer is not None

    def offer(self, cell: Cell, diagnosis: Diagnosis) -> None:
        """Trace the cell's next run unless its card has the line by then, and have it say so."""
        if diagnosis.report.findings[0].kind not in TRACEABLE:
            return
        if self._tracer:
            diagnosis.advice = NOT_FOUND
        else:
            diagnosis.advice = RUN_AGAIN
            self._cards.append((cell, diagnosis))

    def start(self, cell: Cell) -> None:
        """Trace the cell if the user or one of its cards has asked. Each asks once."""
        self.finish()
        cards = [card for card in self._cards if _is_same(card[0], cell)]
        for card in cards:
            self._cards.remove(card)
        self.was_asked, self.next_cell = self.next_cell, False
        if self.was_asked or (cards and not cards[-1][1].has_line):
            from ipy_autograd.session.live.tracer import LiveTracer

            self._tracer = LiveTracer(Locator(self._record.origin))
            self._tracer.start()

    def stop(self) -> bool:
        """Whether the running cell was traced. The trace is kept until `finish`."""
        if self._tracer:
            self._tracer.stop()
        return self._tracer is not None

    def finding(
        self, first: Finding, error: BaseException, cell: Cell, namespace: dict[str, Any]
    ) -> Finding | None:
        """Returns what the trace of a failed run makes of its first finding, if it has a line."""
        # Where the line is the one that raised, the trace still gives the cause and a fix.
        if self._tracer is None or not (first.kind in TRACEABLE or first.culprit):
            return None
        found = None
        with own_errors_caught():  # the first finding is still worth showing
            from ipy_autograd.session.live.finding import traced_finding

            found = traced_finding(self._tracer, error, self._record, cell, namespace)
        return with_facts(found, first) if found else None

    def finish(self) -> None:
        if self._tracer:
            self._tracer.stop()
            self._tracer.forget()
        self._tracer, self.was_asked = None, False

    def cancel(self) -> None:
        self.next_cell = False
        self._cards.clear()
        self.finish()


def _is_same(one: Cell, other: Cell) -> bool:
    if one.cell_id and one.cell_id == other.cell_id:
        return True
    return one.source.typed.strip() == other.source.typed.strip()
