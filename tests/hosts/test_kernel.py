"""In ipykernel: a card that fills in for someone who watches, and a whole one under nbclient."""

import nbformat
import pytest
from kernel_client import LOAD, PATIENCE, WAIT, printed, run_all, run_as, text
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from stories import CARD, FAULT, FIXED, MESSAGE, SETUP

CHECK = "%%gradcheck\nx.sin().sum().backward()"


def test_the_card_comes_at_once_and_fills_in_while_another_cell_runs(client):
    # The worker's trials wait for a file that only the next cell makes.
    gate = """import os, time
def gate(kernel=os.getpid(), path=os.path.abspath('open')):
    while os.getpid() != kernel and not os.path.exists(path):
        time.sleep(0.05)"""
    run_all(client, LOAD, SETUP, gate)
    outputs, reply = run_all(client, f"gate()\n{FAULT}")
    assert reply["status"] == "error" and MESSAGE in reply["evalue"]
    assert [kind for kind, _ in outputs[:2]] == ["error", "display_data"]
    first = outputs[1][1]
    assert text(first).startswith(CARD) and "replaying on copies" in text(first)

    outputs, reply = run_all(client, f"open('open', 'w').close()\n{WAIT}")
    assert reply["status"] == "ok"
    assert {kind for kind, _ in outputs} == {"update_display_data"}
    last = outputs[-1][1]
    assert last["transient"] == first["transient"]
    assert "Fix (verified)" in text(last) and ">unfinished<" not in last["data"]["text/html"]

    _, reply = run_all(client, "%autograd apply")
    (payload,) = reply["payload"]
    assert (payload["text"], payload["replace"]) == (f"gate()\n{FIXED}", False)


def test_under_run_all_each_audit_ends(client):
    outputs, _ = run_all(client, LOAD, SETUP, CHECK, CHECK, FAULT, WAIT)
    cards = {o["transient"]["display_id"]: text(o) for kind, o in outputs if "display" in kind}
    first, second, third = cards.values()
    assert first.startswith("No fault found") and second.startswith("No fault found")
    assert "Fix (verified)" in third


def with_ids(client, metadata_of, *cells):
    """Run each cell with the metadata for its number; return the outputs of each."""
    return [run_as(client, cell, metadata_of(number)) for number, cell in enumerate(cells)]


IDS = "from ipy_autograd.session import Session\nprint(Session.current.record.cell_ids()[:3])"


def test_vs_code_gets_no_apply_no_link_and_no_path(client):
    uri = "vscode-notebook-cell:/home/someone/private.ipynb#W{}sZmlsZQ%3D%3D".format
    outputs = with_ids(client, lambda n: {"cellId": uri(n)}, LOAD, SETUP, FAULT, WAIT, IDS)
    cards = [output for cell in outputs for kind, output in cell if "display" in kind]
    assert "private" not in str(cards)
    html = cards[-1]["data"]["text/html"]
    assert ">verified<" in html and ">unfinished<" not in html
    assert ">Copy<" in html and ">Apply<" not in html and "href" not in html
    assert "Apply works only on cells that are run in JupyterLab" in html
    assert all(f"({n + 1}, '{uri(n)}')" in printed(outputs[-1]) for n in range(3))


def test_colab_waits_and_gets_one_finished_card(client):
    *_, outputs, ids = with_ids(
        client, lambda n: {"colab": {"cell_id": f"Xy_{n}"}}, LOAD, SETUP, FAULT, IDS
    )
    assert [kind for kind, _ in outputs] == ["error", "display_data"]
    html = outputs[1][1]["data"]["text/html"]
    assert ">verified<" in html and ">unfinished<" not in html
    assert ">Copy<" in html and ">Apply<" not in html and "Xy_" not in html
    assert printed(ids) == "((1, 'Xy_0'), (2, 'Xy_1'), (3, 'Xy_2'))\n"


def executed(folder, *cells, **options):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    runner = NotebookClient(notebook, timeout=PATIENCE, startup_timeout=PATIENCE, **options)
    return runner.execute(cwd=str(folder)).cells


def test_nbclient_saves_each_card_once_and_complete(home, tmp_path):
    before = "y = x.exp()\ny += 1\n"  # the history drops this newline, and the cell's name has it
    awaits = "import asyncio\nawait asyncio.sleep(0)\n"
    cells = executed(
        tmp_path,
        SETUP,
        "def shifted():\n    return x.add_(1)\n",
        LOAD,
        f"{CHECK}\n{awaits}6 * 7",
        "shifted()",
        f"%%time\n{FAULT}",
        f"{awaits}{before}y.sum().backward()",
        allow_errors=True,
    )
    value, audit = cells[3].outputs
    assert text(value) == "42" and text(audit).startswith("No fault found")
    assert "> In[2] line 2" in text(cells[4].outputs[-1])
    assert "> In[6] line 3" in text([o for o in cells[5].outputs if "data" in o][0])
    error, card = cells[6].outputs
    assert error.ename == "RuntimeError" and "> In[7] line 4" in text(card)
    assert "Fix (verified)" in text(card) and "\x1b" not in text(card)
    assert ">verified<" in card.data["text/html"] and ">unfinished<" not in card.data["text/html"]


def test_strict_stops_a_notebook_run_in_ci(home, tmp_path):
    wrong = "%%gradcheck --strict\n(x - x.detach()).sqrt().sum().backward()"
    with pytest.raises(CellExecutionError) as raised:
        executed(tmp_path, LOAD, SETUP, wrong, "open('reached', 'w').close()")
    assert raised.value.ename == "GradientFault"
    assert not (tmp_path / "reached").exists()
