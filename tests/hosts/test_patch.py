"""`%autograd patch` mends a trained model where it stands.

In each story the model trains well, and the last cell switches the faulty path on.
"""

import copy
import os
import sys
import traceback

import pytest
import torch
from IPython.core.error import UsageError
from kernel_client import LOAD, WAIT, Cards

IMPORTS = "import functools\nimport torch\nfrom torch import nn"
NET = """class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.outer = nn.Linear(3, 4), nn.Linear(4, 1)
        self.shifts = False

    def forward(self, x):
        h = self.inner(x).sigmoid()
        if self.shifts:
            h += 1
        return self.outer(h)"""
MENDED = NET.replace("h += 1", "h = h + 1")
TRAIN = """opt = torch.optim.Adam(model.parameters(), 0.01)
x, y = torch.randn(8, 3), torch.randn(8, 1)
def fit(steps):
    for _ in range(steps):
        opt.zero_grad()
        (model(x) - y).pow(2).mean().backward()
        opt.step()
fit(10)"""
LOGGED = "loss = (model(x) - y).pow(2).mean()\n        loss.backward()\n        losses.append(loss)"
SHIFT = "for layer in model.modules():\n    layer.shifts = True\nfit(3)"
UNFREEZE = "model.requires_grad_(True)\nfit(3)"
BUILD = "model = Net()"
FROZEN = "\nnext(model.children()).requires_grad_(False)"
SHIFTED = "def shifted(h, shifts):\n    if shifts:\n        h += 1\n    return h"


def calling(expression, attribute="None"):
    net = NET.replace(
        "        if self.shifts:\n            h += 1\n", f"        h = {expression}\n"
    )
    return net.replace("self.shifts = False", f"self.shifts, self.held = False, {attribute}")


def stack(dropout):
    return f"nn.Sequential(nn.Linear(3, 4), nn.Sigmoid(), {dropout}, nn.Linear(4, 1))"


IN_PLACE = "nn.Dropout(0.2, inplace=True)"
# Python 3.10 knows no columns.
BESIDE = " " if sys.version_info >= (3, 11) else "\n"
STORIES = {
    "a method": ([NET, BUILD], SHIFT, "`Net.forward`"),
    "built where it is defined": ([f"{NET}\n{BUILD}"], SHIFT, "`Net.forward`"),
    "under %%time": ([f"%%time\n{NET}", BUILD], SHIFT, "`Net.forward`"),
    "a base class, through super()": (
        [
            NET,
            "class Wide(Net):\n    def forward(self, x):\n        return 2 * super().forward(x)",
            "model = Wide()",
        ],
        SHIFT,
        "`Net.forward`",
    ),
    "a method that calls super()": (
        [
            "class Net(nn.Linear):\n    shifts = False\n    def forward(self, x):\n"
            "        h = super().forward(x).sigmoid()\n"
            "        if self.shifts:\n            h += 1\n        return h",
            "model = Net(3, 1)",
        ],
        SHIFT,
        "`Net.forward`",
    ),
    "a function held by a partial": (
        [SHIFTED, calling("self.held(h, self.shifts)", "functools.partial(shifted)"), BUILD],
        SHIFT,
        "`shifted`",
    ),
    "a lambda beside another": (
        [
            f"ways = {{False: lambda h: h.mul(2),{BESIDE}True: lambda h: h.add_(1)}}",
            calling("self.held[self.shifts](h)", "ways"),
            BUILD,
        ],
        SHIFT,
        "`<lambda>`",
    ),
    "a closure that is a hook": (
        [
            "def shifter(by):\n    def hook(layer, inputs, h):\n        if layer.shifts:\n"
            "            h += by\n        return h\n    return hook",
            f"model = {stack('nn.Identity()')}\nmodel[1].shifts = False\n"
            "model[1].register_forward_hook(shifter(1))",
        ],
        SHIFT,
        "`shifter`",
    ),
    "a flag set in __init__": (
        [calling("self.held(h)", IN_PLACE), BUILD + FROZEN],
        UNFREEZE,
        "`model.held.inplace = False`",
    ),
    "a flag set in a cell": (
        [f"model = {stack(IN_PLACE)}{FROZEN}"],
        UNFREEZE,
        "`model[2].inplace = False`",
    ),
    "a flag in a dict of options": (
        ["options = {'inplace': True}", f"model = {stack('nn.Dropout(**options)')}{FROZEN}"],
        UNFREEZE,
        "`model[2].inplace = False`",
    ),
    "a flag set by a function": (
        [f"def build():\n    return {stack(IN_PLACE)}", f"model = build(){FROZEN}"],
        UNFREEZE,
        "`model[2].inplace = False`",
    ),
}


