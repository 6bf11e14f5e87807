"""Messages come from the installed torch wherever it can raise them."""

import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch import nn
from torch.autograd import forward_ad, functional, grad, gradcheck, gradgradcheck
from torch.utils.checkpoint import checkpoint

from ipy_autograd.rules.catalogue import all_rules, kinds
from ipy_autograd.rules.recognition import recognise
from ipy_autograd.rules.warning_hints import warning_hint

ROOT = Path(__file__).parents[2]

# Errors that the rules' own examples do not raise.
TRIGGERS = [
    ("non-scalar", "torch.func.grad(torch.sin)(t)"),
    ("unused-input", "functional.jacobian(lambda a: x * 2, t, strict=True)"),
    ("unused-input", "functional.hessian(torch.sum, t, strict=True)"),
    ("nan-grad", "with torch.autograd.detect_anomaly(): ((x - 1).sqrt() * 0).sum().backward()"),
    ("grad-shape", "h.backward(t * 1j)"),
    ("grad-shape", "functional.vjp(torch.sin, t, t[:2])"),
    ("not-differentiable", "x.unique().sum().backward()"),
    ("not-differentiable", "nn.functional.nll_loss(x[None], t[:1].long(), weight=h)"),
    (
        "not-differentiable",
        "gradgradcheck(lambda a: d.scatter_reduce(0, t.long(), a, 'prod'), d - 1)",
    ),
    (
        "not-differentiable",
        "gradgradcheck(lambda a: d.index_reduce(0, t.long(), a, 'prod'), d - 1)",
    ),
    ("backward-arguments", "grad(h.sum(), [])"),
    ("backward-arguments", "functional.jacobian(torch.sin, 1)"),
    ("engine-state", "torch._C._will_engine_execute_node(h.grad_fn)"),
    ("leaf-inplace", "x += 1"),
    ("no-grad-view", "inferred(lambda: h[:2])().add_(1)"),
    ("no-grad-view", "torch.no_grad()(lambda: t[:2])().requires_grad_()[:1].add_(1)"),
    ("no-grad-view", "inferred(lambda: t[:2])().requires_grad_()[:1].add_(1)"),
    ("function-view", "function(lambda c, a: a)(h).add_(1)"),
    ("overlap", "t[:1].expand(3).add_(1)"),
    ("numpy", "x.apply_(abs)"),
    ("integer-grad", "t.long().requires_grad_()"),
    ("integer-grad", "t.long().requires_grad = True"),
    ("hook-untracked", "t.retain_grad()"),
    ("hook-result", "x.register_hook(lambda g: g[:2]); h.sum().backward()"),
    ("saved-hooks", "with torch.autograd.graph.saved_tensors_hooks(torch.sin_, abs): t * x"),
    ("grad-assign", "x.grad = t.double()"),
    ("grad-assign", "x.grad = 0"),
    ("data-assign", "x.data = t.to_sparse()"),
    ("sparse-grad", "x.grad = t.to_sparse(); torch.optim.Adam([x]).step()"),
    ("inference-tensor", "inferred(t.clone)().add_(1)"),
    ("inference-tensor", "inferred(t.clone)().requires_grad = True"),
    ("tensor-conversion", "torch.tensor(pd.DataFrame({'a': [1]}))"),
    (
        "checkpoint-mismatch",
        "n = [2, 3]; checkpoint(lambda a: a[:n.pop()].sin(), x, use_reentrant=False).backward(t)",
    ),
    ("checkpoint-untracked", "checkpoint(torch.detach, x, use_reentrant=True).backward(t)"),
    ("function-gradient-shape", "function(double, lambda c, g: g[:2])(x).backward(t)"),
    ("function-gradient-count", "function(double, lambda c, g: (g, g))(x).backward(t)"),
    ("function-gradient-count", "function(double, lambda c, g: (g, g))(x, 1).backward(t)"),
    ("function-legacy", "torch.autograd.Function()(x)"),
    ("function-incomplete", "function(double)(x).backward(t)"),
    ("function-save", "function(lambda c, a: c.save_for_backward(2) or a * 2)(x)"),
    ("function-dirty", "function(lambda c, a: c.mark_dirty(a) or a * 2)(h)"),
    ("gradcheck-input", "gradcheck(lambda a: a[a >= 1], d)"),
    ("gradcheck-input", "gradcheck(lambda a: a.float() if a.min() < 1 else a * 2, d)"),
    ("gradcheck-input", "gradcheck(torch.sin, d, check_backward_ad=False)"),
    ("gradcheck-input", "gradcheck(torch.sin, d, check_batched_forward_grad=True)"),
    ("forward-ad", "with forward_ad.dual_level(): forward_ad.make_dual(t, t[:2])"),
    ("forward-ad", "with forward_ad.dual_level(), forward_ad.dual_level(): pass"),
    ("torch-func", "torch.func.grad(lambda a: a.sum().backward())(t)"),
    ("torch-func", "torch.func.grad(lambda a: a.requires_grad_())(t)"),
    ("torch-func", "torch.func.grad(function(double))(t)"),
    ("scaler-order", "scaler.step(sgd)"),
    ("scaler-order", "scaler.scale(h).backward(t); scaler.update()"),
    ("scaler-order", "scaler.scale(h).backward(t); scaler.unscale_(sgd); scaler.unscale_(sgd)"),
    ("scaler-order", "scaler.scale(h).backward(t); scaler.step(sgd); scaler.unscale_(sgd)"),
    ("scaler-order", "scaler.scale(h).backward(t); scaler.step(sgd); scaler.step(sgd)"),
    ("scaler-order", "scaler.step(sgd, closure=h.sum)"),
    ("scaler-no-gradients", "scaler.scale(h); scaler.step(sgd)"),
    ("scaler-half-weights", "x.data = t.half(); scaler.scale(x + 1).backward(t); scaler.step(sgd)"),
    (None, "x + t[:2]"),
    (None, "x[None] @ t[None]"),
    (None, "x[5]"),
    (None, "x[t]"),
    (None, "x.view(2)"),
    (None, "x.item()"),
    (None, "bool(x)"),
    (None, "x.grad.zero_()"),
    (None, "nn.Linear(3, 3)(t.double())"),
    (None, "t.long().mean()"),
    (None, "t.long().mul_(0.5)"),
    (None, "torch.tensor([[1], [1, 2]])"),
    (None, "torch.tensor(None)"),
    (None, "(t * 1j).conj().numpy()"),
    (None, "x.view(torch.float64)"),
    (None, "x.imag"),
    (None, "function(double)(x, scale=2)"),
    (None, "torch.gradient(t[:1])"),
    (None, "nn.Module()(t)"),
]

