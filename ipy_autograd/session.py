"""What the extension keeps between cells: the record, the worker and the latest diagnosis."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from IPython.core.interactiveshell import InteractiveShell

from ipy_autograd.card import Card, can_update
from ipy_autograd.report import Report
from ipy_autograd.settings import Autograd
from ipy_autograd.source.record import Cell, Record

if TYPE_CHECKING:
    from ipy_autograd.diagnosis import Diagnosis
    from ipy_autograd.worker.job import Job
    from ipy_autograd.worker.process import Worker


class Session:
    current: ClassVar[Session | None] = None

    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.settings = Autograd(parent=shell)
        self.record = Record(lambda typed: shell.compile.get_code_name(typed, "", 0))
        self.worker: Worker | None = None
        self.diagnosis: Diagnosis | None = None
        self._again: tuple[Report, Cell, dict[str, Any], int | None] | None = None

    def last_report(self) -> Report | None:
        return self.diagnosis and self.diagnosis.wait()

    def close(self) -> None:
        if self.diagnosis:
            self.diagnosis.cancel()
        if self.worker:
            self.worker.close()
            self.worker = None

    def on_error(self, error: BaseException, cell: Cell) -> None:
        from ipy_autograd.failure import Failure

        started = time.monotonic()
        if (failure := Failure.of(error, self.record)) is None:
            return
        question = {"kind": failure.kind, "raised_at": failure.raised_at}
        self.diagnose(
            failure.report, cell, question if failure.raised_at else None, started=started
        )

    def verify_again(self) -> bool:
        """Replay the latest diagnosed cell from today's state, with the user's leave."""
        if self._again is None:
            return False
        report, cell, question, backwards = self._again
        self.diagnose(report, cell, question | {"trusted": True}, backwards=backwards, wait=True)
        return True

    def diagnose(
        self,
        first: Report,
        cell: Cell,
        question: dict[str, Any] | None,
        *,
        job: Job | None = None,
        backwards: int | None = None,
        started: float | None = None,
        wait: bool = False,
    ) -> None:
        """Show the first report, then put the `question` (fields of a Job) to the worker."""
        from ipy_autograd.diagnosis import Diagnosis

        if self.diagnosis:
            self.diagnosis.cancel()
        ids = tuple((n, c.cell_id) for n, c in self.record.cells.items() if c.cell_id)
        live = can_update(self.shell)
        card = Card(self.shell, live=live)
        self.diagnosis = diagnosis = Diagnosis(replace(first, cell_ids=ids), card.show, backwards)
        self._again = question and (first, cell, question, backwards) or None
        if question is None or not self.settings.time_limit:
            diagnosis.conclude(*["Nothing was replayed: `time_limit` is 0."] * bool(question))
            return
        deadline = (started or time.monotonic()) + self.settings.time_limit
        diagnosis.announce()
        try:
            job = replace(job or self.prepare(cell), **question)
        except BaseException as error:
            diagnosis.conclude(f"The notebook's values were not copied ({type(error).__name__}).")
            if isinstance(error, (KeyboardInterrupt, OSError, MemoryError)):
                return
            raise
        assert self.worker
        diagnosis.verify(self.worker, job, deadline, in_background=live and not wait)

    def prepare(self, cell: Cell, also: tuple[str, ...] = ()) -> Job:
        """Copy what a replay of the cell needs, while the worker starts."""
        from ipy_autograd.worker.process import Worker

        if self.diagnosis:
            self.diagnosis.cancel()
        if self.worker is None or not self.worker.is_alive:
            self.close()
            self.worker = Worker()
        from ipy_autograd.worker.prepare import prepare

        limits, scratch = self.settings.limits(), self.worker.scratch
        return prepare(self.record, self.shell.user_ns, cell.count, scratch, limits, also)
