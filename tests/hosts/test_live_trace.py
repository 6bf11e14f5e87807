"""A cell that cannot be replayed is traced on its next run. `# <-` marks the line at fault."""

import gc
import os
import weakref
from dataclasses import replace

import pytest
from kernel_client import LOAD, Cards
from stories import FAULT
from stories import SETUP as SMALL_SETUP
from test_limits import ODD_VALUES
from test_queue import ALL_RUN_LONG, GATE

from ipy_autograd.session.live import finding
from ipy_autograd.trace.events import Operation, Value

SETUP = f"""import os, torch
import torch.nn.functional as F
from torch import nn
x, y = torch.randn(8, 3), torch.randn(8, 1)
net = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
opt = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9)
w = torch.tensor([0.5, -1.0, 2.0], requires_grad=True)
def in_kernel():
    return os.getpid() == {os.getpid()}"""
NO_REPLAY = "%config Autograd.time_limit = 0"
TRACE = "%autograd trace"
RUN_AGAIN, TRACED = "Run the cell again to find the line", "from a trace of your own run"

# The kind, the cell, and what the fix puts in.
FAULTS = {
    "a write in a function": (
        "saved-modified",
        "def shifted(t):\n    h = t.exp()\n    g = h + 1\n    h += 1  # <-\n    return h * g\n"
        "shifted(w).sum().backward()",
        "h = h + 1",
    ),
    "a masked write": (
        "saved-modified",
        "h = net(x).sigmoid()\nh[y > 0] = 0  # <-\nh.sum().backward()",
        "torch.where",
    ),
    "an index that is reused": (
        "saved-modified",
        "at = torch.tensor([0, 1])\nh = w[at]\nat += 1  # <-\nh.sum().backward()",
        "at",
    ),
    "a save in a custom Function": (
        "saved-modified",
        "class Square(torch.autograd.Function):\n"
        "    forward = staticmethod(lambda ctx, t: ctx.save_for_backward(t) or t * t)\n"
        "    backward = staticmethod(lambda ctx, g: 2 * g * ctx.saved_tensors[0])\n"
        "h = w + 1\nz = Square.apply(h)\nh += 1  # <-\n(z + h).sum().backward()",
        "h = h + 1",
    ),
    "a step before backward": (
        "saved-modified",
        "for _ in range(3):\n    loss = F.mse_loss(net(x), y)\n    opt.step()  # <-\n"
        "    loss.backward()",
        "loss.backward()\n    opt.step()",
    ),
    "a carried state": (
        "second-backward",
        "h = torch.zeros(3)\nfor _ in range(3):\n    h = torch.tanh(h * w + 1)  # <-\n"
        "    h.sum().backward()",
        "h = h.detach()",
    ),
    "a detached loss": (
        "no-grad-path",
        "out = net(x).detach()  # <-\nloss = F.mse_loss(out, y)\nloss.backward()",
        "out = net(x) ",
    ),
}
WRITES = {
    "leaf-inplace": "net(x).sum().backward()\nnet[0].weight -= 0.1 * net[0].weight.grad  # <-",
    "view-inplace": "a, b = net[0](x).chunk(2, 1)\na *= 2  # <-\n(a + b).sum().backward()",
}
TRAIN = """{before}
for step in range({steps}):
    opt.zero_grad()
    out = net(x).sigmoid()
    {inside}
    loss = F.mse_loss(out, y)
    loss.backward()
    opt.step()"""


def marked(cell):
    return next(n for n, line in enumerate(cell.split("\n"), 1) if line.endswith("# <-"))


def notes(nb):
    return " ".join(nb.report.notes)


def is_traced(nb, cell):
    nb.run(f"seen = torch._C._len_torch_function_stack()\n{cell}")
    return bool(nb["seen"])


