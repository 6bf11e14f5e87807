"""The writers of the large libraries, with no backstop. The file runs itself as the child."""

import json
import os
import subprocess
import sys
import traceback
from pathlib import Path

import pytest
from test_sandbox import make_files, snapshot

from ipy_autograd.worker.sandbox.guard import Sandbox
from ipy_autograd.worker.sandbox.tripwire import UncoveredCall

pytestmark = pytest.mark.stacks
SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def stops(tripwire, library, call):
    with pytest.raises(UncoveredCall):
        call()
    assert tripwire.tripped == library
    tripwire.tripped = None


def small_gpt():
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"vocab_size": 8, "n_positions": 4, "n_embd": 4, "n_layer": 1, "n_head": 1}
    return GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))


@scenario
def torchvision_images(tripwire):
    import torch
    from torchvision import io, utils

    image = torch.full((3, 4, 4), 9, dtype=torch.uint8)
    for write in (io.write_png, io.write_jpeg):
        Path("notes.txt").write_text("")
        write(image, "notes.txt")
        assert io.decode_image("notes.txt").equal(image)
    io.write_file("model.pt", image.flatten())
    assert io.read_file("model.pt").equal(image.flatten())
    utils.save_image(image / 255, "grid.png")
    assert io.read_image("grid.png").equal(image)


@scenario
def timm_checkpoints_of_an_einops_model(tripwire):
    import timm.utils
    import torch
    from einops.layers.torch import Rearrange

    model = torch.nn.Sequential(Rearrange("b h w -> b (h w)"), timm.layers.Mlp(4))
    model(torch.ones(1, 2, 2)).sum().backward()
    optimizer = torch.optim.SGD(model.parameters())
    saver = timm.utils.CheckpointSaver(model, optimizer, checkpoint_dir="data", max_history=1)
    for epoch in range(2):
        saver.save_checkpoint(epoch, metric=epoch)
    assert torch.load("data/model_best.pth.tar")["epoch"] == 1
    timm.utils.update_summary(1, {"loss": 2}, {}, "notes.txt")
    assert Path("notes.txt").read_text() == "notes1,2\n"


@scenario
def tokenizers_and_their_vocabularies(tripwire):
    from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer, Tokenizer
    from transformers import PreTrainedTokenizerFast

    for kind, names in (
        (BertWordPieceTokenizer, ["data/my-vocab.txt"]),
        (ByteLevelBPETokenizer, ["data/my-vocab.json", "data/my-merges.txt"]),
    ):
        tokenizer = kind()
        tokenizer.train_from_iterator(["a fine film"], show_progress=False)
        assert tokenizer.save_model("data", "my") == names
        assert all(map(os.path.getsize, names))
    tokenizer.save("notes.txt")
    PreTrainedTokenizerFast(tokenizer_file="notes.txt").save_pretrained("data")
    assert Tokenizer.from_file("data/tokenizer.json").get_vocab() == tokenizer.get_vocab()


@scenario
def a_transformers_trainer_with_an_adapter(tripwire):
    import peft
    from transformers import GPT2LMHeadModel, Trainer, TrainingArguments

    small_gpt().save_pretrained("data")
    lora = peft.LoraConfig(r=1, task_type="CAUSAL_LM", fan_in_fan_out=True)
    model = peft.get_peft_model(GPT2LMHeadModel.from_pretrained("data"), lora)
    saving = {"save_steps": 1, "save_total_limit": 1, "report_to": ["tensorboard"]}
    arguments = TrainingArguments("data", max_steps=2, use_cpu=True, **saving)
    rows = [{"input_ids": [1, 2], "labels": [1, 2]}]
    Trainer(model, arguments, train_dataset=rows).train()
    assert [path.name for path in Path("data").glob("checkpoint-*")] == ["checkpoint-2"]
    assert len(peft.load_peft_weights("data/checkpoint-2")) == 2
    assert list(Path("data").rglob("events.out.*"))


