"""From Python 3.12, a comprehension's variables are gone by the time that its error is seen."""

import pytest

SETUP = """import torch
from torch import nn
model = nn.ModuleDict({"used": nn.Linear(2, 3), "spare": nn.Linear(4, 5)})
model.used(torch.ones(2)).sum().backward()
opt = torch.optim.SGD(model.parameters())
p = t = torch.ones(7, requires_grad=True)  # what earlier loops have left
def weights():
    return model.parameters()"""
NO_REPLAY = "%config Autograd.time_limit = 0"


@pytest.mark.parametrize(
    "cell",
    [
        "[p.grad.norm() for p in model.parameters()]",
        "{name: p.grad.norm() for name, p in model.named_parameters() if 'weight' in name}",
        "[0.1 * p.grad for group in opt.param_groups for p in group['params'] if p.requires_grad]",
        "[p.grad - old for p, old in zip(model.parameters(), torch.zeros(9))]",
        "sum(max([p.grad.norm() for p in m.parameters()]) for m in [model.used, model.spare])",
        "def norms(net):\n    return [w.grad.norm() for w in net.parameters()]\nnorms(model)",
        "torch.cat([p.grad for p in model.parameters()])",
    ],
)
def test_the_first_card_shows_the_weight_without_a_gradient(nb, cell):
    nb.run(NO_REPLAY, SETUP, cell)
    assert (nb.finding.kind, nb.finding.tensor.shape) == ("grad-none", (5, 4))


@pytest.mark.parametrize("element", ["p.grad.norm()", "2 * p.grad"])
def test_rounds_that_cannot_be_listed_leave_the_tensor_to_the_replay(nb, element):
    nb.run(SETUP, f"[{element} for p in weights()]")
    assert (nb.finding.kind, nb.finding.tensor.shape) == ("grad-none", (5, 4))
    assert nb.finding.title.endswith("the loss does not depend on it")
    assert nb.finding.fixes[0].edits[0].source.endswith("if p.grad is not None]")


def test_a_variable_is_not_taken_for_an_older_one_of_its_name(nb):
    nb.run(NO_REPLAY, SETUP, "[t.numpy() for t in (torch.ones(1), model.used.bias, p)]")
    assert (nb.finding.kind, nb.finding.tensor.shape) == ("numpy", (3,))
    assert nb["t"].shape == (7,)


def test_a_list_of_tracked_numbers_is_recognised(nb):
    nb.run(NO_REPLAY, SETUP, "rows = [p * 2, p * 3]", "[torch.tensor([row, row]) for row in rows]")
    assert nb.finding.kind == "tensor-conversion"


@pytest.mark.parametrize(
    "cell",
    [
        "rate = None\n[rate * p.grad for p in model.used.parameters()]",
        "rate = None\n[rate * p.grad for p in weights()]",
        "len(None, *[p.grad for p in model.parameters() if p.grad is not None][:0] or [])",
        "class Student:\n    grad = None\n[s.grad.upper() for s in iter([Student()])]",
        "class Student:\n    grad = None\npupils = [Student()]\n[p.grad + 1 for p in pupils]",
    ],
)
def test_another_none_gets_no_card(nb, cell):
    assert "NoneType" in str(nb.run(SETUP, cell).error_in_exec)
    assert nb.report is None
