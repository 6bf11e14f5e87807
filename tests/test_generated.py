"""Generated programs of views and writes, against a reference that needs no autograd."""

import random

import pytest
import torch

START = torch.linspace(0.2, 1.3, 6, dtype=torch.float64)
VIEWS = ("{}[1:]", "{}[:-1]", "{}.view(-1)", "{}[:]")
USES = ("{}.sin().sum()", "({} ** 2).sum()", "{}.sum()", "({0} * {0}[0]).sum()")
WRITES = (
    *("{} *= 1.5", "{} += w[0]", "{}.mul_(w[1])", "{}.tanh_()"),
    *("{}[0] = w[2] * 3", "{}[-1] = 0.25", "{0}[{0} > 1.05] = 0.5", "{}[:1] -= w[3]"),
)


def generate(seed):
    """The lines of a program that makes `loss` from `w`, and that autograd refuses."""
    choose = random.Random(seed).choice
    while True:
        names, lines = ["a"], [f"a = {choose(('w * 1', 'w.exp()', 'w.sigmoid()'))}", "loss = 0"]
        for _ in range(choose((3, 4, 5))):
            kind, name = choose(("view", "use", "write")), choose(names)
            if kind == "view":
                names.append(f"v{len(names)}")
                lines.append(f"{names[-1]} = {choose(VIEWS).format(name)}")
            elif kind == "use":
                lines.append(f"loss = loss + {choose(USES).format(name)}")
            else:
                lines.append(choose(WRITES).format(name))
        lines.append(f"loss = loss + ({choose(names)} ** 3).sum()")
        try:
            loss_of(lines, START.clone().requires_grad_()).backward()
        except RuntimeError:
            return lines


def loss_of(lines, w):
    names = {"w": w}
    exec("\n".join(lines), names)
    return names["loss"]


def test_no_verified_fix_differs_from_finite_differences(nb):
    nb.run("import torch")
    compared = 0
    for seed in range(16):
        lines = generate(seed)
        nb.run(f"w = torch.tensor({START.tolist()}, dtype=torch.float64, requires_grad=True)")
        nb.run("\n".join([*lines, "loss.backward()"]))
        if not any(fix.status == "verified" for fix in nb.finding.fixes[:1]):
            continue
        nb["w"].grad = None
        (edit,) = nb.apply().edits
        steps = 1e-6 * torch.eye(6, dtype=torch.float64)
        slopes = [(loss_of(lines, START + h) - loss_of(lines, START - h)) / 2e-6 for h in steps]
        shown = f"seed {seed}:\n{edit.before}\nbecame\n{edit.source}"
        assert nb["loss"].item() == pytest.approx(loss_of(lines, START).item()), shown
        assert torch.allclose(nb["w"].grad, torch.stack(slopes), 1e-4, 1e-5), shown
        compared += 1
    assert compared >= 8
