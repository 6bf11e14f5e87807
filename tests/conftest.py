"""A real shell for each test. Only the worker is shared between tests, to keep it warm."""

import atexit
import json
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import ipy_autograd
from ipy_autograd.session import Session
from ipy_autograd.session.process import Worker
from ipy_autograd.snapshot.job import ErrorQuestion, Job
from ipy_autograd.torch_compat.compiler_frames import has_compiled


def raise_what_a_callback_raised():
    """IPython only prints the errors of event callbacks, where a crash would pass for silence."""
    trace = getattr(sys, "last_traceback", None)
    if trace and trace.tb_frame.f_globals["__name__"] == "IPython.core.events":
        sys.last_traceback = None
        raise sys.last_value


class Notebook:
    def __init__(self, shell):
        self.shell = shell
        self.cells = {}

    def __getitem__(self, name):
        return self.shell.user_ns[name]

    def run(self, *cells, cell_id=None):
        """Run the cells in order; return the result of the last."""
        for cell in cells:
            self.cells[self.shell.execution_count] = cell
            result = self.shell.run_cell(cell, store_history=True, cell_id=cell_id)
            raise_what_a_callback_raised()
        return result

    @property
    def report(self):
        return ipy_autograd.last_report()

    @property
    def alarms(self):
        return [f for f in self.report.findings if f.severity != "note"] if self.report else []

    @property
    def finding(self):
        return self.alarms[0]

    @property
    def fix(self):
        """The first fix, which must be verified."""
        fixes = self.finding.fixes
        assert fixes and fixes[0].status == "verified", (fixes, self.report.notes)
        return fixes[0]

    def apply(self, status="verified"):
        """Do as the card says: put the first fix's edits in and run its `rerun` cells."""
        fix = self.fix if status == "verified" else self.finding.fixes[0]
        assert fix.status == status
        sources = self.cells | {edit.cell: edit.source for edit in fix.edits}
        for count in fix.rerun:
            self.run(sources[count]).raise_error()
        return fix


@pytest.fixture(scope="session")
def spare_workers():
    workers = []
    yield workers
    for worker in workers:
        worker.close()


@pytest.fixture
def shell(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path_factory.mktemp("ipython")))
    monkeypatch.setenv("IPY_AUTOGRAD_DEBUG", "1")
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.xmode = "Plain"  # formatting a traceback costs more than most tests
    # A loaded test machine must not turn a right answer into a late one.
    config.Autograd.time_limit = 120
    torch.set_num_threads(1)
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)
    yield InteractiveShell.instance(config=config)
    ipy_autograd.unload_ipython_extension(InteractiveShell.instance())
    # At exit IPython 7 collects garbage once for each shell, which would take minutes.
    atexit.unregister(InteractiveShell.instance().atexit_operations)
    InteractiveShell.clear_instance()
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    torch.set_grad_enabled(True)
    torch.set_anomaly_enabled(False)
    if has_compiled():  # or the watch would trace nothing in later tests
        torch.compiler.reset()
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path) + os.sep):
            del sys.modules[name]


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    """Settings for the kernels, servers and terminals that a test starts, apart from the user's."""
    folder = tmp_path_factory.mktemp("home")
    for name in ("IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        (folder / name).mkdir()
        monkeypatch.setenv(name, str(folder / name))
    profile = folder / "IPYTHONDIR" / "profile_default"
    profile.mkdir()
    (profile / "ipython_config.py").write_text("c.Autograd.time_limit = 120\n")
    kernel = folder / "JUPYTER_DATA_DIR" / "kernels" / "python3"
    kernel.mkdir(parents=True)
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": command, "display_name": "Python 3", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PREFER_ENV_PATH", "0")
    monkeypatch.setenv("IPY_AUTOGRAD_DEBUG", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    return folder


@pytest.fixture
def client(home, tmp_path, monkeypatch):
    """A real kernel, whose temporary folder is `tmp_path / "temp"`."""
    from jupyter_client.manager import KernelManager
    from kernel_client import PATIENCE

    (tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    # Another test may take a TCP port between its choice and the kernel's start.
    sockets = {"transport": "ipc", "ip": str(home / "kernel")} if os.name == "posix" else {}
    kernel = KernelManager(kernel_name="python3", **sockets)
    kernel.start_kernel(cwd=str(tmp_path))
    client = kernel.client()
    client.start_channels()
    client.wait_for_ready(timeout=PATIENCE)
    yield client
    client.stop_channels()
    kernel.shutdown_kernel(now=True)


@pytest.fixture
def nb(shell, spare_workers):
    shell.run_line_magic("load_ext", "ipy_autograd")
    if spare_workers:
        Session.current.worker = spare_workers.pop()
    yield Notebook(shell)
    if (session := Session.current) and session.worker:
        session.last_report()
        spare_workers.append(session.worker)
        session.worker = None
    ipy_autograd.unload_ipython_extension(shell)


@pytest.fixture(scope="module")
def unguarded_workers():
    workers = []
    yield workers
    for worker in workers:
        worker.close()


@pytest.fixture
def unguarded(nb, unguarded_workers, monkeypatch):
    """A notebook whose worker has no backstop, as on macOS and Windows."""
    monkeypatch.setenv("IPY_AUTOGRAD_NO_BACKSTOP", "1")
    session = Session.current
    shared = session.worker
    session.worker = unguarded_workers.pop() if unguarded_workers else Worker()
    yield nb
    session.last_report()
    unguarded_workers.extend(filter(None, [session.worker]))
    session.worker = shared


@pytest.fixture
def verdicts(nb, tmp_path_factory):
    """Puts rewrites of our own to the verifier, in place of a rule's."""

    def put(cells, *rewrites, on_shapes=False, with_effects=False):
        session = Session.current
        session.settings.time_limit = 0
        assert not nb.run(*cells).success
        snapshot = session.take_snapshot(session.record.cells[max(nb.cells)], defers=on_shapes)
        question = ErrorQuestion(kind=nb.finding.kind, raised_at=None)
        job = Job(snapshot=snapshot, question=question, limits=session.settings.limits())
        driver = Path(__file__).parent / "verifier" / "try_fixes.py"
        command = [sys.executable, driver, tmp_path_factory.mktemp("scratch")]
        done = subprocess.run(
            command,
            input=pickle.dumps((job, rewrites, on_shapes, with_effects)),
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout.splitlines()[-1])  # the cells may print

    return put
