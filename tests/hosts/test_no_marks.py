"""Replay runs the user's cells several times, and nothing outside the worker may show it."""

import hashlib
import random
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch

from ipy_autograd.session import Session

SETUP = """import logging, os, shutil, sqlite3, subprocess, sys
from pathlib import Path
import numpy as np, torch
w = torch.ones(3, requires_grad=True)
x = torch.arange(3.0)"""
FAULT = "h = (w * x).sigmoid()\nh *= 2\nh.sum().backward()"


@pytest.fixture(params=["nb", "unguarded"])
def either(request):
    return request.getfixturevalue(request.param)


def files_under(*folders):
    return {
        path: path.is_file()
        and (hashlib.sha256(path.read_bytes()).digest(), path.stat().st_mtime_ns)
        for folder in folders
        for path in folder.rglob("*")
    }


def fail_and_verify(nb, cell, look):
    """What `look` sees after the cell has failed, and again after a fix for it is verified."""
    limit = Session.current.settings.time_limit
    nb.shell.run_line_magic("config", "Autograd.time_limit = 0")
    nb.run(cell)
    before = look()
    nb.shell.run_line_magic("config", f"Autograd.time_limit = {limit}")
    nb.shell.run_line_magic("autograd", "verify")
    assert nb.fix
    return before, look()


