"""Trainers that look for a GPU by themselves."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from emulated_gpu import emulated
from test_stacks import BY_TRAINER, FIT, GAN, GPT, LIGHTNING, RATER, SCALED, TEXTS

pytestmark = pytest.mark.stacks

ON_GPU = {
    "transformers": (
        [GPT, TEXTS, RATER.format(SCALED[0]), "model = Rater(body)"],
        BY_TRAINER.replace("use_cpu=True", "fp16=True"),
    ),
    "lightning": (
        [
            LIGHTNING,
            GAN.format(SCALED[0]).replace("real), 2)", "real), 2).to(real)"),
            "model = Gan()",
        ],
        FIT.replace('"cpu"', '"gpu", devices=1, precision="16-mixed"'),
    ),
}


@pytest.mark.parametrize("name", ON_GPU)
def test_a_fault_in_mixed_precision_training_is_mended(nb, name):
    nb.shell.kernel = SimpleNamespace(_allow_stdin=True)
    before, last = ON_GPU[name]
    # These libraries ask more of CUDA than `pretend_gpu` answers.
    with nullcontext() if torch.cuda.is_available() else emulated():
        for cell in before:
            nb.run(cell).raise_error()
        nb.run(last)
        assert nb.finding.culprit and nb.finding.culprit.text == SCALED[0], nb.report.notes
        nb.apply()
