"""What the card says of the weights that a failed cell had changed, and what that costs."""

import pytest
from test_handler import MODEL, WRITE_TO_A_LEAF, first_notes

from ipy_autograd.session.weight_sample import WEIGHTS_EACH, sample

STEP = "model(data).sum().backward(); opt.step()"
FAIL = "torch.ones(1, requires_grad=True).add_(1)"
TRAINER = """class Trainer:
    def __init__(self): self.net, self.optimizer = model, opt
    def fit(self): self.net(data).sum().backward(); self.optimizer.step()
trainer = Trainer()"""


@pytest.mark.parametrize(
    ("setup", "cell", "said"),
    [
        (f"def train(): {STEP}", "train()", "changed weights held by `opt`"),
        (f"class Run:\n    def go(self): {STEP}\nrun = Run()", "run.go()", "held by `opt`"),
        (TRAINER, "trainer.fit()", "left gradients in `trainer`"),
        ("loss = model(data).sum()", "loss.backward()", "left gradients in `model`"),
    ],
)
def test_weights_that_the_cell_does_not_name_are_watched(nb, setup, cell, said):
    assert said in first_notes(nb, MODEL, setup, f"{cell}\n{FAIL}")


def test_a_model_that_the_cell_made_is_not_taken_for_the_old_one(nb):
    again = f"for _ in range(9):\n    del model\n    model = torch.nn.Linear(3, 3)\n    {STEP}"
    notes = first_notes(nb, MODEL, "model = torch.nn.Linear(3, 3)", f"{again}\n{FAIL}")
    assert "failed cell" not in notes


def test_few_weights_of_a_large_model_are_read(nb):
    large = "model.extend(torch.nn.Linear(1, 1).requires_grad_(n > 495) for n in range(500))"
    nb.run(MODEL, large)
    assert sample("total = 1 + 1", nb.shell.user_ns) == []
    assert len(sample("model(data)", nb.shell.user_ns)) == WEIGHTS_EACH
    cell = f"model[-1](data[:, :1]).sum().backward()\n{WRITE_TO_A_LEAF}"
    assert "left gradients in `model`" in first_notes(nb, cell)