# Wordings of other releases, and errors that need a GPU or several processes.
QUOTED = [
    ("unused-input", "the differentiated Tensors appears to not have been used in the graph"),
    ("grad-assign", "assigned grad has data of a different size"),
    ("checkpoint-grad", "Checkpointing is not compatible with .grad() or when an `inputs`"),
    ("numpy", "Can't call numpy() on Variable that requires grad. Use var.detach().numpy()"),
    ("leaf-inplace", "a leaf Variable that requires grad has been used in an in-place operation."),
    ("not-differentiable", "batch_norm does not support 3rd+ order derivatives."),
    ("gradcheck-input", "MKLDNN inputs are not support for forward AD gradcheck."),
    ("gradcheck-input", "MKLDNN inputs are not supported for forward AD gradcheck."),
    ("out-arg", "tensordot(): the 'out' tensor was specified and requires gradients, and its"),
    ("rnn-eval", "cudnn RNN backward can only be called in training mode"),
    ("donated-buffer", "This backward function was compiled with non-empty donated buffers which"),
    ("cuda-graph-output", "accessing tensor output of CUDAGraphs that has been overwritten by a"),
    ("ddp-unused", "Expected to have finished reduction in the prior iteration before starting"),
    ("fork", "Unable to handle autograd's threading in combination with fork-based"),
    ("empty-optimizer", "Process 1 failed:\nValueError: optimizer got an empty parameter list"),
    (None, ""),
    (None, "expected 1 arguments, got 2 instead"),
    (None, "the cache was modified by an inplace operation"),
    (None, "this plot works only for scalar outputs"),
    (None, "walked through the graph a second time"),
    (None, "my layer does not require grad"),
    (None, "Found dtype\nin the header, but expected a name"),
]


def function(forward, backward=None):
    methods = {"forward": forward, "backward": backward}
    body = {name: staticmethod(method) for name, method in methods.items() if method}
    return type("F", (torch.autograd.Function,), body).apply


def run(source):
    x = torch.ones(3, requires_grad=True)
    names = {"x": x, "h": x * 2, "t": torch.ones(3), "function": function}
    names |= {"torch": torch, "nn": nn, "pd": pd, "grad": grad}
    names |= {"functional": functional, "forward_ad": forward_ad, "gradcheck": gradcheck}
    names |= {"checkpoint": checkpoint}
    names |= {"d": x.detach().double().requires_grad_(), "gradgradcheck": gradgradcheck}
    names |= {"inferred": torch.inference_mode(), "double": lambda ctx, a, *rest: a * 2}
    names |= {"scaler": torch.amp.GradScaler("cpu"), "sgd": torch.optim.SGD([x])}
    exec(source, names)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("kind", "source"), TRIGGERS)
def test_error_raised_by_torch(kind, source):
    errors = (RuntimeError, ValueError, TypeError, AttributeError, IndexError, AssertionError)
    with pytest.raises(errors) as raised:
        run(source)
    assert recognise(str(raised.value)) == kind


@pytest.mark.parametrize(("kind", "message"), QUOTED)
def test_quoted_message(kind, message):
    assert recognise(message) == kind


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("h.grad", "retain_grad"),
        ("torch.tensor(h)", "clone"),
        ("checkpoint(torch.sin, t, use_reentrant=True)", "no gradient"),
        ("checkpoint(torch.sin, x)", "use_reentrant=False"),
    ],
)
def test_warning_gets_a_hint_of_one_line(source, advice):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run(source)
    (hint,) = filter(None, (warning_hint(str(warning.message)) for warning in caught))
    assert advice in hint
    assert "\n" not in hint


def test_other_warnings_get_no_hint():
    assert warning_hint("Implicit dimension choice for softmax has been deprecated.") is None


def test_each_kind_is_defined_once():
    assert sorted(kinds()) == sorted(kind.name for rule in all_rules() for kind in rule.kinds)
    assert {name for rule in all_rules() for name in rule.also_explains} <= set(kinds())


def test_each_kind_has_a_cure_and_balanced_backticks():
    for name, kind in kinds().items():
        assert kind.options, name
        for text in (kind.title, kind.explanation, kind.false_cure or "", *kind.options):
            assert text.count("`") % 2 == 0, name


def test_faults_page_is_current():
    page = runpy.run_path(str(ROOT / "scripts" / "write_faults_doc.py"))["page"]
    assert (ROOT / "docs" / "faults.md").read_text(encoding="utf-8") == page()


def test_a_process_without_torch_knows_the_same_kinds_and_does_not_import_it():
    code = (
        "import sys; from ipy_autograd.rules.recognition import kinds;"
        "print(ascii(kinds())); sys.exit('torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert output.strip() == ascii(kinds())
