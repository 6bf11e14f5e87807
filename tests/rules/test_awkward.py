"""Notebooks as people really have them. Each has one fault, on the line that says `h *= 2`."""

import sys
import textwrap
from pathlib import Path

import pytest
import torch

IMPORTS = "import torch\nfrom torch import nn"
SETUP = "w = torch.ones(3, requires_grad=True)\nx = torch.arange(3.0)"
FAULT = "h = (w * x).sigmoid()\nh *= 2\nh.sum().backward()"
NET = """class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 1)
    def forward(self, x):
        h = self.layer(x).sigmoid()
        h *= 2
        return h"""
MODEL = "net = Net()\nopt = torch.optim.SGD(net.parameters(), 0.1)"
STEP = "opt.zero_grad()\nnet(x).sum().backward()\nopt.step()"
USE = "net(torch.ones(3)).sum().backward()"


def under(header, body):
    return f"{header}\n{textwrap.indent(body, '    ')}"


def assert_mended(nb):
    """The card points at the write, and its fix works in the kernel as it stands."""
    culprit = nb.finding.culprit
    assert culprit, nb.report.notes
    source = nb.cells[culprit.cell] if culprit.cell else Path(culprit.file).read_text()
    assert "*= 2" in source.splitlines()[culprit.line - 1]
    return nb.apply() if culprit.cell else nb.fix


NOTEBOOKS = {
    "generator": [
        SETUP,
        "def batches():\n    while True:\n        yield torch.rand(3)",
        "stream = batches()",
        f"x = next(stream)\n{FAULT}",
    ],
    "spent iterator": [SETUP, "rows = iter([x])", under("for x in rows:", FAULT)],
    "loader with workers": [
        SETUP,
        "loader = torch.utils.data.DataLoader(torch.rand(4, 3), 2, num_workers=1)",
        under("for x in loader:", FAULT),
    ],
    "iterator of a loader": [
        SETUP,
        "batches = iter(torch.utils.data.DataLoader(torch.rand(8, 3), 2))",
        f"x = next(batches)\n{FAULT}",
    ],
    "locks and pools": [
        f"{SETUP}\nimport queue, threading\nfrom concurrent.futures import ThreadPoolExecutor",
        "lock, ready, pool = threading.Lock(), queue.Queue(), ThreadPoolExecutor(1)",
        under("with lock, pool:", "ready.put(pool.submit(abs, x).result())").replace(", pool:", ":")
        + f"\npool.submit(int).result()\nx = ready.get()\n{FAULT}\npool.shutdown()",
    ],
    "class redefined after its use": [NET, "net = Net()", NET.replace("h *= 2", "pass"), USE],
    "class defined twice": [NET.replace("h *= 2", "pass"), "net = Net()", NET, "net = Net()", USE],
    "class attribute set later": [
        NET.replace("sigmoid()", "sigmoid() if self.squash else x"),
        "Net.squash = True",
        "net = Net()",
        USE,
    ],
    "rebound name": [
        SETUP,
        "h = (w * x).sigmoid()\nh *= 2",
        "x = 'no longer a tensor'",
        "h.sum().backward()",
    ],
    "deleted name": [SETUP, "h = (w * x).sigmoid()\nh *= 2\ndel x", "h.sum().backward()"],
    "name deleted by the failing cell": [SETUP, FAULT.replace("h *= 2", "del x\nh *= 2")],
    "cells run several times": [NET, MODEL, NET, MODEL, MODEL, USE],
    "failing cell run twice": [SETUP, "state = x * w", *[f"state = state * x\n{FAULT}"] * 2],
    "typo before": [SETUP, "h = (w * y).sigmoid()", "w = torch.oens(3)", "def (", FAULT],
    "dataclass": [
        "from dataclasses import dataclass, field\nfrom enum import Enum\nfrom typing import *",
        "class Mode(Enum):\n    FAST = 1\nclass Pair(NamedTuple):\n    a: int",
        "@dataclass(frozen=True)\nclass Config:\n    mode: Mode\n    pair: Pair\n"
        "    sizes: List[int] = field(default_factory=lambda: [3])",
        f"config = Config(Mode.FAST, Pair(1))\n{SETUP}",
        f"assert config.mode is Mode.FAST and Config(1, 2).sizes == [3]\n{FAULT}",
    ],
    "unseeded generators": [
        f"import numpy as np, random\n{SETUP}",
        "noise = np.random.default_rng().normal(size=3) + np.random.rand(3) + random.random()\n"
        f"x = torch.tensor(noise) + torch.rand(3)\n{FAULT}",
    ],
    "changed folder and environment": [
        f"import os\nos.mkdir('data')\n{SETUP}\ntorch.save(x, 'data/x.pt')",
        "%cd -q data",
        "os.environ['ROWS_FILE'] = 'x.pt'",
        f"x = torch.load(os.environ['ROWS_FILE'])\n{FAULT}",
    ],
    "default dtype": [
        "torch.set_default_dtype(torch.float64)",
        f"{NET}\nx = torch.ones(3)",
        "net = Net()",
        "net(x).sum().backward()",
    ],
    "value that does not load": [
        "class Fussy:\n    def __init__(self): self.scale = 2\n"
        "    def __setstate__(self, state): raise OSError",
        f"fussy = Fussy()\n{SETUP}",
        FAULT.replace("w * x", "w * x * fussy.scale"),
    ],
    "hooks": [
        f"{SETUP}\nlayer = nn.Linear(3, 3)",
        "layer.register_forward_hook(lambda m, i, out: out.sigmoid())",
        "with layer.register_forward_hook(lambda m, i, out: None):\n    h = layer(x)\n"
        "h *= 2\nh.sum().backward()",
    ],
    "late fault": [
        SETUP,
        under("for step in range(400):", FAULT.replace("h *= 2", "if step == 300:\n    h *= 2")),
    ],
    "progress bar": [
        f"from tqdm import tqdm\n{SETUP}",
        "bar = tqdm(range(2), leave=False)",
        f"bar.update()\n{FAULT}\nbar.close()",
    ],
    "magic written as a call": [SETUP, f"get_ipython().run_line_magic('pwd', '')\n{FAULT}"],
    "await": [f"import asyncio\n{SETUP}", f"await asyncio.sleep(0)\n{FAULT}"],
}