def state_of(nb):
    """The identity and the numbers of every parameter, and all of the optimizer's state."""
    weights = [(id(p), p.tolist()) for p in nb["model"].parameters()]
    moments = [[v.tolist() for v in state.values()] for state in nb["opt"].state.values()]
    return weights, moments


def patch(nb, choice=""):
    nb.shell.run_line_magic("autograd", f"patch {choice}")


@pytest.mark.parametrize("story", STORIES)
def test_the_trained_model_is_mended_and_trains_on(nb, story, capsys):
    cells, last, change = STORIES[story]
    assert not nb.run(IMPORTS, *cells, TRAIN, last).success
    fix, before = nb.fix, state_of(nb)
    assert "model" in fix.resets
    assert change in fix.patch.changes and fix.patch.rerun == (max(nb.cells),)
    assert "passed the same comparison" in fix.patch.check
    capsys.readouterr()
    patch(nb)
    said = capsys.readouterr().out
    assert change in said and f"In[{fix.edits[0].cell}] has the old text" in said
    assert state_of(nb) == before
    nb.run(last).raise_error()
    assert [state["step"] for state in nb["opt"].state.values()][0] == 13


def test_the_patched_model_computes_what_the_mended_class_does(nb):
    nb.run(IMPORTS, NET, BUILD, TRAIN, SHIFT)
    patch(nb)
    scope = {"nn": torch.nn}
    exec(MENDED, scope)
    reference, model = scope["Net"](), nb["model"]
    reference.load_state_dict(copy.deepcopy(model.state_dict()))
    reference.shifts = True
    got, wanted = (
        torch.autograd.grad(net(nb["x"]).sum(), net.inner.weight)[0] for net in (model, reference)
    )
    assert got.equal(wanted) and got.any()


@pytest.mark.parametrize("is_saved_first", [False, True])
def test_an_imported_file_is_patched_and_not_written(nb, tmp_path, is_saved_first, capsys):
    (file := tmp_path / "nets.py").write_text(f"{IMPORTS}\n{NET}\n")
    nb.run(IMPORTS, "from nets import Net", BUILD, TRAIN, SHIFT)
    (edit,), before = nb.fix.edits, state_of(nb)
    if is_saved_first:
        file.write_text(edit.source)
    patch(nb)
    assert ("has the old text" in capsys.readouterr().out) != is_saved_first
    assert state_of(nb) == before
    assert file.read_text() == (edit.source if is_saved_first else edit.before)
    nb.run(SHIFT).raise_error()


@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_second_fault_is_found_in_the_patched_text_and_patched_too(nb, tmp_path, in_a_file):
    in_eval = "out = self.outer(h).tanh()\n        return out if self.training else out.mul_(2)"
    net = NET.replace("return self.outer(h)", in_eval)
    (tmp_path / "nets.py").write_text(f"{IMPORTS}\n{net}\n")
    nb.run(IMPORTS, "from nets import Net" if in_a_file else net, BUILD, TRAIN, SHIFT)
    patch(nb)
    nb.run(SHIFT).raise_error()
    assert not nb.run("model.eval()\nfit(1)").success
    assert "out.mul_(2)" in nb.finding.culprit.text
    assert "h += 1" not in nb.fix.edits[0].source
    patch(nb)
    nb.run("fit(1)").raise_error()


def test_a_traceback_shows_the_patched_line(nb):
    nb.run(IMPORTS, NET, BUILD, TRAIN, SHIFT)
    patch(nb)
    error = nb.run("model.outer = None\nmodel(x)").error_in_exec
    frame = traceback.extract_tb(error.__traceback__)[-1]
    assert frame.line == "return self.outer(h)" and frame.filename.startswith("<In[2], patch")


def test_a_cell_that_could_simply_run_again_is_patched_as_well(nb):
    score = "WEIGHT = 2\ndef score():\n    h = model(x).exp()\n    h *= WEIGHT\n    return h.sum()"
    nb.run(IMPORTS, NET, BUILD, TRAIN, score, last := "score().backward()")
    assert (nb.fix.rerun, nb.fix.resets, nb.fix.patch.rerun) == ((5, 6), (), (6,))
    patch(nb)
    nb.run(last).raise_error()