@pytest.mark.parametrize("by_number", [True, False], ids=["by node", "by message"])
@pytest.mark.parametrize("name", FAULTS)
def test_the_second_run_gives_the_line_and_a_fix(nb, name, by_number, monkeypatch):
    if not by_number:
        monkeypatch.setattr(finding, "stale_save", without_node(finding.stale_save))
    kind, cell, cure = FAULTS[name]
    cell = f"assert in_kernel()\n{cell}"
    first = nb.run(SETUP, cell)
    assert nb.finding.culprit is None and RUN_AGAIN in notes(nb)
    second = nb.run(cell)
    assert type(second.error_in_exec) is type(first.error_in_exec)
    culprit, (fix,) = nb.finding.culprit, nb.finding.fixes
    assert (nb.finding.kind, culprit.cell, culprit.line) == (kind, 3, marked(cell))
    assert TRACED in notes(nb) and RUN_AGAIN not in notes(nb)
    assert fix.status == "unverified" and "no replay has tested it" in fix.reason
    assert fix.rerun == (3,) and cure in fix.edits[0].source
    nb.run(fix.edits[0].source).raise_error()


def without_node(stale_save):
    return lambda error: (found := stale_save(error)) and replace(found, sequence=None)


@pytest.mark.parametrize("kind", WRITES)
def test_a_traced_write_gets_a_fix(nb, kind):
    nb.run(SETUP, NO_REPLAY, TRACE, WRITES[kind])
    assert (nb.finding.kind, nb.finding.culprit.line) == (kind, 2)
    nb.run(nb.finding.fixes[0].edits[0].source).raise_error()


def test_the_replay_still_verifies(nb):
    nb.run(SMALL_SETUP, TRACE, FAULT)
    assert nb.fix and TRACED in notes(nb)


def test_a_replay_without_the_line_leaves_the_traced_one(nb):
    # On copies the same error comes from a write that no mode can see.
    cell = (
        "h = w.exp()\nif in_kernel():\n    h += 1  # <-\n"
        "else:\n    torch.autograd.graph.increment_version(h)\nh.sum().backward()"
    )
    nb.run(SETUP, TRACE, cell)
    assert nb.finding.culprit.line == 3


@pytest.mark.parametrize(
    ("before", "inside", "kind"),
    [
        ("", "if step == 3000: out *= 2  # <-", "saved-modified"),
        ("", "if step == 3000: out = out.detach()  # <-", "no-grad-path"),
        ("extra = w.exp()  # <-", "if step in (70, 3000): out = out + extra.sum()", None),
    ],
)
def test_a_fault_at_step_3000(nb, before, inside, kind):
    cell = TRAIN.format(before=before, inside=inside, steps=4000)
    nb.run(SETUP, NO_REPLAY, TRACE, cell)
    assert nb["step"] == 3000 and nb.finding.kind == (kind or "second-backward")
    assert nb.finding.culprit.line == marked(cell)


def test_a_graph_from_the_middle_of_a_long_loop_is_remembered(nb):
    inside = (
        "if step == 100: extra = w.exp()\n    if step == 101: extra += 1  # <-\n"
        "    if step == 300: out = out + extra.sum()"
    )
    cell = TRAIN.format(before="", inside=inside, steps=400)
    nb.run(SETUP, NO_REPLAY, TRACE, cell)
    assert nb.finding.culprit.line == marked(cell)


@pytest.mark.parametrize(
    "inside",
    ["pass", "kept.append(out.mean())", "total = total + out.mean()", "state.lerp_(out.data, 0.1)"],
)
def test_the_trace_stays_flat(nb, inside):
    def size():
        gc.collect()
        return sum(type(thing) in (Operation, Value) for thing in gc.get_objects())

    nb.shell.user_ns["size"] = size
    before = "kept, total, state, sizes = [], 0, torch.zeros(8, 1), []"
    inside += "\n    if step in (240, 1200): sizes.append(size())"
    nb.run(SETUP, TRACE, TRAIN.format(before=before, inside=inside, steps=1201)).raise_error()
    early, late = nb["sizes"]
    assert 0 < late <= 1.05 * early


def test_the_trace_holds_no_tensor(nb):
    nb.shell.user_ns["weakref"] = weakref
    cell = """layer = nn.Linear(3, 1)
steps, out = torch.optim.SGD(layer.parameters(), 0.1), layer(x)
out.sum().backward()
steps.step()
refs = [weakref.ref(t) for t in (out, layer.weight, layer.weight.grad, steps)]
del layer, steps, out
__import__('gc').collect()
alive = [ref() is not None for ref in refs]"""
    nb.run(SETUP, TRACE, cell).raise_error()
    assert not any(nb["alive"]) and not weakref.getweakrefs(nb["x"])


