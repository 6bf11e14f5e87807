"""The worker's emulation of a GPU gives what CUDA gives. A machine with CUDA checks the table."""

import pytest
import torch
from emulated_gpu import emulated

SETUP = """
import copy, io
import numpy as np, torch, torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils.checkpoint import checkpoint
c, g = torch.ones(2, 2), torch.ones(2, 2, device="cuda")
w = torch.ones(2, 2, device="cuda", requires_grad=True)
ci, gi, one = torch.tensor([0, 1]), torch.tensor([0, 1]).cuda(), torch.tensor(1.0)
def half(function, dtype=torch.float16):
    with torch.autocast("cuda", dtype=dtype):
        return function()
def reloaded(tensor, **options):
    torch.save(tensor, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), **options)
def packed():
    return pack_padded_sequence(g[..., None], [2, 1], batch_first=True)
"""
GPU, HOST, HALF = "cuda float32", "cpu float32", "cuda float16"
TABLE = [
    ("c.to(0)", GPU),
    ("c.to(g)", GPU),
    ("c.type_as(g)", GPU),
    ("c.to('cuda', torch.half, non_blocking=True)", HALF),
    ("c.cuda(device=0)", GPU),
    ("c.pin_memory()", HOST),
    ("g.to(torch.half)", HALF),
    ("g.type(torch.half)", HALF),
    ("g.type(torch.FloatTensor)", HOST),
    ("c.type(torch.cuda.FloatTensor)", GPU),
    ("c.type(g.type())", GPU),
    ("g.type()", "torch.cuda.FloatTensor"),
    ("torch.cuda.LongTensor([1])", "cuda int64"),
    ("isinstance(g, torch.cuda.FloatTensor), isinstance(c, torch.cuda.FloatTensor)", (True, False)),
    ("g.is_cuda, g.is_cpu, g.get_device(), str(g.device)", (True, False, 0, "cuda:0")),
    ("w.cuda() is w, w.to(g.device) is w, w.cpu().is_leaf", (True, True, False)),
    ("c.requires_grad_().cuda().grad_fn.name()", "ToCopyBackward0"),
    ("g.cpu().zero_(); g.sum().item()", 4.0),
    ("a = np.ones(2); torch.as_tensor(a, device='cuda').zero_(); a.sum()", 2.0),
    ("torch.as_tensor(g)", GPU),
    ("torch.tensor(g)", GPU),
    ("torch.tensor([g.sum(), g.sum()])", HOST),
    ("torch.full((2,), g.sum())", HOST),
    ("torch.zeros_like(g)", GPU),
    ("torch.zeros_like(g, device='cpu')", HOST),
    ("g.new_tensor(c)", GPU),
    ("copy.deepcopy(w)", GPU),
    ("nn.Linear(2, 2).to(0).weight", GPU),
    ("nn.Linear(2, 2, device='cuda').cpu().weight", HOST),
    ("nn.LazyLinear(2).cuda()(g)", GPU),
    ("nn.DataParallel(nn.Linear(2, 2).cuda())(c)", GPU),
    ("reloaded(g)", GPU),
    ("reloaded(g, map_location='cpu')", HOST),
    ("reloaded(c, map_location=torch.device('cuda'))", GPU),
    ("torch.rand(2, device='cuda', generator=torch.Generator('cuda'))", GPU),
    ("with torch.device('cuda'): made = torch.ones(2)\nmade", GPU),
    ("torch.set_default_device('cuda'); torch.ones(2)", GPU),
    ("torch.set_default_device('cuda'); torch.as_tensor(c)", GPU),
    ("torch.set_default_device('cuda'); torch.from_numpy(np.ones(2, 'f'))", HOST),
    ("g.to_sparse().to_dense()", GPU),
    ("c.to_sparse().cuda() @ g", GPU),
    ("torch.vmap(lambda row: torch.ones(2, device=row.device) * row)(g)", GPU),
    ("g + c", RuntimeError),
    ("g + torch.from_numpy(np.ones(2))", RuntimeError),
    ("c + g.sum()", RuntimeError),
    ("g + one", GPU),
    ("one * g.sum()", GPU),
    ("torch.stack([g.sum(), one])", RuntimeError),
    ("torch.where(g > 0, g, one)", GPU),
    ("torch.where(c > 0, g, g)", RuntimeError),
    ("torch.maximum(g, one)", GPU),
    ("g.clamp(min=one)", GPU),
    ("g.masked_fill(g > 0, one)", GPU),
    ("g.masked_fill(c > 0, 0)", RuntimeError),
    ("g[0].scatter(0, ci, g[0])", RuntimeError),
    ("g[0].scatter(0, ci[0], g[0, 0])", RuntimeError),
    ("g.index_select(0, ci[0])", RuntimeError),
    ("g.index_fill(0, ci, 0)", RuntimeError),
    ("g.index_fill(0, gi, one)", GPU),
    ("g.index_put((ci,), g)", GPU),
    ("g.index_put((ci,), c)", RuntimeError),
    ("g.index_put((gi,), one)", GPU),
    ("g.slice_scatter(c)", GPU),
    ("g.select_scatter(c[0], 0, 0)", GPU),
    ("g.diagonal_scatter(c[0])", GPU),
    ("g[ci]", GPU),
    ("c[gi]", RuntimeError),
    ("c[gi[0]]", HOST),
    ("g[0] = c[0]; g", GPU),
    ("c[0] = g[0]; c", HOST),
    ("c.copy_(g)", HOST),
    ("c.expand_as(g)", HOST),
    ("F.cross_entropy(g, ci)", RuntimeError),
    ("packed().batch_sizes", "cpu int64"),
    ("pad_packed_sequence(nn.GRU(1, 2).cuda()(packed())[0])[0]", GPU),
    ("g.numpy()", TypeError),
    ("np.asarray(g)", TypeError),
    ("(w * 2).sum().backward(); w.grad", GPU),
    ("c.requires_grad_().cuda().sum().backward(); c.grad", HOST),
    ("torch.autograd.grad((w * 2).sum(), w)[0]", GPU),
    ("w.register_hook(lambda grad: grad * c.to(grad.device)); w.sum().backward(); w.grad", GPU),
    ("checkpoint(lambda a: a * c.cuda(), w, use_reentrant=False).sum().backward(); w.grad", GPU),
    ("checkpoint(lambda a: a * c.cuda(), w, use_reentrant=True).sum().backward(); w.grad", GPU),
    ("w.sum().backward(); torch.optim.Adam([w], capturable=True).step(); w", GPU),
    ("w.sum().backward(); torch.optim.AdamW([w], fused=True).step(); w", GPU),
    ("half(lambda: g @ w)", HALF),
    ("half(lambda: g @ w, torch.bfloat16)", "cuda bfloat16"),
    ("half(lambda: c @ c)", HOST),
    ("half(lambda: (g @ w).relu())", HALF),
    ("half(lambda: (g @ w).mean())", HALF),
    ("half(lambda: (g @ w).sum())", GPU),
    ("half(lambda: (g @ w) ** 2)", GPU),
    ("half(lambda: (g @ w).softmax(0))", GPU),
    ("half(lambda: (g @ w).logsumexp(0))", GPU),
    ("half(lambda: F.layer_norm(g @ w, (2,)))", GPU),
    ("half(lambda: F.mse_loss(g @ w, g))", GPU),
    ("half(lambda: F.interpolate((g @ w)[None], 4))", GPU),
    ("half(lambda: F.pad((g @ w)[None], (1, 1), 'reflect'))", HALF),
    ("half(lambda: nn.BatchNorm1d(2).cuda()(g @ w))", HALF),
    ("half(lambda: nn.LSTM(2, 2).cuda()(g)[0])", HALF),
    ("half(lambda: nn.GRUCell(2, 2).cuda()(g))", HALF),
    ("half(lambda: nn.MultiheadAttention(2, 1).cuda()(g, g, g)[0])", HALF),
    ("half(lambda: torch.cat([g @ w, g]))", GPU),
    ("half(lambda: g.index_put((gi,), g @ w))", GPU),
    ("half(lambda: g.scatter(0, gi[None], g @ w))", RuntimeError),
    ("half(lambda: g.index_copy(0, gi, g @ w))", RuntimeError),
    ("half(lambda: g.scatter_add(0, gi[None], g @ w))", GPU),
    ("torch.amp.GradScaler().scale(g).sum().item()", 4.0 * 2**16),
]


def outcome(code):
    namespace = {"__name__": "__main__"}
    statements, _, last = code.replace("; ", "\n").rpartition("\n")
    try:
        exec(SETUP + statements, namespace)
        value = namespace["value"] = eval(last, namespace)
        if isinstance(value, torch.Tensor):
            return eval("f'{value.device.type} {value.dtype}'.replace('torch.', '')", namespace)
    except (RuntimeError, TypeError) as error:
        print(error)
        return type(error)
    finally:
        torch.set_default_device(None)
    return value


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("code", "expected"), TABLE, ids=[row[0] for row in TABLE])
class TestTheTable:
    def test_is_what_the_emulation_gives(self, code, expected):
        with emulated():
            assert outcome(code) == expected

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
    def test_is_what_cuda_gives(self, code, expected):
        assert outcome(code) == expected
