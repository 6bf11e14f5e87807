"""A fault in the text that a cell once had is told, and mended, in the text that it has now."""

import pytest
from kernel_client import LOAD, WAIT, Cards
from test_patch import BUILD, IMPORTS, MENDED, NET, patch

PREDICT = "\n\n    def predict(self, x):\n        return self(x).round()"
USE = "model.shifts = True\nmodel(torch.ones(2, 3)).sum().backward()"
OLDER = "`model` was built from an older `Net`"


def with_the_class_run_again(nb, current):
    nb.run(IMPORTS, cell_id="imports")
    nb.run(NET, cell_id="class")
    nb.run(BUILD, cell_id="build")
    nb.run(current, cell_id="class")
    assert not nb.run(USE, cell_id="use").success


def test_the_fix_is_made_in_the_current_text(nb):
    with_the_class_run_again(nb, f"# The network\n{NET}{PREDICT}")
    (edit,) = nb.fix.edits
    assert (edit.cell, edit.source) == (4, f"# The network\n{MENDED}{PREDICT}")
    assert (nb.finding.culprit.cell, nb.finding.culprit.line) == (4, 11)
    assert any(OLDER in note for note in nb.report.notes)
    assert nb.apply().rerun == (4, 3, 5)
    assert hasattr(nb["model"], "predict")


def test_the_older_class_can_be_patched(nb):
    with_the_class_run_again(nb, NET + PREDICT)
    patch(nb)
    nb.run(USE).raise_error()


@pytest.mark.parametrize("line", ["h = h + 1", "h = torch.add(h, 1.0)"])
def test_a_fix_that_is_already_in_the_text_only_needs_a_new_object(nb, line):
    with_the_class_run_again(nb, NET.replace("h += 1", line))
    finding = nb.finding
    assert finding.title == OLDER
    assert (finding.culprit.cell, finding.culprit.text) == (3, BUILD)
    assert not any("h += 1" in place.text for place in finding.related)
    assert nb.fix.edits == () and nb.fix.patch.changes == ("`Net.forward`",)
    assert nb.apply().rerun == (4, 3, 5)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("h += 1", "h *= 2", "the cells raise RuntimeError"),
        ("self.outer(h)", "self.outer(h) * 3", "computes something else"),
    ],
)
def test_a_fix_is_not_verified_for_a_text_that_behaves_otherwise(nb, old, new, reason):
    with_the_class_run_again(nb, NET.replace(old, new))
    fix = nb.finding.fixes[0]
    assert fix.status == "unverified" and reason in fix.reason


def test_a_change_of_the_users_own_is_not_patched_over(nb):
    with_the_class_run_again(nb, NET.replace("h += 1", "h = h * 3"))
    assert "in a way of your own" in nb.finding.fixes[0].patch.refusal


def test_a_patch_without_a_diff_on_the_card_prints_its_lines(nb, capsys):
    with_the_class_run_again(nb, MENDED)
    patch(nb)
    said = " ".join(capsys.readouterr().out.split())
    assert "- h += 1 + h = h + 1" in said and "The patch is in the older `Net`" in said


@pytest.mark.parametrize("reload", ["", "import importlib; importlib.reload(nets)"])
def test_a_model_from_an_older_file_is_named_and_no_line_of_the_new_one(nb, tmp_path, reload):
    (file := tmp_path / "nets.py").write_text(f"{IMPORTS}\n{NET}\n")
    nb.run(IMPORTS, "import nets", "model = nets.Net()")
    file.write_text(f"{IMPORTS}\n{MENDED}\n")
    assert not nb.run(reload or "pass", USE).success
    assert nb.report.notes[0].startswith("`model` runs an older `Net` than `nets.py` now holds")
    assert not any(place.file for place in nb.finding.related)
    assert (nb.finding.title == OLDER) == bool(reload)


def test_a_class_cell_that_ran_twice_unchanged_is_run_before_the_model_is_built(nb):
    with_the_class_run_again(nb, NET)
    assert [edit.cell for edit in nb.fix.edits] == [4]
    assert nb.apply().rerun == (4, 3, 5)


def test_a_cell_that_was_used_for_something_else_is_no_newer_text(nb):
    with_the_class_run_again(nb, "size = 3")
    assert [(edit.cell, edit.source) for edit in nb.fix.edits] == [(2, MENDED)]


def test_the_cell_that_writes_an_edited_file_is_named(nb):
    nb.run(f"%%writefile nets.py\n{IMPORTS}\n{NET}", IMPORTS, "from nets import Net", BUILD, USE)
    assert nb.fix.edits[0].file and nb.report.notes[0].startswith("In[1] writes `nets.py`")


def test_without_ids_or_a_typist_both_definitions_are_cells_of_the_notebook(nb):
    nb.run(IMPORTS, NET, BUILD, NET + PREDICT, USE)
    assert [edit.cell for edit in nb.fix.edits] == [2]
    assert any(OLDER in note for note in nb.report.notes)


@pytest.mark.parametrize("current", [NET, NET + PREDICT])
def test_in_a_kernel_without_ids_the_latest_definition_is_the_current_one(client, current):
    cards = Cards(client)
    cards.run(LOAD, IMPORTS, NET, BUILD, current, USE, WAIT)
    said = cards.run("fix = report.findings[0].fixes[0]\nprint(fix.status, fix.rerun, fix.edits)")
    assert said.startswith("verified (5, 4, 6) (SourceEdit(cell=5,")
    assert said.count("SourceEdit") == 1 and ("predict" in said) == ("predict" in current)
    cards.run("%autograd patch")
    assert cards.run(f"{USE}\nprint('trained')") == "trained\n"
