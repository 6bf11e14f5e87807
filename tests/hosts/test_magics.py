"""Every %autograd command, its completion, and the hints under torch's warnings."""

import warnings
from dataclasses import replace

import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.error import UsageError
from stories import CARD, FAULT, FIXED, MESSAGE, SETUP

from ipy_autograd.hosts.ipython.magics import COMMANDS
from ipy_autograd.session import Session


@pytest.fixture
def says(nb, capsys):
    def run(*cells):
        for cell in cells[:-1]:
            nb.run(cell)
        capsys.readouterr()
        nb.run(cells[-1]).raise_error()
        return " ".join(capsys.readouterr().out.split())

    return run


def test_apply_offers_the_rewritten_cell_and_runs_nothing(nb, says):
    assert "with the verified fix" in says(SETUP, FAULT, "%autograd apply")
    assert nb.shell.rl_next_input == FIXED
    assert nb["x"].grad is None


def test_apply_takes_either_of_two_fixes(nb, says):
    nb.run(SETUP, FAULT)
    cloned = FAULT.replace("x.exp()", "x.exp().clone()")
    first = replace(nb.fix, status="unverified")
    second = replace(first, edits=(replace(first.edits[0], source=cloned),))
    finding = replace(nb.finding, fixes=(first, second))
    Session.current.diagnosis.report = replace(nb.report, findings=(finding,))
    for choice, source in (("2", cloned), ("1", FIXED), ("2", cloned), ("", FIXED)):
        out = says(f"%autograd apply {choice}")
        assert nb.shell.rl_next_input == source
        assert ("fix 1 of 2" in out) == (not choice)
    for choice in ("0", "3", "both"):
        with pytest.raises(UsageError, match="no fix|number of a fix"):
            nb.shell.run_line_magic("autograd", f"apply {choice}")


def test_apply_joins_the_cells_to_run_again(nb):
    nb.run(SETUP, "%%time\ny = x.exp()\ny += 1", "y.sum().backward()", "%autograd apply")
    assert nb.shell.rl_next_input.startswith("# In[2]")
    nb.run(nb.shell.rl_next_input).raise_error()
    assert nb["x"].grad.allclose(nb["x"].exp())


def test_apply_leaves_a_file_to_the_user(nb, says, tmp_path):
    source = "def shifted(x):\n    y = x.exp()\n    y += 1\n    return y\n"
    (tmp_path / "layers.py").write_text(source)
    call = "shifted(x).sum().backward()"
    out = says(f"{SETUP}\nfrom layers import shifted", call, "%autograd apply")
    assert "layers.py is yours to edit" in out and "y = y + 1" in out
    assert (tmp_path / "layers.py").read_text() == source


def test_last_shows_the_card_again(says):
    out = says(SETUP, FAULT, "a = 1", "%autograd last")
    assert out.startswith(CARD) and "Fix (verified)" in out


def test_verify_uses_todays_limits(nb, says):
    nb.run("%config Autograd.time_limit = 0", SETUP, FAULT)
    assert not nb.finding.fixes and "time_limit" in " ".join(nb.report.notes)
    assert "Fix (verified)" in says("%config Autograd.time_limit = 120", "%autograd verify")
    assert nb.fix.edits[0].source == FIXED


def test_off_and_on(nb, says, capsys):
    assert "is off. Worker: not running" in says(SETUP, "%autograd off", "%autograd status")
    nb.run(FAULT)
    out = capsys.readouterr().out
    assert MESSAGE in out and CARD not in out
    assert "is on. Worker: running" in says("%autograd on", FAULT, "%autograd")
    assert nb.fix


def test_status_shows_the_limits(says):
    assert "copy_limit_mb = 7" in says("%config Autograd.copy_limit_mb = 7", "%autograd status")


def test_explain_gives_cause_and_cures(says):
    out = says("%autograd explain saved-modified")
    assert out.startswith(CARD) and "Cure:" in out and "Not a cure:" in out


