"""Notebooks on a GPU: the machine's own if it has one, and otherwise a stand-in."""

import pytest
import torch
from emulated_gpu import emulated
from pretend_gpu import any_gpu

from ipy_autograd.session.postmortem.failing_node import STALE

START = """import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
net = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)).to(device)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
x, y = torch.randn(8, 3).to(device), torch.randn(8, 1).to(device)"""
FAULT = "h = net(x).sigmoid()\nh *= 2\nh.sum().backward()"
SCALED = """class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 1)
        self.scale = nn.Parameter(torch.ones(1)).to({})
    def forward(self, x):
        return self.layer(x) * self.scale"""
TRAIN = """model = Scaled().to(device)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
F.mse_loss(model(x), y).backward()
opt.step()"""
SCALED_STEP = """scaler = torch.amp.GradScaler()
scaler.scale(net.to({0})(x.to({0})).sum()).backward()
scaler.step(opt)"""
needs_real_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="the stand-in lacks it")


@pytest.fixture
def gpu(nb):
    with any_gpu():
        nb.run(START).raise_error()
        assert nb["x"].device.type == "cuda"
        yield nb
        torch.set_default_device(None)


@pytest.mark.parametrize(
    "call",
    [
        "name = torch.cuda.get_device_name(0)",
        "size = torch.cuda.get_device_properties(0).total_memory",
        "assert torch.cuda.current_device() == 0",
        "free, total = torch.cuda.mem_get_info()",
        "a, b = (torch.cuda.Event(enable_timing=True) for _ in 'ab')\na.record(); b.record()",
        "x = x + torch.cuda.FloatTensor([1, 2, 3])",
        "torch.accelerator.synchronize()",
        "assert torch.cuda.is_available() and x.device.type == 'cuda'",
        "net.cuda()\nx = x.cpu().cuda(0)",
        *(
            pytest.param(call, marks=needs_real_gpu)
            for call in [
                "x = torch.rand(8, 3, device=0, generator=torch.Generator('cuda').manual_seed(1))",
                "opt = torch.optim.Adam(net.parameters(), capturable=True)\n"
                "net(x).sum().backward()\nopt.step()",
                "net = nn.DataParallel(net)\nx = x.cpu().pin_memory()",
                "torch.set_default_device('cuda')\nx = torch.ones(2, 3)",
            ]
        ),
    ],
)
def test_the_replay_goes_on_past(gpu, call):
    gpu.run(f"{call}\n{FAULT}")
    assert gpu.finding.culprit.line == call.count("\n") + 3
    assert "The replay ran on the CPU." in gpu.report.notes
    gpu.apply()


@pytest.mark.parametrize(
    "target", ["device", "'cuda' if torch.cuda.is_available() else 'cpu'", "x.device", "x"]
)
def test_a_parameter_that_is_lost_in_a_move_is_found_and_then_trains(gpu, target):
    gpu.run(SCALED.format(target), f"%%gradcheck\n{TRAIN}")
    assert (gpu.finding.culprit.cell, gpu.finding.culprit.line) == (2, 5)
    gpu.apply()
    assert gpu["model"].scale.device.type == "cuda" and gpu["model"].scale.item() != 1


def test_a_leaf_of_an_earlier_cell_is_lost_in_a_move_too(gpu):
    gpu.run("start = torch.ones(2, requires_grad=True)", "torch.optim.SGD([start.to(device)], 1)")
    assert (gpu.finding.kind, gpu.finding.culprit.cell) == ("non-leaf-optimizer", 3)


def test_a_leaf_that_is_lost_in_a_move_is_flagged_after_the_move(gpu):
    gpu.run("v = torch.ones(2, requires_grad=True).cuda()\nv.sum().backward()\nv.grad.norm()")
    assert (gpu.finding.kind, gpu.finding.culprit.line) == ("grad-none", 1)
    assert gpu.fix.edits[0].source.startswith("v = torch.ones(2).cuda().requires_grad_()")


@pytest.mark.skipif(torch.cuda.is_available(), reason="the kernel would report its real GPU")
@pytest.mark.parametrize(
    ("kind", "moves"),
    [
        ("mps", "net.to('mps')\nx = x.to(device='mps', dtype=torch.float32)"),
        ("cuda", "gpu = torch.device('cuda:1')\nnet.to(gpu)\nx = torch.ones(3, device=gpu)"),
        ("cuda", "net.to(0)\nx = x.to(0)"),
    ],
    ids=["mps", "second-gpu", "by-number"],
)
def test_code_for_a_device_that_the_stand_in_lacks_replays(nb, kind, moves):
    nb.run(START)
    with emulated(kind, count=2):
        nb.run(f"{moves}\n{FAULT}")
        assert nb.fix
    assert "The replay ran on the CPU." in nb.report.notes


def test_a_move_to_where_a_tensor_is_keeps_the_leaf(gpu):
    step = "v = w.to(device)\n(v * 2).sum().backward()\ntorch.optim.SGD([v], lr=1).step()"
    gpu.run("w = torch.ones(2, device=device, requires_grad=True)", f"%%gradcheck\n{step}")
    assert not gpu.alarms and [row.status for row in gpu.report.gradients] == ["ok"]