# A cell that prepares, one that writes and then fails, and one that closes what was opened.
WRITERS = {
    "checkpoints": (
        "os.mkdir('runs')\nfor n in range(3): torch.save(x, f'runs/{n}.pt')",
        "saved = sorted(os.listdir('runs'))\nos.remove(f'runs/{saved[0]}')\n"
        "torch.save(torch.rand(3), 'new.pt')\nshutil.copy('new.pt', f'{elsewhere}/best.pt')\n"
        "os.replace('new.pt', f'runs/{int(saved[-1][0]) + 1}.pt')",
        "",
    ),
    "exports": (
        "",
        "np.save(f'{elsewhere}/rows', np.random.rand(3))\n"
        "np.savetxt('rows.txt', np.random.rand(3))\n"
        "shutil.rmtree('out', ignore_errors=True)\nos.mkdir('out')\nPath('out/a').write_text('a')",
        "",
    ),
    "open logs": (
        "log = open('log.txt', 'w')\nhandler = logging.FileHandler('train.log')\n"
        "logger = logging.getLogger('marks')\nlogger.addHandler(handler)",
        "print('step', file=log, flush=True)\nlog.write('unflushed')\nlogger.warning('step')",
        "log.close()\nlogger.removeHandler(handler)\nhandler.close()",
    ),
    "sqlite": (
        "db = sqlite3.connect('runs.db')\ndb.execute('create table if not exists runs (loss)')",
        "db.execute('insert into runs values (1)')\ndb.commit()",
        "db.close()",
    ),
    "memory maps": (
        "rows = np.memmap('rows.bin', 'float32', 'w+', shape=3)\n"
        "Path('t.bin').write_bytes(bytes(12))\n"
        "mapped = torch.from_file('t.bin', shared=True, size=3)",
        "rows += 1\nrows.flush()\nmapped += 1\nagain = np.memmap('rows.bin', 'float32', 'r+')\n"
        "again += 1\nagain.flush()",
        "del rows, mapped, again",
    ),
    "programs": (
        "",
        '!echo a >> shell.txt\nos.system("echo a >> system.txt")\n'
        "child = \"open('child.txt', 'a').write('a')\"\n"
        "subprocess.run([sys.executable, '-c', child], check=True)",
        "",
    ),
    "reading back": (
        "",
        "name = f'{len(os.listdir())}.pt'\ntorch.save(x + 1, name)\nx = torch.load(name)\n"
        "assert name in os.listdir()",
        "",
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_replay_changes_no_file(either, name, tmp_path, tmp_path_factory):
    prepare, write, close = WRITERS[name]
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    either.run(SETUP, f"elsewhere = {str(elsewhere)!r}\n{prepare}").raise_error()
    try:
        before, after = fail_and_verify(
            either, f"{write}\n{FAULT}", lambda: files_under(tmp_path, elsewhere)
        )
    finally:
        either.run(close or "pass")
    assert before and after == before


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.server.received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = []
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def post_to(server):
    return (
        "from http.client import HTTPConnection\ndef post():\n"
        f"    link = HTTPConnection('127.0.0.1', {server.server_port})\n"
        "    link.request('POST', '/', b'loss')\n    link.getresponse()\n    link.close()"
    )


def test_nothing_is_sent_twice(either, server):
    either.run(SETUP, post_to(server), f"try:\n    post()\nexcept OSError:\n    pass\n{FAULT}")
    assert either.fix
    assert server.received == [b"loss"]
    assert any(note.startswith("Left out of the replay") for note in either.report.notes)


def test_a_cell_that_needs_the_network_says_why_it_was_not_verified(either, server):
    either.run(SETUP, post_to(server), f"post()\n{FAULT}")
    assert not either.finding.fixes
    assert any("Replay does not allow" in note for note in either.report.notes)
    assert server.received == [b"loss"]


def test_listed_libraries_replay_unasked_without_the_backstop(unguarded, tmp_path):
    (tmp_path / "sizes.py").write_text("import math\nWIDTH = math.floor(3.5)\n")
    unguarded.run(
        f"{SETUP}\nimport sizes\nfrom dataclasses import dataclass",
        "@dataclass\nclass Config:\n    scale: float",
        "config, rows = Config(2.0), np.ones(sizes.WIDTH)\nopt = torch.optim.Adam([w])",
        f"opt.zero_grad()\nx = x * config.scale * torch.tensor(rows)\n{FAULT}",
    )
    assert unguarded.fix


@pytest.mark.parametrize(
    "imports", ["import psutil\nmemory = psutil.virtual_memory", "from probes import memory"]
)
def test_other_libraries_wait_for_the_users_word(unguarded, tmp_path, imports):
    (tmp_path / "probes.py").write_text("def memory():\n    import psutil\n    return psutil\n")
    unguarded.run(SETUP, imports, f"memory()\n{FAULT}")
    assert not unguarded.finding.fixes
    assert any("`psutil`" in n and "%autograd verify" in n for n in unguarded.report.notes)
    unguarded.run("%autograd verify")
    assert unguarded.fix


def test_an_import_that_nothing_uses_stops_no_replay(unguarded, tmp_path):
    (tmp_path / "extras.py").write_text("import ctypes\nfrom psutil import Process\nSCALE = 2\n")
    imports = "import psutil, extras\nfrom zmq import Context\n"
    imports += "from IPython.display import clear_output"
    unguarded.run(f"{imports}\n{SETUP}", f"{imports}\nclear_output()\nextras.SCALE\n{FAULT}")
    assert unguarded.fix


@pytest.mark.parametrize(
    "imports, library",
    [
        ("from zmq import zmq_version as ask", "zmq"),
        ("from handed_on import size as ask", "psutil"),
        ("import importlib\ndef ask():\n  importlib.import_module('zmq').zmq_version()", "zmq"),
        ("def ask():\n  try: __import__('zmq').zmq_version()\n  except: pass", "zmq"),
    ],
    ids=["compiled", "handed on", "found late", "caught"],
)
def test_a_native_library_is_noticed_however_it_is_reached(unguarded, tmp_path, imports, library):
    (tmp_path / "handed_on.py").write_text("from psutil import cpu_count as size\n")
    unguarded.run(SETUP, imports, f"ask()\n{FAULT}")
    assert not unguarded.finding.fixes
    assert any(f"cannot stop `{library}`" in note for note in unguarded.report.notes)
    unguarded.run("%autograd verify")
    assert unguarded.fix


@pytest.mark.skipif(sys.platform != "linux", reason="calls the C library by name")
def test_a_native_writer_is_stopped_by_the_backstop_or_not_run(nb, tmp_path):
    write = "ctypes.CDLL(None).mkdir(f'made-{os.getpid()}'.encode(), 0o700)"
    nb.run(SETUP, "import ctypes", f"{write}\n{FAULT}")
    assert nb.finding.fixes or any("`ctypes`" in note for note in nb.report.notes)
    assert len(list(tmp_path.iterdir())) == 1


STATE = """rows, stream = iter([1, 2, 3, 4]), (n for n in range(9))
Path('lines.txt').write_text('a\\nb\\nc\\nd\\n')
lines = open('lines.txt')
generator, numbers = torch.Generator().manual_seed(1), np.random.default_rng(1)
lazy, norm = torch.nn.LazyLinear(2), torch.nn.BatchNorm1d(3)
shared = torch.zeros(3).share_memory_()
w.grad = torch.ones(3)"""
USES_STATE = """next(rows), next(stream), lines.readline(), lazy, numbers.random(), np.random.rand()
norm(torch.rand(2, 3, generator=generator) + torch.rand(3))
shared += 1
(w * 2).sum().backward()"""


def test_the_kernels_own_state_is_as_the_failure_left_it(nb):
    def look():
        tensors = [nb["w"], nb["w"].grad, nb["shared"], nb["h"], *nb["norm"].buffers()]
        return (
            [(t.tolist(), t._version, t.requires_grad, t.data_ptr()) for t in tensors],
            [torch.get_rng_state().tolist(), nb["generator"].get_state().tolist()],
            [random.getstate(), np.random.get_state()[2], nb["numbers"].bit_generator.state],
            [torch.is_grad_enabled(), torch.is_anomaly_enabled(), sorted(nb.shell.user_ns)],
        )

    nb.run(SETUP, STATE)
    before, after = fail_and_verify(nb, f"{USES_STATE}\n{FAULT}", look)
    assert after == before
    with nb["lines"] as lines:
        assert (next(nb["rows"]), next(nb["stream"]), lines.readline()) == (2, 1, "b\n")
    assert nb["lazy"].has_uninitialized_params()
