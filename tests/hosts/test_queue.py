"""With live cards, errors queue, long checks go on in the background, and nothing is left over."""

import os
import sys
from pathlib import Path

import nbformat
import psutil
import pytest
from kernel_client import LOAD, WAIT, Cards
from stories import FAULT, SETUP
from test_limits import is_gone, wait_until

from ipy_autograd.session import Session, folders

DEMO = Path(__file__).parents[2] / "demo.ipynb"
VERIFIED, WAITING, LONG = "Fix (verified)", "waiting for the checks", "in the background:"
# In the worker, a gate waits for a file that the test makes.
GATE = """import os, threading
def gate(name, kernel=os.getpid(), folder=os.getcwd()):
    while os.getpid() != kernel and not os.path.exists(os.path.join(folder, name)):
        threading.Event().wait(0.02)"""
ALL_RUN_LONG = "%config Autograd.time_limit = 0.001"
# The worker's wait for a job runs out at once. At the third time it leaves a mark in its folder.
SHORT_IDLE_TIME = """import os, queue, sys
get, waits, make_folder = queue.Queue.get, [], os.mkdir
def get_soon(self, block=True, timeout=None):
    waits.append(timeout)
    if len(waits) == 3:
        make_folder(os.path.join(sys.argv[1], 'idle'))
    return get(self, block, timeout and 0.05)
queue.Queue.get = get_soon"""


@pytest.fixture
def cards(client):
    cards = Cards(client)
    cards.run(LOAD, SETUP, GATE)
    return cards


def gated(name):
    return f"gate({name!r})\n{FAULT}"


def workers(client):
    return psutil.Process(client.parent.provisioner.pid).children()


def snapshots(tmp_path):
    return list(tmp_path.glob("temp/ipy_autograd-*/copies-*.tensors"))


def test_run_all_on_the_demo_verifies_every_card(client):
    cells = [cell for cell in nbformat.read(DEMO, 4).cells if cell.cell_type == "code"]
    tags = [cell.metadata.get("tags", ()) for cell in cells]
    faulty = sum("faulty" in found and "unverified" not in found for found in tags)
    cards = Cards(client)
    cards.run(*(cell.source for cell in cells))
    assert not any("was stopped" in cards[n] for n in range(len(cards)))
    cards.until(lambda: sum(VERIFIED in cards[n] for n in range(len(cards))) == faulty)


def test_each_error_waits_its_turn_with_its_own_snapshot(cards, client, tmp_path):
    cards.run(gated("first"), FAULT.replace("y", "z"), "del x")
    cards.until(lambda: WAITING in cards[1])
    assert len(snapshots(tmp_path)) == 2 and len(workers(client)) == 1
    assert "Cards still being checked: 2." in cards.run("%autograd status")
    (tmp_path / "first").touch()
    cards.until(lambda: VERIFIED in cards[1] and "testing" not in cards[1])
    assert VERIFIED in cards[0] and "z = z + 1" in cards[1]
    assert not snapshots(tmp_path)


def test_a_capturing_cell_swallows_no_update_of_an_earlier_card(cards):
    waits = f"%%capture held\nopen('first', 'w').close()\n{WAIT}"
    cards.run(gated("first"), waits)
    assert cards.run("print(len(held.outputs))") == "0\n" and VERIFIED in cards[0]


def test_a_waiting_job_survives_the_death_of_the_worker(cards, client):
    cards.run(gated("never"), FAULT)
    workers(client)[0].kill()
    cards.until(lambda: VERIFIED in cards[1])
    assert "The worker died" in cards[0]


def test_long_checks_go_on_and_hold_up_no_later_error(cards, client, tmp_path):
    cards.run(ALL_RUN_LONG, gated("first"))
    cards.until(lambda: LONG in cards[0])
    if sys.platform != "win32":
        assert workers(client)[0].nice() > psutil.Process().nice() or psutil.Process().nice() == 19
    assert "no fix to apply yet" in cards.run("%autograd apply")

    cards.run(gated("second"), FAULT)
    cards.until(lambda: VERIFIED in cards[2])
    assert LONG in cards[0] and WAITING in cards[1]
    assert len(workers(client)) == 2

    for name in ("first", "second"):
        (tmp_path / name).touch()
    cards.until(lambda: all(VERIFIED in cards[n] and LONG not in cards[n] for n in range(3)))
    assert len(workers(client)) == 1 and not snapshots(tmp_path)


def test_the_background_limit_names_itself(cards):
    cards.run(ALL_RUN_LONG, "%config Autograd.background_limit = 0.5", gated("never"))
    cards.until(lambda: "background limit of 0.5 s" in cards[0])
    assert "%config Autograd.background_limit = 60" in cards[0]


@pytest.mark.parametrize(
    "stop", ["%autograd off", "%unload_ext ipy_autograd", "raise KeyboardInterrupt"]
)
def test_stopping_ends_every_job(cards, client, tmp_path, stop):
    cards.run(gated("never"), FAULT, stop)
    assert "was stopped" in cards[0] and "was stopped" in cards[1]
    assert not workers(client) and not list(tmp_path.glob("temp/ipy_autograd-*"))


def test_no_snapshot_outlives_a_killed_kernel(cards, client, tmp_path):
    cards.run(gated("never"), FAULT, FAULT)
    started = workers(client)
    assert len(snapshots(tmp_path)) == 3
    psutil.Process(client.parent.provisioner.pid).kill()
    wait_until(lambda: all(is_gone(worker) for worker in started))
    assert not list(tmp_path.glob("temp/ipy_autograd-*"))


def test_where_the_user_waits_the_background_limit_does_not_apply(nb):
    nb.run(SETUP, GATE, "%config Autograd.time_limit = 1", gated("never"))
    assert "time limit of 1 s" in " ".join(nb.report.notes)
    Session.current.close()  # a worker that had not loaded yet is spared, and would hang next


@pytest.mark.parametrize("body", ["1 / 0", "x + 1", "x +", "raise KeyboardInterrupt", FAULT])
def test_a_snapshot_that_no_job_takes_is_removed(nb, body):
    nb.run(SETUP, f"%%gradcheck\n{body}")
    assert not list(folders.PREFIX.parent.glob(f"{folders.PREFIX.name}*"))


def test_a_cell_that_outlasts_the_idle_time_still_gets_its_check(nb, tmp_path, monkeypatch):
    Session.current.close()
    # The next worker reads this as it starts.
    (tmp_path / "sitecustomize.py").write_text(SHORT_IDLE_TIME)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    workers = []

    def outlast(info):
        workers.append(worker := Session.current.worker)
        wait_until(lambda: not worker.is_alive or (worker.scratch / "idle").exists())

    nb.run(SETUP)
    nb.shell.events.register("pre_run_cell", outlast)
    nb.run("%%gradcheck\nx.sin().sum().backward()")
    assert nb.report.summary.startswith("No fault found") and not nb.report.notes
    assert Session.current.worker is workers[0]
    wait_until(lambda: not workers[0].is_alive)
