"""An IPython shell as the host of a session."""

from __future__ import annotations

from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from ipy_autograd.hosts.ipython import front_end
from ipy_autograd.hosts.ipython.display import Card
from ipy_autograd.hosts.ipython.lasting_cards import LastingCards
from ipy_autograd.hosts.ipython.settings import Autograd
from ipy_autograd.model.report import Report
from ipy_autograd.session.host import Show
from ipy_autograd.source.record import Record


class ShellHost:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self.settings = Autograd(parent=shell)
        self.lasting_cards = LastingCards(shell)
        self.record = Record(
            name_of=lambda typed: shell.compile.get_code_name(typed, "", 0),
            is_typing=lambda: front_end.is_typing(shell),
        )

    @property
    def namespace(self) -> dict[str, Any]:
        return self._shell.user_ns

    @property
    def can_update(self) -> bool:
        return front_end.can_update(self._shell)

    def new_card(self) -> Show:
        return Card(self._shell, live=self.can_update).show

    def show_while_running(self, report: Report) -> None:
        self.lasting_cards.show(report)