def test_a_decorator_is_taken_off(nb):
    score = "@torch.no_grad()\ndef score(x):\n    return model(x).sum()"
    nb.run(IMPORTS, f"{NET}\n{BUILD}\n{score}", TRAIN, last := "score(x).backward()")
    nb["opt"].zero_grad()
    before = state_of(nb)
    patch(nb)
    assert state_of(nb) == before
    nb.run(last).raise_error()
    assert nb["model"].outer.bias.grad.item() == 8


def test_a_state_that_the_fix_detaches_loses_its_old_graph(nb):
    net = NET.replace("h += 1", "h = h + self.last\n            self.last = h")
    net = net.replace("self.shifts = False", "self.shifts, self.last = False, torch.zeros(8, 4)")
    assert not nb.run(IMPORTS, net, BUILD, TRAIN, SHIFT).success
    before, last = state_of(nb), nb["model"].last.tolist()
    patch(nb)
    assert state_of(nb) == before and nb["model"].last.tolist() == last
    nb.run(SHIFT).raise_error()


def test_a_table_that_was_cached_in_inference_mode_becomes_an_ordinary_tensor(nb):
    cache = "self.held = self.held or (torch.ones(4), torch.arange(4.0))"
    net = NET.replace("h += 1", f"{cache}\n            h = h * self.held[0] * self.held[1]")
    net = net.replace("self.shifts = False", "self.shifts, self.held = False, None")
    score = "@torch.inference_mode()\ndef score():\n    return model(x).sum().item()"
    nb.run(IMPORTS, net, BUILD, TRAIN, score, "model.shifts = True\nbest = score()", "fit(3)")
    before = state_of(nb)
    patch(nb)
    assert state_of(nb) == before and nb["model"].held[1].tolist() == [0, 1, 2, 3]
    nb.run("fit(3)").raise_error()


def with_a_log(nb, last):
    train = TRAIN.replace("(model(x) - y).pow(2).mean().backward()", LOGGED)
    nb.run(IMPORTS, NET, BUILD, f"losses = []\n{train.replace('fit(10)', 'fit(300)')}")
    assert not nb.run(last).success


def test_a_fix_that_needs_no_old_graph_does_not_ask_for_the_training_again(nb):
    with_a_log(nb, "import numpy\ncurve = numpy.array(losses)")
    assert (nb.fix.rerun, nb.fix.resets, nb.fix.patch) == ((5,), (), None)
    nb.apply()
    assert len(nb["curve"]) == 300


def test_a_long_log_of_losses_loses_its_graphs(nb):
    plot = (
        "for curve in {'a': [1.0], 'b': losses}.values():\n    (line,) = Figure().gca().plot(curve)"
    )
    with_a_log(nb, last := f"from matplotlib.figure import Figure\n{plot}")
    assert nb.fix.patch.detached == ("losses",)
    patch(nb)
    nb.run(last).raise_error()
    assert len(nb["line"].get_ydata()) == 300


def test_a_generator_of_the_old_code_is_made_again(nb):
    steps = "def shifts():\n    h = model(x).exp()\n    h += 1\n    yield h"
    nb.run(IMPORTS, NET, BUILD, f"{TRAIN}\n{steps}", make := "stream = shifts()")
    nb.run(last := "next(stream).sum().backward()")
    assert nb.fix.patch.rerun == (5, 6)
    patch(nb)
    nb.run(make, last).raise_error()


def test_a_patch_is_tested_on_what_an_audited_cell_has_left_behind(nb):
    net = NET.replace("h = self.inner(x).sigmoid()", "self.h = h = nn.Parameter(self.inner(x))")
    nb.run(IMPORTS, net, f"{BUILD}\nx = torch.ones(2, 3)", "%%gradcheck\nmodel(x).sum().backward()")
    assert "cannot assign" in nb.finding.fixes[0].patch.refusal


def test_a_silent_fault_is_patched(nb):
    net = NET.replace("h += 1", "h = torch.tensor(h.tolist())")
    nb.run(IMPORTS, net, BUILD, TRAIN, f"%%gradcheck\n{SHIFT}")
    assert nb.fix.patch.check.startswith("Tested") and nb["model"].inner.bias.grad is None
    patch(nb)
    nb.run(SHIFT).raise_error()
    assert nb["model"].inner.bias.grad.any()


