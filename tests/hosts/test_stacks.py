"""Real libraries, each with a planted fault and a healthy twin."""

from types import SimpleNamespace

import pytest

from ipy_autograd.model.settings import Limits
from ipy_autograd.session import Session

pytestmark = pytest.mark.stacks


@pytest.fixture(autouse=True)
def as_in_jupyter(nb):
    """Default limits, and a front end in which a card fills in."""
    Session.current.settings.time_limit = Limits.time_limit
    nb.shell.kernel = SimpleNamespace(_allow_stdin=True)


GPT = """import torch
from torch import nn
from transformers import AutoModel, AutoTokenizer, Trainer, TrainingArguments
tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
tokenizer.pad_token = tokenizer.eos_token
body = AutoModel.from_pretrained("distilbert/distilgpt2")
body.wte.requires_grad_(False)"""
TEXTS = """ids = tokenizer(["a fine film", "a dull film"] * 2, return_tensors="pt").input_ids
labels = torch.tensor([1.0, 0.0] * 2)"""
RATER = """class Rater(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.head = body, nn.Linear(768, 1)
    def forward(self, input_ids, labels, attention_mask=None):
        last = self.body(input_ids, attention_mask=attention_mask).last_hidden_state[:, -1]
        score = self.head(last / 100).squeeze(-1).sigmoid()
        {}
        return {{"loss": nn.functional.mse_loss(score, labels)}}"""
BY_HAND = """opt = torch.optim.AdamW(model.parameters(), 1e-5)
for step in range(2):
    opt.zero_grad()
    model(ids, labels)["loss"].backward()
    opt.step()"""
BY_TRAINER = """arguments = TrainingArguments(
    "out", max_steps=2, per_device_train_batch_size=2, use_cpu=True, report_to=[],
    disable_tqdm=True, save_only_model=True,
)
rows = [{"input_ids": row, "labels": label} for row, label in zip(ids, labels)]
trainer = Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer)
trainer.train()"""

LIGHTNING = """import lightning as L, torch
from torch import nn
loader = torch.utils.data.DataLoader(torch.randn(24, 4), batch_size=8)"""
GAN = """class Gan(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.G = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 4))
        self.D = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
    def configure_optimizers(self):
        return [torch.optim.Adam(part.parameters(), 1e-3) for part in (self.G, self.D)]
    def training_step(self, real, index):
        opt_g, opt_d = self.optimizers()
        fake = self.G(torch.randn(len(real), 2))
        loss_d = (self.D(fake.detach()).sigmoid() - self.D(real).sigmoid()).mean()
        opt_d.zero_grad()
        self.manual_backward(loss_d)
        opt_d.step()
        score = self.D(fake).sigmoid()
        {}
        opt_g.zero_grad()
        self.manual_backward(-score.mean())
        opt_g.step()
        self.log("loss_d", loss_d)"""
FIT = """trainer = L.Trainer(max_epochs=1, accelerator="cpu", enable_progress_bar=False)
trainer.fit(model, loader)"""

IMAGES = """import torch
from torch import nn
images, labels = torch.randn(4, 3, 32, 32), torch.arange(4)"""
BLOCK = """class Block(nn.Module):
    def __init__(self, wide, wider, stride):
        super().__init__()
        self.first = nn.Sequential(
            nn.Conv2d(wide, wider, 3, stride, 1, bias=False), nn.BatchNorm2d(wider), nn.ReLU(True)
        )
        self.second = nn.Sequential(nn.Conv2d(wider, wider, 3, 1, 1), nn.ReLU(True))
        self.skip = nn.Conv2d(wide, wider, 1, stride) if stride > 1 else nn.Identity()
    def forward(self, x):
        out = self.second(self.first(x))
        {}
        return out"""
RESNET = """widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
blocks = [Block(a, b, b // a) for a, b in zip(widths, widths[1:])]
model = nn.Sequential(
    nn.Conv2d(3, 64, 7, 2, 3), nn.MaxPool2d(3, 2, 1), *blocks,
    nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10),
)
opt = torch.optim.SGD(model.parameters(), 0.001, momentum=0.9)"""
TRAIN = """for step in range(2):
    opt.zero_grad()
    nn.functional.cross_entropy(model(images), labels).backward()
    opt.step()"""

PICTURES = """import timm.optim, torch, torchvision
from einops import rearrange
from einops.layers.torch import Reduce
from IPython.display import HTML, clear_output, display
from torch import nn
from torchvision.transforms import v2
steps = v2.Compose([v2.RandomHorizontalFlip(), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
loader = torch.utils.data.DataLoader(torchvision.datasets.FakeData(4, (3, 16, 16), 2, steps), 2)"""
CRITIC = """class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = torchvision.ops.Conv2dNormActivation(3, 4, 4, 4)
        self.head = nn.Sequential(timm.layers.Mlp(4, 8, 1), Reduce("b n 1 -> b", "mean"))
    def forward(self, images):
        score = self.head(rearrange(self.stem(images), "b c h w -> b (h w) c")).sigmoid()
        {}
        return score"""
