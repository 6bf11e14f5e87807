"""Writes healthy training cells from a seed. The model is a chain of blocks on (3, 5, 8) tokens."""

import random
from textwrap import indent

PRELUDE = """import contextlib, random, numpy, torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, t):
        ctx.save_for_backward(t)
        return t * t.sigmoid()

    @staticmethod
    def backward(ctx, grad):
        (t,) = ctx.saved_tensors
        return grad * t.sigmoid() * (1 + t * (1 - t.sigmoid()))

class Bystander(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))"""

DATA = """torch.manual_seed({seed})
random.seed({seed})
numpy.random.seed({seed})
generator = torch.Generator().manual_seed({seed})
tokens, target, labels = torch.randn(3, 5, 8), torch.rand(3, 2), torch.randint(2, (3,))
padding = torch.arange(5) >= torch.tensor([[5], [{lengths[0]}], [{lengths[1]}]])
causal = torch.ones(5, 5, dtype=torch.bool).triu(1)
outputs = []"""

LINEAR = "nn.Linear(8, 8)"
LAYER = "nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, {options})"
ATTENTION = "nn.MultiheadAttention(8, 2, dropout=0.1, batch_first=True)"
ENCODER = f"nn.TransformerEncoder({LAYER}, 2)"
LAYER_OPTIONS = ["", "activation='gelu'", "norm_first=True", "dropout=0.0"]
# A module, and how the block `m` is called on `h`.
BLOCKS = [
    (LINEAR, "m(h).tanh()"),
    (LINEAR, "F.relu(m(h), inplace=True) + h"),
    (LINEAR, "Swish.apply(m(h))"),
    (LINEAR, "checkpoint(nn.Sequential(m, nn.Dropout(0.2)), h, use_reentrant=False)"),
    (LINEAR, "m(h) + 0.1 * torch.randn_like(h)"),
    (LINEAR, "m(h) * torch.rand(8, generator=generator)"),
    (LINEAR, "m(h) * random.uniform(0.5, 1) + numpy.random.rand()"),
    (LINEAR, "m(h)[:, torch.randperm(5)]"),
    (LINEAR, "F.gumbel_softmax(m(h), dim=-1)"),
    (LINEAR, "torch.distributions.Normal(m(h).float(), 0.1).rsample()"),
    (LINEAR, "F.scaled_dot_product_attention(m(h), h, h, ~padding[:, None], dropout_p=0.1)"),
    (LINEAR, "F.scaled_dot_product_attention(m(h), h, h, is_causal=True)"),
    (f"nn.utils.parametrizations.spectral_norm({LINEAR})", "m(h)"),
    (f"nn.Sequential({LINEAR}, nn.Dropout(0.3))", "m(h)"),
    ("nn.LayerNorm(8)", "m(h)"),
    ("nn.BatchNorm1d(8)", "m(h.transpose(1, 2)).transpose(1, 2)"),
    ("nn.InstanceNorm1d(5, affine=True, track_running_stats=True)", "m(h)"),
    ("nn.Conv1d(5, 5, 3, padding=1)", "m(h)"),
    ("nn.GRU(8, 8, batch_first=True)", "m(h.float())[0]"),
    ("nn.Embedding(2, 8, max_norm=1.0)", "h + m(labels)[:, None]"),
    (ATTENTION, "m(h, h, h)[0]"),
    (ATTENTION, "m(h, h, h, key_padding_mask=padding, need_weights=False)[0]"),
    (ATTENTION, "m(h, h, h, attn_mask=causal, key_padding_mask=padding)[0]"),
    (LAYER, "m(h, src_key_padding_mask=padding)"),
    (LAYER, "m(h, src_mask=causal, is_causal=True)"),
    (ENCODER, "m(h, src_key_padding_mask=padding)"),
    (ENCODER, "m(h.float(), src_key_padding_mask=padding) + h"),
    (ENCODER, "m(h, mask=causal)"),
    ("nn.TransformerDecoderLayer(8, 2, 16, batch_first=True)", "m(h, h, tgt_mask=causal)"),
]
LOSSES = [
    "F.mse_loss(out, target)",
    "F.smooth_l1_loss(out, target, beta=0.5)",
    "F.l1_loss(out, target, weight=target + 1)",
    "F.cross_entropy(out, labels, label_smoothing=0.1)",
    "F.binary_cross_entropy_with_logits(out, target)",
]
OPTIMIZERS = [
    "SGD(trained, 0.05, momentum=0.9)",
    "Adam(trained, 0.01)",
    "AdamW(trained, 0.01, foreach=True)",
    "Adam(trained, 0.01, fused=True)",
]
AUTOCAST = "torch.autocast('cpu', torch.bfloat16)"
PLAINLY = "contextlib.nullcontext()"
SURROUNDINGS = [PLAINLY] * 6 + [AUTOCAST] * 3 + ["Bystander()", "torch.device('cpu')"]
SWAP = """torch.__future__.set_swap_module_params_on_conversion(True)
try:
    model.double().float()
finally:
    torch.__future__.set_swap_module_params_on_conversion(False)"""