def test_a_write_to_a_copy_on_the_host_is_no_fault(gpu):
    cell = "p = net(x).sigmoid()\npred = p.detach().cpu().numpy()\npred[pred > 0.5] = 1"
    gpu.run(f"%%gradcheck\n{cell}\nF.mse_loss(p, y).backward()")
    assert not gpu.alarms and {row.status for row in gpu.report.gradients} == {"ok"}


@pytest.mark.parametrize(
    "loss",
    [
        "loss = torch.tensor(np.mean((net(x).detach().cpu().numpy() - target) ** 2))",
        "out = net(x).detach().cpu().numpy()\nloss = torch.tensor(np.mean((out - target) ** 2))",
    ],
)
def test_a_fix_puts_an_array_on_the_gpu(gpu, loss):
    gpu.run("target = np.ones((8, 1), dtype='float32')", f"{loss}\nloss.backward()")
    gpu.apply()
    expected = (2 * (gpu["net"](gpu["x"]) - 1)).mean()
    assert gpu["net"][2].bias.grad.item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("read", ["loss.numpy()", "np.asarray(loss)", "loss.cpu().numpy()"])
def test_a_tracked_tensor_is_brought_to_the_host_for_numpy(gpu, read):
    gpu.run(f"loss = F.mse_loss(net(x), y)\nlogged = {read}")
    assert gpu.finding.kind == "numpy"
    gpu.apply()
    assert float(gpu["logged"]) == gpu["loss"].item()


def test_an_untracked_tensor_that_numpy_cannot_reach_gets_no_card(gpu):
    assert not gpu.run("x.numpy()").success
    assert gpu.report is None


def test_a_fix_that_mixes_devices_is_refuted(gpu, verdicts):
    right, wrong = verdicts(
        ["h = net(x).sigmoid()\nh += 1\nh.sum().backward()"],
        (2, "h += 1", "h = h + torch.ones(1, device=h.device)"),
        (2, "h += 1", "h = h + torch.ones(1)"),
    )
    assert right == "verified"
    assert wrong.startswith("refuted") and "on the same device" in wrong


def test_a_fix_that_leaves_a_tensor_on_the_host_says_so(gpu, verdicts):
    (moved,) = verdicts(
        ["h = net(x).sigmoid()\nh += 1\nh.sum().backward()"],
        (2, "h += 1", "h = h.cpu() + 1"),
        with_effects=True,
    )
    assert moved == "verified The device differs for `h`."


@needs_real_gpu
def test_a_generator_of_the_gpu_is_copied(gpu):
    gpu.run("draws = torch.Generator('cuda')", f"x = x.normal_(generator=draws)\n{FAULT}")
    gpu.apply()


@needs_real_gpu
@pytest.mark.parametrize("dtype", ["torch.float16", "torch.bfloat16"])
def test_a_fault_under_autocast_is_mended(gpu, dtype):
    forward = "    h = net(x).sigmoid()\n    h *= 2\n    loss = net[0](h.expand(8, 3)).sum()"
    gpu.run(f"with torch.autocast('cuda', dtype={dtype}):\n{forward}\nloss.backward()")
    assert gpu.finding.culprit.line == 3
    gpu.apply()


@needs_real_gpu
@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        ("scaler-half-weights", SCALED_STEP.format("torch.float16")),
        ("scaler-half-weights", SCALED_STEP.format("torch.bfloat16")),
        ("rnn-eval", "rnn = nn.LSTM(3, 2).to(device).eval()\nrnn(x)[0].sum().backward()"),
        (
            "donated-buffer",
            "fast = torch.compile(net)\nfast(x).sum().backward()\n"
            "fast(x).sum().backward(retain_graph=True)",
        ),
        (
            "cuda-graph-output",
            "fast = torch.compile(torch.sin, mode='reduce-overhead')\n"
            "kept = [fast(x) for _ in range(4)]\nkept[-2] + 1",
        ),
    ],
)
def test_an_error_of_the_gpu_is_explained(gpu, kind, cell):
    assert not gpu.run(cell).success
    assert gpu.finding.kind == kind


def test_a_fault_that_the_copies_do_not_show_stays_on_the_card(gpu):
    gpu.run("import os\nkernel = os.getpid()")
    cut = "h = net[0](x)\nif os.getpid() == kernel:\n    h = x.new_tensor(h.tolist())"
    gpu.run(f"%%gradcheck\n{cut}\nF.mse_loss(net[2](h), y).backward()\nopt.step()")
    assert gpu.finding.culprit.line == 4 and gpu.report.summary.startswith("1 fault found")
    assert any("did not come back on copies" in note for note in gpu.report.notes)


@pytest.mark.parametrize("name", ["MPSFloatType", "CUDABFloat16Type", "torch.cuda.HalfTensor"])
def test_the_overwritten_tensor_is_known_by_any_name_of_its_type(name):
    h = torch.ones(2, 3, requires_grad=True).sigmoid().mul_(2)
    with pytest.raises(RuntimeError) as raised:
        h.sum().backward()
    said = STALE.search(str(raised.value).replace("torch.FloatTensor", name))
    assert (said["shape"], said["version"], said["saved"]) == ("2, 3", "1", "0")