SHOWN = """opt = timm.optim.create_optimizer_v2(model, "sgd", 0.1)
for images, labels in loader:
    torchvision.utils.save_image(images, "batch.png")
    opt.zero_grad()
    loss = nn.functional.mse_loss(model(images), labels.float())
    loss.backward()
    opt.step()
    clear_output(wait=True)
    display(HTML(f"<b>{loss.item():.2f}</b>"))"""

SCALED = "score *= 0.9", "score = score * 0.9"
ADDED = "out += self.skip(x)", "out = out + self.skip(x)"
# The cells before the class, the class, its faulty and healthy lines, and the cells after it.
STACKS = {
    "transformers by hand": ([GPT, TEXTS], RATER, SCALED, ["model = Rater(body)", BY_HAND]),
    "transformers Trainer": ([GPT, TEXTS], RATER, SCALED, ["model = Rater(body)", BY_TRAINER]),
    "lightning": ([LIGHTNING], GAN, SCALED, ["model = Gan()", FIT]),
    "resnet": ([IMAGES], BLOCK, ADDED, [RESNET, TRAIN]),
    "torchvision, timm and einops": ([PICTURES], CRITIC, SCALED, ["model = Critic()", SHOWN]),
}


@pytest.mark.parametrize("name", STACKS)
def test_the_card_names_the_users_line_and_its_fix_works(unguarded, name):
    """Without the backstop, which is the harder way. The other tests have it."""
    nb = unguarded
    before, definition, (faulty, _), after = STACKS[name]
    for cell in (*before, definition.format(faulty), *after[:-1]):
        nb.run(cell).raise_error()
    nb.run(after[-1])
    culprit = nb.finding.culprit
    assert culprit, nb.report.notes
    assert (nb.finding.kind, culprit.text) == ("saved-modified", faulty)
    assert all(place.cell for place in nb.finding.related)
    nb.apply()


TABLE = """import os, pandas, torch
from pyarrow import table as to_arrow
from pyarrow.parquet import write_table
table = pandas.DataFrame({"name": ["a", "bc"]}, dtype="string[pyarrow]")
w = torch.ones(2, requires_grad=True)"""
BY_LENGTH = """y = (w * torch.tensor(table.name.str.len().tolist())).exp()
y += 1
y.sum().backward()"""


def test_arrow_is_replayed_without_the_backstop_until_it_would_write(unguarded, tmp_path):
    unguarded.run(TABLE, BY_LENGTH)
    assert unguarded.fix
    write = "write_table(to_arrow(table), f'{os.getpid()}.parquet')"
    unguarded.run(f"{write}\n{BY_LENGTH}")
    assert any("cannot stop `pyarrow`" in note for note in unguarded.report.notes)
    assert len(list(tmp_path.iterdir())) == 1


PER_SAMPLE = """class Coder(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(4, 4)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
    def training_step(self, batch, index):
        errors = (self.net(batch) - batch).square().sum(1)
        return errors"""


def test_a_loss_that_a_trainer_differentiates_is_averaged_where_it_is_made(nb):
    nb.run(LIGHTNING, PER_SAMPLE, "model = Coder()", FIT)
    assert (nb.finding.culprit.cell, nb.finding.culprit.line) == (2, 8)
    nb.apply()
    model, batch = nb["model"], nb["loader"].dataset
    assert model.training_step(batch, 0) == (model.net(batch) - batch).square().sum(1).mean()


ADAPTED = """import torch
from peft import LoraConfig, PeftModel, get_peft_model
from torch import nn
base, x = nn.Sequential(nn.Linear(3000, 3000)), torch.randn(2, 3000)
tuned = get_peft_model(base, LoraConfig(r=8, target_modules=["0"]))
tuned.save_pretrained("adapter")
base = tuned.unload()"""


def test_a_checkpoint_that_is_saved_and_loaded_again_needs_no_values(nb):
    load = 'model = PeftModel.from_pretrained(base, "adapter")'
    step = "opt = torch.optim.SGD(model.parameters(), 0.1)\nmodel(x).sum().backward()"
    nb.run("%config Autograd.copy_limit_mb = 10", ADAPTED, load, step)
    assert nb.finding.culprit.text == load
    assert "shapes-only" in nb.apply().checks[0]
    trained = [name for name, weight in nb["model"].named_parameters() if weight.grad is not None]
    assert len(trained) == 2 and all("lora_" in name for name in trained)


@pytest.mark.parametrize("name", STACKS)
def test_gradcheck_is_quiet_on_the_healthy_twin(nb, name):
    before, definition, (_, healthy), after = STACKS[name]
    for cell in (*before, definition.format(healthy), *after[:-1], f"%%gradcheck\n{after[-1]}"):
        nb.run(cell).raise_error()
    assert nb.alarms == []
    statuses = {row.status for row in nb.report.gradients}
    assert "ok" in statuses and statuses <= {"ok", "skipped"}, nb.report