def cells(seed):
    """Returns a cell that makes all the state afresh, and one that trains. Both need `PRELUDE`."""
    draw = random.Random(seed)
    blocks = draw.choices(BLOCKS, k=draw.randint(1, 3))
    modes = [draw.random() < 0.4 for _ in blocks]
    return _setup(draw, seed, blocks, modes), _training(draw, blocks, modes)


def _setup(draw, seed, blocks, modes):
    lines = [DATA.format(seed=seed, lengths=draw.choices(range(1, 6), k=2))]
    lines.append("model = nn.ModuleList()")
    for (module, _), trains in zip(blocks, modes):
        made = module.format(options=draw.choice(LAYER_OPTIONS))
        is_tracked = draw.random() < 0.6
        lines.append(f"model.append({made}.train({trains}).requires_grad_({is_tracked}))")
    lines.append("model.append(nn.Linear(8, 2))")
    lines.append("trained = [p for p in model.parameters() if p.requires_grad]")
    lines.append(f"opt = torch.optim.{draw.choice(OPTIMIZERS)}")
    return "\n".join(lines)


def _forward(draw, blocks, modes):
    calls = [f"m = model[{n}]\nh = {call}" for n, (_, call) in enumerate(blocks)]
    if untracked := draw.choice([0, 0, 1, len(calls)]):
        calls[:untracked] = [_block("with torch.no_grad()", *calls[:untracked])]
    head = "out = model[-1](h.mean(1)).float()"
    around = draw.choice(SURROUNDINGS)
    evaluated = [module for (module, _), trains in zip(blocks, modes) if not trains]
    if around == AUTOCAST and any("Transformer" in module for module in evaluated):
        around = PLAINLY  # torch's own fast path raises under the CPU's autocast
    return _block(f"with {around}", "h = tokens", *calls, head)


def _training(draw, blocks, modes):
    forward = _forward(draw, blocks, modes)
    step = [f"opt.zero_grad(set_to_none={draw.random() < 0.7})", forward]
    step += [f"loss = {draw.choice(LOSSES)}", "loss.backward()"]
    if draw.random() < 0.3:
        step.append("nn.utils.clip_grad_norm_(trained, 0.5)")
    step += ["opt.step()", "outputs += [h.detach(), loss.detach()]"]
    # The trace of %%gradcheck thins out after four backwards, and ends after 24.
    steps = draw.choices([1, 2, 6, 26], [60, 35, 4, 1])[0]
    lines = [_block(f"for step in range({steps})", *step)]
    if draw.random() < 0.3:
        mode = draw.choice(["no_grad", "inference_mode"])
        forward = _forward(draw, blocks, [False] * len(blocks))
        lines += ["model.eval()", _block(f"with torch.{mode}()", forward, "outputs.append(h)")]
    # torch itself refuses to swap the weights of a recurrent layer.
    if draw.random() < 0.2 and not any("GRU" in module for module, _ in blocks):
        lines += ["del h, out, loss", SWAP]
    return "\n".join(lines)


def _block(header, *body):
    return f"{header}:\n" + indent("\n".join(body), "    ")
