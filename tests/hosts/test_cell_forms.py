"""Code under %%prun, %%timeit or %run, and pasted code, gets its line like any other."""

import IPython
import pytest
from stories import CARD, FAULT, FIXED, SETUP


def pasted(code):
    return "\n".join(f">>> {line}" for line in code.split("\n"))


def culprit(nb):
    return nb.finding.culprit.cell, nb.finding.culprit.line


@pytest.mark.parametrize(
    "header",
    ["%%prun\n", "%%prun -q -s cumulative -l 5\n\n", "%%timeit -n 3 -r 2\n", "%%timeit -n1 -r1\n"],
)
def test_a_profiled_or_timed_body(nb, capsys, header):
    nb.run(SETUP, header + FAULT)
    assert capsys.readouterr().out.count(CARD) == 1
    assert culprit(nb) == (2, 2 + header.count("\n"))
    assert nb.apply().edits[0].source == header + FIXED
    runs = 6 if "-n 3" in header else 1
    assert nb["x"].grad.allclose(runs * nb["x"].exp())


def test_a_function_from_a_profiled_cell(nb):
    define = "%%prun -q\ndef shifted(t):\n    t = t.exp()\n    t += 1\n    return t"
    nb.run(SETUP, define, "%prun shifted(x).sum().backward()")
    assert culprit(nb) == (2, 4) and "t = t + 1" in nb.fix.edits[0].source


def test_text_that_is_given_to_exec_is_not_taken_for_a_profiled_cell(nb):
    nb.run(SETUP, "%%prun -q\nz = x.clone()\nz.add_(1)", "a = 1\nexec('x.add_(1)')")
    assert culprit(nb) == (3, 2)


def test_timeit_runs_its_body_again(nb):
    nb.run(SETUP, "h = x.exp()", "%%timeit -n2 -r1\nloss = h.sum()\nloss.backward()")
    assert nb.finding.kind == "second-backward" and culprit(nb) == (3, 3)
    nb["x"].grad = None
    nb.apply()
    assert nb["x"].grad.allclose(2 * nb["x"].exp())


def test_the_names_of_a_timed_body_are_its_own(nb):
    nb.run(SETUP, "y = x.exp()\ny += 1", "%%timeit -n1 -r1\ny = x * 2", "y.sum().backward()")
    assert culprit(nb) == (2, 2) and 3 not in nb.apply().rerun


@pytest.mark.parametrize("header", ["%%timeit -n1 -r1 z = 1\n", "%%prun -q z = 1\n"])
def test_a_statement_in_the_header_gets_a_card_and_no_wrong_line(nb, header):
    nb.run(SETUP, header + FAULT)
    assert nb.finding.kind == "saved-modified" and nb.finding.culprit is None


@pytest.mark.parametrize("command", ["%run code/train.py 3", "import os\n%run code/train '3'"])
def test_a_script_under_run(nb, tmp_path, command):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "points.py").write_text(SETUP)
    script = tmp_path / "code" / "train.py"
    start = (
        "import sys\nfrom points import x\nassert (__name__, sys.argv[1]) == ('__main__', '3')\n"
    )
    script.write_text(start + FAULT)
    nb.run(command)
    assert (nb.finding.culprit.file, nb.finding.culprit.line) == (str(script), 5)
    assert [(edit.file, edit.source) for edit in nb.fix.edits] == [(str(script), start + FIXED)]
    assert script.read_text() == start + FAULT


def test_a_function_from_a_script(nb, tmp_path):
    script = tmp_path / "parts.py"
    script.write_text("def shifted(t):\n    t = t.exp()\n    t += 1\n    return t\n")
    nb.run(SETUP, "%run parts.py", "shifted(x).sum().backward()")
    assert (nb.finding.culprit.file, nb.finding.culprit.line) == (str(script), 3)
    assert not nb.finding.fixes  # no trial could run the edited function


@pytest.mark.parametrize("above", ["# from the docs\n", "\n# it's pasted\n", "a = 1\n", "#\n\n#\n"])
def test_lines_above_pasted_prompts(nb, above):
    if above.strip().count("\n") and IPython.version_info < (9,):
        pytest.skip("this IPython looks for a prompt in the first two lines only")
    nb.run(SETUP, above + pasted(FAULT))
    assert culprit(nb) == (2, 2 + above.count("\n"))
    assert nb.apply().edits[0].source == above + pasted(FIXED)


def test_a_prompt_in_a_docstring_stays(nb):
    above = 'def f():\n    """Use:\n\n    >>> f()\n    """\nassert ">>>" in f.__doc__\n'
    nb.run(SETUP, above + FAULT)
    assert nb.fix.edits[0].source == above + FIXED