@pytest.fixture(autouse=True)
def settings_restored(monkeypatch):
    monkeypatch.setenv("ROWS_FILE", "")
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_the_fault_is_found_and_fixed(nb, name):
    nb.run(IMPORTS, *NOTEBOOKS[name])
    assert_mended(nb)


TYPED = {
    "crlf": FAULT.replace("\n", "\r\n") + "\r\n",
    "tabs": "if True:\n" + textwrap.indent(FAULT, "\t"),
    "chinese": "# 前向\n隐藏 = (w * x).sigmoid()\n名 = 1; 隐藏 *= 2 # 倍\n隐藏.sum().backward()",
    "blank lines": f"\n\n  \n{FAULT}\n\n",
    "indented": textwrap.indent(FAULT, "    "),
    "semicolons": FAULT.replace("\n", "; ") + ";",
    "continuations": "h = (w *\n x) \\\n .sigmoid()\nh *= 2 \\\n  * 1\n(h.sum()\n .backward())",
    "python prompts": textwrap.indent(FAULT, ">>> "),
    "ipython prompts": "In [7]: " + FAULT.replace("\n", "\n   ...: "),
    "magics between": f"%precision 3\n{FAULT}\n%precision",
    "%%time": f"%%time\n{FAULT}",
    "%%capture": f"%%capture\n{FAULT}",
    "%time": FAULT.replace("h.sum", "%time h.sum"),
}


@pytest.mark.parametrize("name", TYPED)
def test_cells_as_typed_get_the_same_fix_and_keep_their_form(nb, name):
    if name == "semicolons" and sys.version_info < (3, 11):
        pytest.skip("Python 3.10 does not say which statement of a line is running")
    nb.run(IMPORTS, SETUP, TYPED[name])
    (edit,) = assert_mended(nb).edits
    before, after = TYPED[name].split("*= 2")
    assert edit.source.startswith(before) and edit.source.endswith(after.split("* 1")[-1])
    h = torch.arange(3.0).sigmoid()
    assert torch.allclose(nb["w"].grad, 2 * h * (1 - h) * torch.arange(3.0))