def test_a_buffer_gets_the_strides_that_the_fix_gives_it(nb):
    table = 'self.register_buffer("table", torch.randn(1, 5, 4).transpose(0, 1))'
    net = NET.replace("self.shifts = False", f"self.shifts = False\n        {table}")
    sync = "model.table.copy_(model.table.contiguous().view(-1).view_as(model.table))"
    assert not nb.run(IMPORTS, net, BUILD, TRAIN, sync).success
    before, numbers = state_of(nb), nb["model"].table.tolist()
    patch(nb)
    assert state_of(nb) == before and nb["model"].state_dict()["table"].tolist() == numbers
    nb.run(sync).raise_error()


def test_a_graph_that_only_the_training_cell_makes_anew_is_named(nb):
    train = f"{TRAIN}\nmodel.shifts = True\nloss = model(x).sum()"
    nb.run(IMPORTS, NET, BUILD, train, "loss.backward()")
    assert nb.fix.patch.refusal.startswith("`loss` holds a graph that the old code made")
    assert nb["loss"].grad_fn is not None


def test_a_graph_from_an_earlier_cell_is_made_again_without_the_training(nb):
    forward = "model.shifts = True\nloss = model(x).sum()"
    nb.run(IMPORTS, NET, BUILD, TRAIN, forward, "loss.backward()")
    assert nb.fix.rerun == (2, 3, 4, 5, 6) and nb.fix.patch.rerun == (5, 6)
    patch(nb)
    nb.run(forward).raise_error()
    nb.run("loss.backward()").raise_error()


def test_a_fix_that_builds_other_parts_is_refused_with_the_reason(nb):
    plain = "class Two(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
    plain += "        self.layers = [nn.Linear(3, 1)]"
    nb.run(IMPORTS, plain, "two = Two()", "torch.optim.SGD(two.parameters(), 0.1)")
    assert "builds `two.layers` otherwise" in nb.finding.fixes[0].patch.refusal
    with pytest.raises(UsageError, match="Nothing was patched. The fix builds `two.layers`"):
        patch(nb)
    assert type(nb["two"].layers) is list


def test_nothing_changes_if_one_part_cannot_be_done(nb):
    net = NET.replace("self.shifts = False", f"self.shifts, self.drop = False, {IN_PLACE}")
    net = net.replace("self.outer(h)", "self.outer(self.drop(h.tanh()))")
    nb.run(IMPORTS, net, BUILD + FROZEN, TRAIN, f"model.shifts = True\n{UNFREEZE}")
    assert nb.fix.patch.settings and "`Net.forward`" in nb.fix.patch.changes
    code = nb["Net"].forward.__code__
    nb.run("model.drop = nn.Identity()")
    with pytest.raises(UsageError, match="`model.drop.inplace` is no longer `True`"):
        patch(nb)
    assert nb["Net"].forward.__code__ is code


def test_a_second_patch_changes_nothing_and_says_so(nb, capsys):
    nb.run(IMPORTS, NET, BUILD, TRAIN, SHIFT)
    patch(nb)
    code = nb["Net"].forward.__code__
    capsys.readouterr()
    patch(nb)
    assert "Nothing was left to patch" in capsys.readouterr().out
    assert nb["Net"].forward.__code__ is code


def test_a_patch_for_a_model_that_has_been_built_anew_is_refused(nb):
    nb.run(IMPORTS, NET, BUILD, TRAIN, SHIFT)
    nb.run(NET.replace("self.outer(h)", "self.outer(h) * 2"), BUILD, TRAIN)
    with pytest.raises(UsageError, match=r"In\[6\] has defined `Net` again, and no variable"):
        patch(nb)


def test_the_other_fix_is_refused_once_one_is_in(nb):
    net = NET.replace("h += 1", "g = h\n            h += 1\n            h = h * g")
    nb.run(IMPORTS, net, BUILD, TRAIN, SHIFT)
    assert len(nb.finding.fixes) == 2
    patch(nb, 2)
    code = nb["Net"].forward.__code__
    with pytest.raises(UsageError, match="it has been patched or defined again since"):
        patch(nb, 1)
    assert nb["Net"].forward.__code__ is code


def test_the_card_itself_refuses_a_function_with_a_magic(nb):
    net = NET.replace("        return", "        if False:\n            %time 1\n        return")
    nb.run(IMPORTS, net, BUILD, TRAIN, SHIFT)
    assert "`Net.forward` holds a magic" in nb.fix.patch.refusal


