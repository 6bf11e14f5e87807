"""The worker holds no lock on a file of the user's, while it replays or afterwards."""

import subprocess
import sys

import psutil
import pytest
from test_limits import FAULT, SETUP, is_gone, wait_until

from ipy_autograd.session import Session
from ipy_autograd.session.process import Worker

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses fcntl and the C library")


@pytest.mark.parametrize("lock", ["flock", "lockf"])
def test_the_replay_does_not_wait_for_the_users_lock(nb, tmp_path, lock):
    (tmp_path / "data").touch()
    nb.run(SETUP, "import fcntl\nheld = open('data', 'r+')")
    nb.run(f"fcntl.{lock}(held, fcntl.LOCK_EX)")
    read = f"""if os.getpid() != kernel:
    with open('data') as file:
        fcntl.{lock}(file, fcntl.LOCK_SH | fcntl.LOCK_NB)"""
    nb.run(f"{read}\n{FAULT}")
    nb["held"].close()
    assert nb.fix


def test_the_replay_takes_no_hdf5_lock(nb):
    nb.run(SETUP, "import h5py\nwriter = h5py.File('rows.h5', 'w')\nwriter['rows'] = [1.0, 2, 3]")
    nb.run("writer.flush()")  # the kernel holds the lock, so a reader that asks for one fails
    nb.run(f"x = torch.tensor(h5py.File('rows.h5', 'r')['rows'][:])\n{FAULT}", "%autograd verify")
    nb["writer"].close()
    assert nb.fix


def test_a_native_lock_ends_with_the_job(nb, tmp_path):
    import fcntl

    (tmp_path / "data").touch()
    lock = """if os.getpid() != kernel:
    assert not ctypes.CDLL(None).flock(os.open('data', os.O_RDONLY), 1)"""
    nb.run(SETUP, "import ctypes", f"{lock}\n{FAULT}", "%autograd verify")
    assert nb.fix
    with open(tmp_path / "data") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_worker_behind_a_launcher_is_measured_and_ended(nb, monkeypatch):
    """In a Windows venv, `sys.executable` starts the real Python as its child."""
    launcher = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"
    popen = subprocess.Popen
    with monkeypatch.context() as patch:
        patch.setattr(
            subprocess, "Popen", lambda args, **kw: popen([args[0], "-c", launcher, *args], **kw)
        )
        worker = Worker()
    session = Session.current
    shared, session.worker = session.worker, worker
    wait_until(psutil.Process(worker.process.pid).children)
    (child,) = psutil.Process(worker.process.pid).children()
    nb.run(SETUP, "%config Autograd.memory_limit_mb = 100", FAULT)
    session.worker = shared
    assert any("memory limit of 100 MB" in note for note in nb.report.notes)
    wait_until(lambda: is_gone(child))
