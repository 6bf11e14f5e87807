"""Each sentence of a card holds for the fault at hand, and none contradicts a fix."""

from textwrap import dedent

import pytest

from ipy_autograd.render.text import as_text
from ipy_autograd.rules.catalogue import kinds
from ipy_autograd.rules.rule import EXAMPLE_SETUP


def run(nb, cell):
    """Returns the finding's title, explanation, options and false cure as one text."""
    nb.run(EXAMPLE_SETUP, dedent(cell).strip())
    found = nb.report.findings[0]
    return " ".join([found.title, found.explanation, *found.options, found.false_cure or ""])


# A cell, what its card must say, and what it must not.
CAUSES = {
    "a cut under a backward that ran": (
        """
        %%gradcheck
        loss = (x @ w).long().float().sum() + net(x).sum()
        loss.backward()
        """,
        ["Integers cannot carry gradients"],
        ["grad_fn", "requires_grad_()", "frozen", "no_grad"],
    ),
    "a detach": (
        "net(x).detach().sum().backward()",
        ["detached value as a constant", "loss.requires_grad_()"],
        ["argmax", "frozen", "straight-through", "no_grad"],
    ),
    "frozen weights": (
        """
        net.requires_grad_(False)
        net(x).sum().backward()
        """,
        ["frozen", ".requires_grad_(True)"],
        ["straight-through", "argmax", "no_grad"],
    ),
    "gradients off for every layer": (
        """
        with torch.no_grad():
            loss = net(x).sum()
        loss.backward()
        """,
        ["`torch.no_grad()` turns gradients off"],
        ["net[0].weight"],
    ),
    "a Parameter that shares its numbers": (
        """
        %%gradcheck
        (x @ nn.Parameter(w * 2)).sum().backward()
        """,
        ["no history"],
        ["copies"],
    ),
    "an old graph that was retained": (
        """
        penalty = net[0].weight.pow(2).sum()
        for _ in range(3):
            opt.zero_grad()
            (net(x).sum() + penalty).backward(retain_graph=True)
            opt.step()
        """,
        ["computed once", "updated since", "anew in each round"],
        ["+=", "inplace", "out of place", "frees"],
    ),
    "a carried state": (
        """
        h = torch.zeros(3)
        for _ in range(3):
            h = (h + w).tanh()
            h.sum().backward()
        """,
        ["carries the last round's graph"],
        ["running total", "computed once", "two losses"],
    ),
    "a saved result": (
        """
        h = (x @ w).tanh()
        h += 1
        h.sum().backward()
        """,
        ["`tanh` saved its result"],
        ["may be", "optimizer", "inplace=True"],
    ),
    "a layer that writes into a tensor with no name": (
        """
        model = nn.Sequential(net, nn.Sigmoid(), nn.Dropout(0.5, inplace=True), nn.Linear(1, 1))
        loss = model(x).sum()
        loss.backward()
        """,
        ["changed `sigmoid(…)`", "With `inplace=True`"],
        ["unnamed"],
    ),
    "two layers that work in place": (
        """
        layers = nn.ReLU(inplace=True), nn.Dropout(0.5, inplace=True)
        loss = nn.Sequential(net, *layers, nn.Linear(1, 1))(x).sum()
        loss.backward()
        """,
        ["changed `relu(…)`", "`relu` saved this tensor"],
        ["this input"],
    ),
    "a derivative that is no loss": (
        "torch.autograd.grad((w.detach() * net[0].weight).sum(), w)",
        ["from what is differentiated"],
        ["from the loss", "loss.requires_grad_()"],
    ),
    "a wrong derivative by a single number": (
        """
        %%gradcheck
        class Triple(torch.autograd.Function):
            forward = staticmethod(lambda ctx, h: h * 3)
            backward = staticmethod(lambda ctx, grad: grad)
        Triple.apply(w.sum()).backward()
        """,
        ["multiplied by 3", "For a trial incoming gradient"],
        ["element", "tolerance"],
    ),
    "pieces of a tensor that needs no gradient": (
        """
        first, second = torch.zeros(2, 1)
        for row in x:
            first += row @ w
        (first + second).backward()
        """,
        ["`unbind`", "unpacking"],
        ["no_grad", "gradients off", "inference"],
    ),
    "a view taken under no_grad": (
        """
        sheet = torch.zeros(4, 3)
        with torch.no_grad():
            row = sheet[0]
        row += w
        sheet.sum().backward()
        """,
        ["taken with gradients off"],
        ["unbind", "may have"],
    ),
    "pieces from chunk": (
        """
        q, k = (x * w).chunk(2)
        q *= 2
        (q * k).sum().backward()
        """,
        ["`chunk`"],
        ["for row", "unbind", "Cloning"],
    ),
    "a backward hook": (
        """
        net[0].register_full_backward_hook(lambda *_: None)
        h = net[0](x)
        h += 1
        h.sum().backward()
        """,
        ["full backward hook"],
        ["Function"],
    ),
    "a shift within one tensor": (
        """
        h = w * 2
        h[1:] = h[:-1]
        h.sum().backward()
        """,
        ["views of the same memory"],
        ["expand", "transposed", "error stays"],
    ),
    "an integer mask": (
        "mask = nn.Parameter(x > 0)",
        ["`bool`"],
        ["literals", ".long()", "tokens"],
    ),
    "a list of tensors": (
        "torch.tensor([w * 2, w * 3])",
        ["torch.stack"],
        ["DataFrame", "strings"],
    ),
    "a gradient that was cleared": (
        """
        net(x).sum().backward()
        opt.zero_grad()
        net[0].weight.grad.norm()
        """,
        ["cleared it"],
        [".double()", "retain_grad"],
    ),
    "a softmax of one score": (
        """
        %%gradcheck
        F.mse_loss(net(x).softmax(1), y).backward()
        """,
        ["size one"],
        ["round", "straight-through"],
    ),
    "two factors of zeros": (
        """
        %%gradcheck
        a = torch.zeros(3, 2, requires_grad=True)
        b = torch.zeros(2, 1, requires_grad=True)
        F.mse_loss(x @ a @ b, y).backward()
        """,
        ["both zero", "random values"],
        ["flat", "straight-through"],
    ),
    "the root of zero": (
        """
        %%gradcheck
        (w - w.detach()).pow(2).sum().sqrt().backward()
        """,
        ["`sqrt` has a finite derivative only above 0"],
        ["usual causes", "overflow"],
    ),
    "a surrogate gradient": (
        """
        %%gradcheck
        class Reverse(torch.autograd.Function):
            forward = staticmethod(lambda ctx, h: h.clone())
            backward = staticmethod(lambda ctx, grad: -grad)
        Reverse.apply(w).sum().backward()
        """,
        ["deliberate"],
        ["finite differences", "Training follows"],
    ),
    "accumulated gradients that are cleared too soon": (
        """
        %%gradcheck
        for i in range(8):
            opt.zero_grad()
            F.mse_loss(net(x), y).backward()
            if i % 2 == 1:
                opt.step()
        """,
        ["cleared before"],
        ["nothing to apply"],
    ),
    "a long call": (
        """
        h = net(x)
        loss = (torch.clamp(h * 10 + 0.5, min=-1000.0, max=1000.0) * 3).long().float().sum()
        loss.backward()
        """,
        ["`….long()` cuts"],
        [],
    ),
}


