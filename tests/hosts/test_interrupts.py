"""Stop, pressed during our own work, does what it would do in the cell, and leaves nothing."""

import inspect
import signal
import sys

import pytest
import torch
from kernel_client import LOAD, PATIENCE, Cards, run_all
from stories import FAULT, SETUP
from test_limits import wait_until

from ipy_autograd.boundary import OWN_FOLDER
from ipy_autograd.session import Session, folders

HEALTHY = "x.sin().sum().backward()"
COPYING = "make_copies"
ENDLESS_COPYING = f"""import time, ipy_autograd.snapshot.prepare as prepare
def endless(*arguments):
    open('copying', 'w').close()
    while True:
        time.sleep(0.01)
prepare.{COPYING} = endless"""
CALLBACKS = ("_before_cell", "_after_cell", "_handle")


@pytest.fixture(autouse=True)
def interrupts_on():
    """A shell starts its background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


class StopAt:
    """Presses Stop at the start of the n-th function of ours that the callbacks call.

    A name in place of the number stands for the first call of that function.
    """

    def __init__(self, when):
        self._when, self.calls, self._depth, self.pressed = when, 0, 0, False

    def __call__(self, frame, event, argument):
        code = frame.f_code
        if event not in ("call", "return") or not code.co_filename.startswith(OWN_FOLDER):
            return
        if code.co_name in CALLBACKS:
            self._depth += 1 if event == "call" else -1
        elif self._depth and event == "call" and not code.co_flags & inspect.CO_GENERATOR:
            self.calls += 1
            if not self.pressed and self._when in (self.calls, code.co_name):
                self.pressed = True
                signal.raise_signal(signal.SIGINT)

    def run(self, nb, cell):
        sys.setprofile(self)
        try:
            return nb.run(cell)
        finally:
            sys.setprofile(None)


def assert_nothing_is_left(nb):
    assert not torch._C._len_torch_function_stack() and type(torch.overrides) is type(sys)
    assert not list(folders.PREFIX.parent.glob(f"{folders.PREFIX.name}*"))
    assert not Session.current.unfinished and not (nb.report and nb.report.progress)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert nb.run("6 * 7").result == 42


@pytest.mark.parametrize("header", ["%%gradcheck", "%%time\n%%gradcheck"])
def test_stop_while_gradcheck_copies(nb, capsys, header):
    nb.run(SETUP)
    result = StopAt(COPYING).run(nb, f"{header}\nran = True\n{HEALTHY}")
    assert type(result.error_in_exec) is KeyboardInterrupt
    assert "ran" not in nb.shell.user_ns and nb["x"].grad is None
    out, err = capsys.readouterr()
    assert "KeyboardInterrupt" in out and "Error in callback" not in out + err
    assert_nothing_is_left(nb)
    nb.run(f"%%gradcheck\n{HEALTHY}")
    assert nb.report.summary.startswith("No fault found")


def test_stop_while_an_error_is_copied_keeps_the_error_and_the_handler(nb, capsys):
    nb.run(SETUP)
    result = StopAt(COPYING).run(nb, FAULT)
    assert type(result.error_in_exec) is RuntimeError and nb.finding.kind == "saved-modified"
    assert "KeyboardInterrupt" in " ".join(nb.report.notes)
    assert_nothing_is_left(nb)
    nb.run(FAULT)
    assert nb.fix and "Error in callback" not in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    "cell", ["a = 1", f"%%gradcheck\n{HEALTHY}", FAULT], ids=["plain", "gradcheck", "error"]
)
def test_stop_anywhere_in_the_callbacks(nb, capsys, cell):
    nb.run(SETUP, "%config Autograd.time_limit = 0", cell)
    handler, whole = nb.shell.CustomTB, StopAt(None)
    whole.run(nb, cell)
    calls = range(1, whole.calls + 1)
    for number in sorted({*calls[:15], *calls[:: len(calls) // 20 + 1], *calls[-15:]}):
        stop = StopAt(number)
        result = stop.run(nb, cell)
        ends = (KeyboardInterrupt, RuntimeError) if cell == FAULT else KeyboardInterrupt
        assert not stop.pressed or isinstance(result.error_in_exec, ends), number
        assert nb.shell.CustomTB is handler, number
        assert_nothing_is_left(nb)
    assert "Error in callback" not in "".join(capsys.readouterr())


def test_in_a_kernel_stop_also_drops_the_cells_that_wait(client, tmp_path):
    run_all(client, LOAD, SETUP, ENDLESS_COPYING)
    sent = [client.execute(cell) for cell in (f"%%gradcheck\nran = 1\n{HEALTHY}", "ran = 2")]
    wait_until((tmp_path / "copying").exists)
    client.parent.interrupt_kernel()
    stopped, dropped = (client.get_shell_msg(timeout=PATIENCE)["content"] for _ in sent)
    assert (stopped["ename"], dropped["status"]) == ("KeyboardInterrupt", "aborted")
    # The kernel goes on dropping requests for a moment.
    wait_until(lambda: client.execute("pass", reply=True)["content"]["status"] == "ok")
    assert Cards(client).run("print('ran' in globals(), x.grad)") == "False None\n"