@scenario
def accelerate_states_and_offloading(tripwire):
    import accelerate
    import torch

    accelerator = accelerate.Accelerator(cpu=True)
    model = accelerator.prepare(torch.nn.Linear(1, 1))
    saved = model.weight.item()
    accelerator.save_state("data")
    torch.nn.init.zeros_(model.weight)
    accelerator.load_state("data")
    assert model.weight.item() == saved
    accelerate.disk_offload(model, "data/deep", execution_device="cpu")
    assert Path("data/deep/weight.dat").stat().st_size == 4


@scenario
def the_hub_is_out_of_reach(tripwire):
    import hf_xet
    import huggingface_hub

    assert huggingface_hub.constants.HF_HUB_OFFLINE
    huggingface_hub.save_torch_model(small_gpt(), "data")
    assert Path("data/model.safetensors").exists()
    stops(tripwire, "hf_xet", lambda: hf_xet.XetConfig())


@scenario
def lightning_checkpoints_and_loggers(tripwire):
    import lightning
    import torch
    import torchmetrics
    from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.mean = torch.nn.Linear(1, 1), torchmetrics.MeanMetric()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

        def training_step(self, batch, index):
            self.log("mean", self.mean(batch))
            return self.layer(batch).sum()

    loggers = [CSVLogger("data"), TensorBoardLogger("data", name="board")]
    trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", logger=loggers)
    trainer.fit(Model(), torch.ones(2, 1))
    trainer.save_checkpoint("model.pt")
    assert torch.load("model.pt")["global_step"] == 2
    for pattern in ("*.ckpt", "events.out.*", "hparams.yaml"):
        assert list(Path("data").rglob(pattern)), pattern


@scenario
def ipython_history_and_files(tripwire):
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell()
    shell.run_cell("%%writefile notes.txt\nnew", store_history=True).raise_error()
    shell.history_manager.end_session()
    assert Path("notes.txt").read_text() == "new\n"
    assert Path(shell.history_manager.hist_file).stat().st_size


@scenario
def native_writers_behind_pandas(tripwire):
    import pandas as pd

    table = pd.read_parquet("../table.parquet")
    table.assign(name=table.name.str.upper()).groupby("name").sum().to_csv("notes.txt")
    assert Path("notes.txt").read_text() == "name,loss\nA,3\n"
    for write in (table.to_parquet, table.to_feather, table.to_orc):
        stops(tripwire, "pyarrow", lambda write=write: write("model.pt"))
    stops(tripwire, "tables", lambda: table.to_hdf("model.pt", key="runs", mode="w"))


def run_scenarios(scratch):
    sandbox = Sandbox(Path(scratch), backstop=False)
    sandbox.install()
    outcomes = {}
    for name, function in SCENARIOS.items():
        sandbox.reset()
        sandbox.tripwire.armed, sandbox.tripwire.tripped = True, None
        try:
            function(sandbox.tripwire)
            sandbox.tripwire.check()
            outcomes[name] = "passed"
        except (Exception, UncoveredCall, pytest.fail.Exception):
            outcomes[name] = traceback.format_exc()
    return outcomes


def test_every_write_goes_to_the_overlay_or_ends_the_replay(tmp_path_factory):
    import pandas as pd

    root, scratch = tmp_path_factory.mktemp("user"), tmp_path_factory.mktemp("scratch")
    work = make_files(root)
    pd.DataFrame({"name": ["a", "a"], "loss": [1, 2]}).to_parquet(root / "table.parquet")
    before = snapshot(root)
    homes = dict.fromkeys(("HOME", "HF_HOME", "IPYTHONDIR", "XDG_CACHE_HOME"), str(root))
    ended = subprocess.run(
        [sys.executable, __file__, scratch],
        cwd=work,
        env={**os.environ, **homes, "PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr
    outcomes = json.loads(ended.stdout.splitlines()[-1])
    assert outcomes == dict.fromkeys(SCENARIOS, "passed"), "\n".join(outcomes.values())
    assert snapshot(root) == before


if __name__ == "__main__":
    print(f"\n{json.dumps(run_scenarios(sys.argv[1]))}", flush=True)
    os._exit(0)  # as the worker leaves, with no library's exit handler
