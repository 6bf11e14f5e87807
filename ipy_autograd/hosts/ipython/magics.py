"""%autograd and %%gradcheck. Their docstrings are their help."""

from __future__ import annotations

import ast
import difflib
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class

from ipy_autograd.hosts.ipython.display import Card
from ipy_autograd.hosts.ipython.fix_commands import FixCommands
from ipy_autograd.hosts.ipython.gradcheck import PARSER, parse_options
from ipy_autograd.hosts.ipython.settings import Autograd
from ipy_autograd.model.report import Report
from ipy_autograd.session import Session

COMMANDS = (
    *("apply", "explain", "help", "last", "off", "on"),
    *("patch", "status", "trace", "verify", "watch", "why"),
)
HELP = ("-h", "--help")
WATCHING = "The watch is on: a cell with a silent fault gets a card. `%autograd watch off` ends it."


@magics_class
class AutogradMagics(Magics):
    def __init__(
        self,
        shell: InteractiveShell,
        session: Session,
        settings: Autograd,
        switch: Callable[[bool | None], bool],
    ) -> None:
        super().__init__(shell)
        self._shell, self._session, self._switch = shell, session, switch
        self._settings, self._fixes = settings, FixCommands(shell, session)

    @cell_magic
    def gradcheck(self, line: str, cell: str) -> None:
        shell = self._shell
        parse_options(line, cell, shell.user_ns)
        # A typed cell never gets here unless its arguments are bad; run_cell_magic does.
        shell.run_cell(f"%%gradcheck {line}\n{cell}")

    gradcheck.__doc__ = (
        "Run the cell as usual, then check its gradients on copies.\n\n" + PARSER.format_help()
    )

    @line_magic
    def autograd(self, line: str) -> None:
        """Ask about autograd errors and their fixes.

        %autograd apply [N]     put the latest card's fix, or its Nth, in a new input
        %autograd patch [N]     put that fix into the live objects, and keep the trained weights
        %autograd why NAME      why a tensor has no grad_fn, or no .grad
        %autograd last          show the latest card again
        %autograd verify        replay the latest failure again, under today's limits
        %autograd trace         trace the next cell, to find the line without a replay
        %autograd watch [off]   look for silent faults in every cell
        %autograd explain KIND  the cause, cure and false cure of a kind of fault
        %autograd on | off      switch cards and hints on or off
        %autograd status        whether it is on, the worker, and the limits
        %autograd help          this list; `%%gradcheck?` has that magic's own
        """
        command, _, rest = line.strip().partition(" ")
        rest = rest.strip()
        if not command:
            self._status()
            print()
        if not command or command in HELP or rest in HELP:
            self._help()
        elif command not in COMMANDS:
            known = f"{_suggestion(command, COMMANDS)}It knows: {', '.join(COMMANDS)}."
            raise UsageError(f"%autograd has no `{command}`. {known}")
        elif command in ("apply", "patch"):
            getattr(self._fixes, command)(rest)
        elif command in ("explain", "watch", "why"):
            getattr(self, f"_{command}")(rest)
        elif rest:
            raise UsageError(f"%autograd {command} takes no argument.")
        else:
            getattr(self, f"_{command}")()

    def complete(self, shell: Any, event: Any) -> list[str]:
        words = event.line.split()[1:]
        done = words[:-1] if event.symbol else words
        if done == ["explain"]:
            from ipy_autograd.rules.catalogue import kinds

            return sorted(kinds())
        if done == ["watch"]:
            return ["off", "on"]
        if done == ["why"]:
            return [name for name in shell.user_ns if not name.startswith("_")]
        return [] if done else list(COMMANDS)

    def _help(self) -> None:
        print(inspect.getdoc(AutogradMagics.autograd))

    def _on(self) -> None:
        self._switch(True)
        print("ipy_autograd is on: an autograd error gets a card.")

    def _off(self) -> None:
        self._switch(False)
        print("ipy_autograd is off: no cards, hints or watch until `%autograd on`.")

    def _last(self) -> None:
        Card(self._shell, live=True).show(self._fixes.report())

    def _verify(self) -> None:
        if not self._session.verify_again():
            raise UsageError("There is nothing to verify: no cell that can be replayed has failed.")

    def _trace(self) -> None:
        if not self._switch(None):
            raise UsageError("ipy_autograd is off. Run `%autograd on` first.")
        self._session.traced_runs.next_cell = True
        print("The next cell will be traced.")

    def _watch(self, word: str) -> None:
        if word not in ("", "on", "off"):
            raise UsageError(f"%autograd watch takes `on` or `off`, not `{word}`.")
        if word != "off" and not self._switch(None):
            raise UsageError("ipy_autograd is off. Run `%autograd on` first.")
        self._settings.watch = word != "off"
        print(WATCHING if self._settings.watch else "The watch is off.")

    def _why(self, name: str) -> None:
        from ipy_autograd.session.postmortem.why import why
        from ipy_autograd.snapshot.prepare import program_of
        from ipy_autograd.torch_compat.tensors import is_tensor
        from ipy_autograd.trace.names import MISSING, evaluate

        session, namespace = self._session, self._shell.user_ns
        try:
            value = evaluate(ast.parse(name, mode="eval").body, namespace)
        except SyntaxError:
            raise UsageError("%autograd why needs a name, such as `model.fc.weight`.") from None
        if value is MISSING:
            raise UsageError(f"`{name}` is not a variable, or a stored attribute or item of one.")
        if not is_tensor(value):
            raise UsageError(f"`{name}` is a {type(value).__name__}, not a tensor.")
        program = program_of(session.record, namespace, max(session.record.cells))
        finding = why(name, value, program, namespace)
        Card(self._shell, live=False).show(Report((finding,), cell_ids=session.record.cell_ids()))

    def _explain(self, kind: str) -> None:
        from ipy_autograd.rules.catalogue import kinds

        if not kind:
            raise UsageError(f"%autograd explain needs a kind: {', '.join(sorted(kinds()))}.")
        if kind not in kinds():
            advice_on_name = _suggestion(kind, kinds()) or f"Try: {', '.join(sorted(kinds()))}."
            raise UsageError(f"There is no kind `{kind}`. {advice_on_name}".strip())
        advice = kinds()[kind]
        lines = [f"{kind}: {advice.title}", advice.explanation]
        lines += [f"Cure: {option}" for option in advice.options]
        if advice.false_cure:
            lines.append(f"Not a cure: {advice.false_cure}")
        print("\n".join(lines))

    def _status(self) -> None:
        session, limits = self._session, vars(self._session.settings.limits())
        print(f"ipy_autograd is {'on' if self._switch(None) else 'off'}.")
        print(f"Worker: {'running' if session.queue.workers else 'not running'}.")
        if unfinished := session.unfinished:
            print(f"Cards still being checked: {len(unfinished)}.")
        print(f"Watch: {'on' if self._settings.watch and self._switch(None) else 'off'}.")
        print("Limits:", ", ".join(f"{name} = {value}" for name, value in limits.items()))


def _suggestion(typed: str, known: Iterable[str]) -> str:
    """Returns a question with a space after it, or nothing if no word is near."""
    word, words = typed.lower().replace("_", "-").replace(" ", "-"), sorted(known)
    near = difflib.get_close_matches(word, words) + [each for each in words if word in each]
    listed = " or ".join(f"`{each}`" for each in list(dict.fromkeys(near))[:3])
    return f"Did you mean {listed}? " if near else ""