@pytest.mark.parametrize(
    "imports", ["import torch as T\nfrom torch import nn", "from torch import nn"]
)
def test_an_edit_uses_the_names_that_the_notebook_has(nb, imports):
    nb.run(imports, "layer = nn.Linear(3, 3)\nlayer.weight[0] = 1")
    (edit,) = nb.apply().edits
    assert ("T.no_grad" if " T" in imports else "import torch") in edit.source
    assert nb["layer"].weight[0].tolist() == [1, 1, 1]


def test_unrelated_cells_are_not_replayed(nb):
    endless = "import os\nwhile os.getpid() != kernel: pass\ntable = [1]"
    nb.run(IMPORTS, "import os\nkernel = os.getpid()", NET, endless, "net = Net()", USE)
    assert assert_mended(nb).rerun == (3, 5, 6)


def test_a_cell_that_scales_its_own_input_is_not_run_twice_on_it(nb):
    nb.run(IMPORTS, SETUP, "x = x / 2\nh = (w * x).sigmoid()\nh *= 2", "h.sum().backward()")
    assert_mended(nb)
    assert nb["x"].tolist() == [0, 0.5, 1]


def test_a_needed_cell_that_fails_for_its_own_reasons_is_named(nb):
    nb.run(IMPORTS, NET, "net = Net()\nprint(nte)", USE)
    assert nb.fix.rerun == (2, 3, 4)
    assert "In[3] fails as it did before" in nb.fix.caveat


def test_trained_weights_are_kept_when_the_edit_allows(nb):
    healthy = NET.replace("h *= 2", "pass")
    nb.run(IMPORTS, SETUP, healthy, MODEL, under("for _ in range(5):", STEP))
    trained = nb["net"].layer.weight.clone()
    nb.run("h = net(x)\nh *= 2\nh.sum().backward()")
    assert assert_mended(nb).resets == ()
    assert nb["net"].layer.weight.equal(trained)


def test_a_fix_that_discards_trained_weights_says_so(nb):
    net = NET.replace("h *= 2", "if not self.training:\n            h *= 2")
    nb.run(IMPORTS, SETUP, net, MODEL, under("for _ in range(5):", STEP), f"net.eval()\n{USE}")
    assert "net" in assert_mended(nb).resets


@pytest.mark.parametrize("header", ["for _ in range(10**9):", "while True:"])
def test_an_endless_loop_is_cut_short(nb, header):
    nb.run(IMPORTS, SETUP, NET, MODEL, under(header, STEP))
    assert any("loops were ended" in check for check in nb.fix.checks)


def test_a_loop_inside_a_library_is_cut_short(nb):
    step = under("def step(_):", STEP)
    loop = "from collections import deque\ndeque(map(step, range(10**9)), 0)"
    nb.run(IMPORTS, SETUP, NET, MODEL, step, loop)
    assert any("loops were ended" in check for check in nb.fix.checks)


def test_a_fault_in_an_imported_module_is_fixed_in_its_file(nb, tmp_path):
    (tmp_path / "nets").mkdir()
    (tmp_path / "nets" / "__init__.py").write_text("from .small import Net\n")
    file = tmp_path / "nets" / "small.py"
    file.write_text(source := f"{IMPORTS}\n{NET}\n")
    nb.run(IMPORTS, "from nets import Net", "net = Net()", USE)
    (edit,) = assert_mended(nb).edits
    assert Path(edit.file).samefile(file) and "*= 2" not in edit.source
    assert file.read_text() == source


def test_what_one_replay_leaves_in_torch_does_not_reach_the_next(nb):
    hook = "handle = nn.modules.module.register_module_forward_hook(lambda m, i, out: 1 / 0)"
    nb.run(IMPORTS, SETUP, f"{hook}\n{FAULT}")
    nb["handle"].remove()
    assert nb.fix
    nb.run(NET, "net = Net()", USE)
    assert_mended(nb)


def test_an_optimizer_with_private_state_is_copied_whole(nb):
    fit = "w = torch.ones(2, requires_grad=True)\nlbfgs = torch.optim.LBFGS([w], max_iter=2)"
    closure = "def closure():\n    lbfgs.zero_grad()\n    h = w.exp()\n    h += 1\n"
    nb.run(
        IMPORTS, fit, closure + "    h.sum().backward()\n    return h.sum()\nlbfgs.step(closure)"
    )
    assert nb.fix.rerun == (3,)