def test_the_trace_reads_no_numbers(nb):
    watch = """from torch.utils._python_dispatch import TorchDispatchMode
class Calls(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        calls.append(op)
        return op(*args, **(kwargs or {}))"""
    cell = """calls = []
with Calls():
    opt.zero_grad()
    net(x).sum().backward()
    opt.step()"""
    nb.run(SETUP, watch, cell, cell)
    plain = nb["calls"]
    nb.run(TRACE, cell)
    assert nb["calls"] == plain


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ODD_VALUES)
def test_odd_tensors_can_be_traced(nb, name):
    cell = f"odd = {ODD_VALUES[name]}\nisinstance(odd, torch.Tensor) and odd.clone()\n{FAULT}"
    nb.run("import torch\nfrom torch import nn\nx = torch.arange(3.0)", NO_REPLAY, TRACE)
    nb.run(cell.replace("x.exp()", "torch.ones(3, requires_grad=True).exp()"))
    assert nb.finding.culprit.line == 4


def test_only_the_next_run_of_that_cell_is_traced(nb, capsys):
    cell = "h = w.exp()\nif faulty: h += 1\nh.sum().backward()"
    nb.run(SETUP, NO_REPLAY, "faulty = True")
    assert not is_traced(nb, cell) and not is_traced(nb, "faulty = False")
    capsys.readouterr()
    assert is_traced(nb, cell) and not is_traced(nb, cell)
    assert capsys.readouterr().out == ""


def test_a_cell_whose_card_has_the_line_is_not_traced(nb):
    nb.run(SMALL_SETUP)
    assert not is_traced(nb, FAULT) and RUN_AGAIN not in notes(nb)
    assert not is_traced(nb, FAULT)


def test_an_edited_cell_is_known_by_its_id(nb):
    nb.run(SMALL_SETUP, NO_REPLAY)
    if "cell_id" not in nb.shell.run_cell.__code__.co_varnames:
        pytest.skip("this IPython has no cell ids")
    nb.shell.run_cell(FAULT, store_history=True, cell_id="a")
    nb.shell.run_cell(f"# again\n{FAULT}", store_history=True, cell_id="a")
    assert nb.finding.culprit.line == 3


def test_a_trace_that_misses_the_forward_pass_says_so(nb):
    nb.run(SETUP, NO_REPLAY, "h = w.exp()\nh += 1", TRACE, "h.sum().backward()")
    assert nb.finding.culprit is None and RUN_AGAIN not in notes(nb)
    assert "If an earlier cell made the tensors" in notes(nb)


def test_a_healthy_cell_gets_one_line(nb, capsys):
    nb.run(SETUP, TRACE)
    capsys.readouterr()
    assert is_traced(nb, "net(x).sum().backward()") and not is_traced(nb, "")
    assert capsys.readouterr().out.count("\n") == 1 and nb.report is None


@pytest.mark.parametrize(
    "cell", ["1 / 0", "raise KeyboardInterrupt", "%autograd off", "%unload_ext ipy_autograd"]
)
def test_the_tracer_leaves_however_the_cell_ends(nb, cell):
    nb.run(SETUP, TRACE, cell)
    assert not is_traced(nb, "")


def test_the_traceback_shows_no_frame_of_ours(nb, capsys):
    nb.run(SETUP, NO_REPLAY, TRACE, "w += 1")
    assert "tracer.py" not in capsys.readouterr().out


def test_a_cell_is_traced_while_its_replay_runs_long(client):
    cards, cell = Cards(client), f"gate('never')\n{FAULT}"
    cards.run(LOAD, SMALL_SETUP, GATE, ALL_RUN_LONG, cell)
    cards.until(lambda: RUN_AGAIN in cards[0])
    cards.run(cell)
    first = cards.states(1)[0]
    assert "> In[6] line 3" in first and "Fix (unverified)" in first