@pytest.mark.parametrize(("cell", "said", "unsaid"), CAUSES.values(), ids=CAUSES)
def test_a_known_cause_gets_its_own_words_and_no_other_causes(nb, cell, said, unsaid):
    text = run(nb, cell)
    assert [words for words in said if words not in text] == [], text
    assert [words for words in unsaid if words in text] == [], text


# A cell, and what its fix brings in.
CURES = {
    "retain_graph": "h = net(x)\nh.sum().backward()\nh.pow(2).sum().backward()",
    "no_grad": "w.sum().backward()\nw -= 0.1 * w.grad",
    "clone": "h = w * 2\nh[1:] = h[:-1]\nh.sum().backward()",
    "real": "z = torch.complex(w, w)\n(z * z.conj()).sum().backward()",
    "sum": "(w * w).backward()",
    "None": """
        net.spare = nn.Parameter(torch.ones(1))
        net(x).sum().backward()
        norms = [p.grad.norm() for p in net.parameters()]
        """,
}


@pytest.mark.parametrize(("word", "cell"), CURES.items(), ids=CURES)
def test_what_a_fix_does_is_not_called_a_false_cure(nb, word, cell):
    run(nb, cell)
    (edit,) = nb.finding.fixes[0].edits
    assert edit.source.count(word) > edit.before.count(word)
    assert word in (kinds()[nb.finding.kind].false_cure or "") or word == "clone"
    assert word not in (nb.finding.false_cure or "")


