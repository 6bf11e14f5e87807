"""demo.ipynb passes Run All, and its repaired cells are the ones that the cards propose."""

import json
import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

DEMO = Path(__file__).parents[2] / "demo.ipynb"
PATIENCE = 300
PRINT_REPORT = """import ipy_autograd, json
print(json.dumps(ipy_autograd.last_report().to_dict()))"""


def tagged(cell, tag):
    return tag in cell.metadata.get("tags", ())


def cards(cell):
    return [output.data for output in cell.outputs if output.output_type == "display_data"]


def losses(cell):
    return [float(word) for word in "".join(output.text for output in cell.outputs).split()]


def check_outputs(cells):
    """What holds for the saved notebook, and for any run of it."""
    shown = [card for cell in cells for card in cards(cell)]
    assert not any(">unfinished<" in card["text/html"] for card in shown)
    faulty = [cell for cell in cells if tagged(cell, "faulty")]
    assert len(faulty) >= 5
    for cell in faulty:
        (card,) = cards(cell)
        status = "unverified" if tagged(cell, "unverified") else "verified"
        assert f"Fix ({status})" in card["text/plain"], card["text/plain"]
    added = "\n".join(re.findall(r"(?m)^\s*\+ .*", "\n".join(c["text/plain"] for c in shown)))
    assert "scatter" in added and "torch.where" in added
    (at,) = (n for n, cell in enumerate(cells) if tagged(cell, "patch"))
    before = losses([cell for cell in cells[:at] if tagged(cell, "healthy")][-1])
    after = losses(cells[at + 1])
    assert after[-1] < before[-1] < before[0]
    for cell in cells:
        raised = any(output.output_type == "error" for output in cell.outputs)
        assert raised == tagged(cell, "raises-exception"), cell.source
        if cell.source.startswith("%%gradcheck") and not tagged(cell, "faulty"):
            assert cards(cell)[0]["text/plain"].startswith("No fault found")


def test_the_saved_outputs_are_complete_and_hold_no_local_path():
    cells = [cell for cell in nbformat.read(DEMO, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    check_outputs(cells)
    assert not re.search(r"site-packages|ipykernel_\d|/(home|tmp|Users)/", json.dumps(cells))


def test_run_all_proposes_the_repaired_cells(home, tmp_path):
    notebook = nbformat.read(DEMO, 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    notebook.cells = []
    for cell in cells:
        notebook.cells.append(cell)
        if tagged(cell, "faulty"):
            notebook.cells.append(nbformat.v4.new_code_cell(PRINT_REPORT))
    NotebookClient(notebook, timeout=PATIENCE, startup_timeout=PATIENCE).execute(cwd=str(tmp_path))
    check_outputs(notebook.cells)

    typed = {cell.execution_count: cell.source for cell in notebook.cells}
    proposed = []
    for cell in notebook.cells:
        if cell.source == PRINT_REPORT:
            report = json.loads("".join(output.text for output in cell.outputs))
            fix = report["findings"][0]["fixes"][0]
            edited = typed | {edit["cell"]: edit["source"] for edit in fix["edits"]}
            way = fix["patch"] if fix["resets"] and fix["patch"] else fix
            proposed += [edited[count].strip() for count in way["rerun"]]
    assert [cell.source for cell in notebook.cells if tagged(cell, "repaired")] == proposed