def test_a_method_that_autoreload_has_renewed_is_patched(client, tmp_path):
    pytest.importorskip("IPython.extensions.autoreload")  # IPython 7's needs Python below 3.12
    (file := tmp_path / "nets.py").write_text(f"{IMPORTS}\n{MENDED}\n")
    cards = Cards(client)
    cards.run(LOAD, "%load_ext autoreload\n%autoreload 2", IMPORTS, "from nets import Net")
    cards.run(BUILD, TRAIN)
    file.write_text(f"{IMPORTS}\n{NET}\n")
    os.utime(file, (later := file.stat().st_mtime + 2, later))
    assert "Patched `Net.forward`" in cards.run(SHIFT, WAIT, "%autograd patch")
    assert cards.run(f"{SHIFT}\nprint('trained')") == "trained\n"


def test_an_earlier_card_is_named_by_its_cell(nb):
    nb.run(IMPORTS, NET, BUILD, TRAIN, SHIFT, "model.inner.bias.add_(1)")
    patch(nb, "In[5] 1")
    nb.run(SHIFT).raise_error()
    with pytest.raises(UsageError, match=r"no card of In\[4\]"):
        patch(nb, "In[4]")


def test_a_fix_in_the_failing_cell_needs_no_patch(nb, capsys):
    nb.run(IMPORTS, NET, BUILD, TRAIN, "h = model(x).exp()\nh += 1\nh.sum().backward()")
    assert nb.fix.patch is None and nb.fix.resets == ()
    patch(nb)
    assert "Nothing to patch" in capsys.readouterr().out
    assert nb.shell.rl_next_input == nb.fix.edits[0].source


def test_one_cell_that_builds_trains_and_fails_can_be_patched(nb):
    nb.run(IMPORTS, "\n".join([NET, BUILD, TRAIN, SHIFT]))
    assert nb.fix.resets == ("model", "opt") and "has not been tested" in nb.fix.patch.check
    before = state_of(nb)
    patch(nb)
    assert state_of(nb) == before
    nb.run("fit(3)").raise_error()


def test_a_fix_from_a_traced_run_is_patched_untested(nb, capsys):
    nb.run("%config Autograd.time_limit = 0", IMPORTS, NET, BUILD, TRAIN, "%autograd trace", SHIFT)
    patch(nb)
    assert "The patch has not been tested." in capsys.readouterr().out
    nb.run(SHIFT).raise_error()


def test_a_patch_that_copies_cannot_run_is_offered_and_says_so(nb):
    gain = "@functools.lru_cache\ndef gain():\n    return 2"
    score = "def score():\n    h = model(x).exp()\n    h *= gain()\n    return h.sum()"
    nb.run(IMPORTS, NET, BUILD, TRAIN, f"{gain}\n{score}", last := "score().backward()")
    assert nb.fix.patch.check.startswith("The patch could not be tested to the end.")
    patch(nb)
    nb.run(last).raise_error()


def test_a_compiled_model_follows_the_patch(nb):
    nb.run(IMPORTS, NET, "net = Net()\nmodel = torch.compile(net, backend='eager')", TRAIN)
    nb.run(last := "net.shifts = True\nfit(3)")
    patch(nb)
    nb.run(last).raise_error()


@pytest.mark.parametrize(
    ("earlier", "resets"),
    [
        ("pass", ()),
        ("model(x).sum().backward()", ()),
        (
            "opt = torch.optim.SGD(model.parameters(), 0.1)\nmodel(nothing).backward()\nopt.step()",
            (),
        ),
        (
            "model(x).sum().backward()\nfor p in model.parameters():\n    p.data -= p.grad",
            ("model",),
        ),
        ("from loops import train\ntrain(model, x)", ("model",)),
    ],
)
def test_lost_training_is_named_only_where_there_was_some(nb, tmp_path, earlier, resets):
    make = "opt = torch.optim.SGD(net.parameters(), 0.01)"
    loop = "for _ in range(9):\n        net(x).sum().backward()\n        opt.step()"
    (tmp_path / "loops.py").write_text(f"import torch\ndef train(net, x):\n    {make}\n    {loop}")
    nb.run(IMPORTS, NET, f"{BUILD}\nx = torch.randn(8, 3)", earlier)
    nb.run("model.shifts = True\nmodel(x).sum().backward()")
    assert nb.finding.fixes[0].resets == resets