def test_the_first_card_of_a_frozen_model_lists_no_other_cause(nb):
    nb.run("%config Autograd.time_limit = 0")
    text = run(nb, "net.requires_grad_(False)\nnet(x).sum().backward()")
    assert not nb.finding.fixes and "every parameter of `net` is frozen" in text
    assert "straight-through" not in text and "argmax" not in text


def test_the_first_card_does_not_blame_a_no_grad_that_it_has_not_seen(nb):
    nb.run("%config Autograd.time_limit = 0")
    text = run(nb, "first, second = torch.zeros(2, 1)\nfor row in x:\n    first += row @ w")
    assert nb.finding.kind == "no-grad-view" and not nb.finding.fixes
    assert "gradients off" not in nb.finding.title and "may have been" in text


def test_a_step_that_raised_is_not_counted_as_taken(nb):
    cell = """
        p = nn.Parameter(torch.ones(1, 3).expand(2, 3))
        sgd = torch.optim.SGD([p], lr=0.1)
        p.sum().backward()
        sgd.step()
        """
    run(nb, cell)
    assert nb.fix and not [note for note in nb.report.notes if "stepped" in note]


def test_a_tensor_inside_a_library_is_not_named_after_the_result_of_the_call(nb):
    cell = """
        model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(inplace=True), nn.Linear(4, 1))
        model[0].register_full_backward_hook(lambda *_: None)
        scores = model(x)
        """
    run(nb, cell)
    assert nb.finding.tensor.shape == (8, 4) and nb.finding.tensor.name != "scores"


def test_a_draw_is_shown_with_its_own_facts(nb):
    cell = """
        %%gradcheck
        z = torch.distributions.Normal(w, 1.0).sample()
        ((z * net[0].weight).sum() + w.pow(2).sum()).backward()
        """
    run(nb, cell)
    facts = nb.finding.tensor
    assert (facts.name, facts.requires_grad, facts.base) == ("z", False, None)
    assert [step.name for step in nb.finding.graph if step.role == "fault"] == ["sample"]


def test_the_loss_is_not_shown_as_the_tensor_of_a_fault_inside_the_graph(nb):
    cell = """
        class Scale(torch.autograd.Function):
            @staticmethod
            def forward(ctx, h, factor):
                return h * factor
            @staticmethod
            def backward(ctx, grad):
                return grad * 2
        loss = Scale.apply(w, 2).sum()
        loss.backward()
        """
    run(nb, cell)
    assert (nb.finding.kind, nb.finding.tensor) == ("function-gradient-count", None)


def test_a_fix_is_not_named_after_an_edit_that_was_left_out(nb):
    cell = """
        h = x * w
        h[x > 1] = 0
        square = h * h
        h += square
        h.sum().backward()
        """
    run(nb, cell)
    assert "where" not in nb.fix.edits[0].source
    assert nb.fix.title == "Build `h` out of place"


def test_a_fix_to_a_chain_of_calls_is_named_after_the_call_at_fault(nb):
    run(nb, "z = (w * 2).exp().mul_(x[0]).add_(1)\nz.sum().backward()")
    assert nb.fix.title == "Call `mul` out of place"


def test_the_positions_are_shown_and_not_the_values_beside_them(nb):
    run(nb, "values, positions = (x * w).max(1)\npositions.float().sum().backward()")
    assert (nb.finding.tensor.name, nb.finding.tensor.dtype) == ("positions", "int64")


def test_a_fault_is_not_followed_by_a_count_of_good_gradients(nb):
    run(nb, "%%gradcheck\nfor _ in range(3):\n    net(x).sum().backward()\n    opt.step()")
    assert {row.status for row in nb.report.gradients} == {"ok"}
    assert nb.report.summary.startswith("1 fault found.") and " ok" not in nb.report.summary


def test_a_device_that_is_only_named_brings_no_word_of_the_cpu(nb):
    cell = """
        devices = [torch.device("cuda"), torch.device("meta"), torch.device("cpu")]
        h = w.to(devices[-1]).exp()
        h += 1
        h.sum().backward()
        """
    nb.run(EXAMPLE_SETUP, *dedent(cell).strip().split("\n", 1))
    assert nb.fix and "CPU" not in as_text(nb.report)