@pytest.mark.parametrize(
    ("cell", "name", "phrases"),
    [
        ("n = (x * 9).long()\nz = n.float() + 1", "z", ["> In[2] line 1", "an integer dtype"]),
        ("a = x * 2\nz = a.detach()", "z", ["> In[2] line 2", "stops gradients"]),
        ("with torch.no_grad():\n    z = x * 2", "z", ["> In[2] line 1", "switches grad mode off"]),
        ("z = x * 2", "z", ["has a grad_fn, and so no .grad", "goes on to `x`"]),
        ("z = x.view(2, 2).t()", "z", ["[x: the base] ->", "[z: view]"]),
        ("net = torch.nn.Linear(2, 2)", "net.weight", ["is a leaf whose .grad is None"]),
        ("x.sum().backward()", "x", ["is a leaf and has a .grad"]),
        ("z = [torch.arange(3)]", "z[0]", ["int64 tensor cannot carry gradients"]),
    ],
)
def test_why(says, cell, name, phrases):
    out = says(SETUP, cell, f"%autograd why {name}")
    assert [phrase for phrase in phrases if phrase not in out] == []


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("aply", "has no `aply`"),
        ("apply", "No cell has had a card"),
        ("last", "No cell has had a card"),
        ("verify", "nothing to verify"),
        ("off now", "takes no argument"),
        ("explain saved-modifed", "Did you mean `saved-modified`"),
        ("explain", "needs a kind"),
        ("why", "needs a name"),
        ("why nothing", "is not a variable"),
        ("why x.add_(1)", "is not a variable"),
        ("why torch", "not a tensor"),
    ],
)
def test_a_bad_command_gets_a_usage_message(nb, line, complaint):
    error = nb.run(SETUP, f"%autograd {line}").error_in_exec
    assert isinstance(error, UsageError) and complaint in str(error)


def test_help_names_every_command_and_option(says):
    out = says("%autograd?")
    assert all(command in out for command in COMMANDS)
    assert "--strict" in says("%%gradcheck?")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("%autograd ", "status"),
        ("%autograd ve", "verify"),
        ("%autograd tr", "trace"),
        ("%autograd explain sav", "saved-modified"),
        ("%autograd explain saved-m", "saved-modified"),
        ("%autograd why wei", "weights"),
    ],
)
def test_completion(nb, typed, expected):
    nb.run("weights = 1")
    nb.shell.Completer.use_jedi = False
    with provisionalcompleter():
        offers = list(nb.shell.Completer.completions(typed, len(typed)))
    assert expected in [(typed[: offer.start] + offer.text).split()[-1] for offer in offers]


@pytest.fixture
def warned(capsys):
    """What some cells print, with warnings shown as in a notebook and not gathered by pytest."""

    def run(shell, *cells):
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            warnings.showwarning = lambda message, *place: print("warning:", place[1:3], message)
            for cell in ("%load_ext ipy_autograd", SETUP, *cells, "%unload_ext ipy_autograd"):
                shell.run_cell(cell, store_history=True).raise_error()
        return capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("g = (x * 2).grad", "retain_grad()"),
        ("torch.utils.checkpoint.checkpoint(abs, x.detach(), use_reentrant=True)", "use_reentrant"),
    ],
)
def test_a_warning_gets_one_hint_for_each_place(shell, warned, line, hint):
    loop = f"import torch.utils.checkpoint\nfor _ in range(3):\n    {line}"
    out, err = warned(shell, loop)
    assert out.count("warning:") == 3
    assert err.count("autograd hint:") == 1 and hint in err


def test_no_hint_for_other_warnings_or_when_off(shell, warned):
    cells = "import warnings\nwarnings.warn('slow')", "%autograd off", "g = (x * 2).grad"
    out, err = warned(shell, *cells)
    assert (out.count("warning:"), err) == (2, "")


def test_a_warning_under_gradcheck_names_the_users_line(shell, warned):
    shell.config.Autograd.time_limit = 0
    out, err = warned(shell, "%%gradcheck\ng = (x * 2).grad")
    (place,) = [line for line in out.splitlines() if line.startswith("warning:")]
    assert place.startswith("warning: ('<ipython-input-3-") and "', 2)" in place
    assert err.count("autograd hint:") == 1


@pytest.mark.parametrize("line", ["", "help", "--help", "-h", "patch --help"])
def test_help_lists_every_command(says, line):
    out = says(f"%autograd {line}")
    assert all(f"%autograd {name}" in out or f"| {name}" in out for name in COMMANDS)


def test_on_and_off_answer(says):
    assert "ipy_autograd is off" in says("%autograd off")
    assert "ipy_autograd is on" in says("%autograd on")


@pytest.mark.parametrize(
    ("line", "meant"),
    [("pacth", "patch"), ("explain Saved_Modified", "saved-modified"), ("explain nan", "nan-grad")],
)
def test_a_mistyped_word_gets_a_suggestion(nb, line, meant):
    assert f"Did you mean `{meant}`" in str(nb.run(f"%autograd {line}").error_in_exec)
