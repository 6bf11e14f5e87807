"""What the extension costs a heavy notebook, at a usual size and at ten times that.

heavy.py [PART ...]     empty, busy, attack, or one kind of notebook for `busy` (default: all)

Linux, Python 3.11+.
"""

import argparse
import os
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from statistics import median

from speed import apart, ms, row
from stopwatch import Notebook, megabytes

from ipy_autograd.session import Session

SETUP = "import torch\nfrom torch import nn\nw = torch.ones(3, requires_grad=True)"
FAULT = "y = w.exp()\ny += 1\ny.sum().backward()"
WEIGHTS = """blocks = range({size} // 100)
data = nn.ModuleList(nn.ParameterList(torch.ones(2) for _ in range(100)) for _ in blocks)
optimizer = torch.optim.SGD(data.parameters(), 0.1)"""
RECORDS = """class Record:
    def __init__(self, n):
        self.value, self.label = n % 7, str(n)
records = [Record(n) for n in range({size})]
splits = [torch.utils.data.Subset(records, range(n, {size}, 3)) for n in range(3)]
data = [torch.utils.data.DataLoader(split, collate_fn=len) for split in splits]"""
TREE = """data = [[[*map(str, range(100))] for _ in range(100)] for _ in range({size} // 10**4)]
a, b, c, d = ([data] for _ in range(4))"""
TABLE = """import pandas
data = pandas.DataFrame({{"text": pandas.Series(map(str, range({size})), dtype=object)}})"""
DATABASE = """import sqlite3
data = sqlite3.connect({path!r})
data.execute("create table log(n, text)")
data.execute('''with recursive c(n) as (select 1 union all select n + 1 from c where n < {{size}})
insert into log select n, zeroblob(100) from c''')"""
SLOW_STATE = """import time
class Slow:
    def __getstate__(self):
        time.sleep(1)
        return {{}}
data = [Slow() for _ in range({size})]"""
NAMES = """globals().update((f"t{{n}}", torch.ones(2, requires_grad=True)) for n in range({size}))
exec("def data(): return " + ", ".join(f"t{{n}}" for n in range({size})))"""
ATTRIBUTES = """import argparse
data = argparse.Namespace(**{{f"a{{n}}": [n] for n in range({size})}})"""
PAST_CELL = """def score_{n}(rows, scale={n}):
    total = sum(row * scale for row in rows if row > 0)
    return total / max(len(rows), 1)
data = score_{n}([1, 2, 3])"""

# The usual size, the cell that makes the values, and the names that the failing cell reads.
NOTEBOOKS = {
    "records": (300_000, RECORDS, "data, splits, records"),
    "dictionary": (300_000, "data = {{str(n): (n, n / 2) for n in range({size})}}", "data"),
    "tree": (1_000_000, TREE, "data, a, b, c, d"),
    "table": (500_000, TABLE, "data"),
    "text": (50_000_000, "data, raw = 'é' * {size}, b'e' * {size}", "data, raw"),
    "integers": (12_000_000, "data = torch.arange({size})", "data"),
    "weights": (10_000, WEIGHTS, "data, optimizer"),
    "names": (3_000, NAMES, "data"),
    "variables": (100_000, "globals().update((f'v{{n}}', [n]) for n in range({size}))", "v0"),
    "attributes": (100_000, ATTRIBUTES, "data"),
    "image": (4_000, "import PIL.Image\ndata = PIL.Image.new('RGB', (12_000, {size}))", "data"),
    "strided": (1_000, "import numpy\ndata = numpy.ones(({size}, 20_000))[:, ::2].T", "data"),
    "history": (1_000, "data = 0", "data"),
    "database": (300_000, DATABASE.format(path="log.db"), "data"),
    "memory-database": (300_000, DATABASE.format(path=":memory:"), "data"),
    "slow-state": (10, SLOW_STATE, "data"),
}

ATTACK_SETUP = """import psutil, torch
from torch import nn
net = nn.Sequential(nn.AvgPool2d(25), nn.Flatten(), nn.Linear(300, 10)).requires_grad_(False)
x, y = torch.rand(6, 3, 250, 250), torch.arange(6)
most = psutil.Process().memory_info().rss + (2500 << 20)"""
# A leak would take 18 GB in 4,000 steps, so the loop gives up in time.
ATTACK = """x_adv = x.clone().requires_grad_()
for step in range({steps}):
    nn.functional.cross_entropy(net(x_adv), y).backward()
    x_adv = (x_adv + 0.01 * x_adv.grad.sign()).clamp(0, 1).detach().requires_grad_()
    if step % 50 == 0 and psutil.Process().memory_info().rss > most:
        break"""


def cell_times(weights: int, cells: tuple[str, ...]) -> list[tuple[float, float]]:
    """Seconds for each cell, loaded and not, measured in turns."""
    notebook = Notebook()
    notebook.run(SETUP, WEIGHTS.format(size=weights))
    times = {(cell, magic): [] for cell in cells for magic in ("load_ext", "unload_ext")}
    for _ in range(10):
        for (cell, magic), found in times.items():
            notebook.magic(magic)
            found += [notebook.run(cell) for _ in range(20)]
    return [(median(times[c, "load_ext"]), median(times[c, "unload_ext"])) for c in cells]


def empty() -> None:
    print("A healthy cell against the plain shell, median of 200")
    for weights in (10_000, 100_000):
        blank, mention = apart(cell_times, weights, ("pass", "kept = data, optimizer"))
        ratio = blank[0] / blank[1]
        figure = f"{ratio:.2f}x ({1000 * blank[0]:.2f} ms)"
        row(f"empty, {weights:,} weights", figure, "at most 1.5x", ratio <= 1.5)
        row("  one that names the model", f"{1000 * (mention[0] - mention[1]):+.2f} ms")


def busy_times(kind: str, size: int) -> tuple[float, float]:
    """Seconds from the error to a free kernel, and those that `%%gradcheck` adds before a cell."""
    _, setup, names = NOTEBOOKS[kind]
    notebook = Notebook()
    notebook.run(SETUP, setup.format(size=size))
    notebook.result.raise_error()
    if kind == "history":  # as if the extension were loaded late in a long session
        past = [PAST_CELL.format(n=n) for n in range(size)]
        notebook.shell.history_manager.input_hist_raw.extend(past)
        notebook.shell.execution_count += size
    notebook.run("%load_ext ipy_autograd", "import time")
    notebook.moments = {}
    notebook.shell.run_cell(f"kept = {names}\n{FAULT}", store_history=True)
    after_error = time.perf_counter() - notebook.moments["error"]
    Session.current.cancel()
    began = time.perf_counter()
    cell = f"%%gradcheck\nstarted = time.perf_counter()\nkept = {names}"
    notebook.shell.run_cell(cell, store_history=True).raise_error()
    notebook.magic("unload_ext")
    return after_error, notebook.shell.user_ns["started"] - began


def busy(kinds: Iterable[str] = NOTEBOOKS) -> None:
    print("The kernel is busy after a session's first error, and before a %%gradcheck cell")
    for kind in kinds:
        for size in (NOTEBOOKS[kind][0], 10 * NOTEBOOKS[kind][0]):
            times = apart(busy_times, kind, size)
            row(f"{kind}, {size:,}", " and ".join(map(ms, times)), "at most 3 s", max(times) <= 3)


def attack_growth(steps: int, header: str) -> tuple[float, bool]:
    """The rise in the kernel's peak megabytes, and whether the loop came to its end."""
    notebook = Notebook()
    notebook.run("%load_ext ipy_autograd", ATTACK_SETUP)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = megabytes(os.getpid(), "VmRSS")
    notebook.shell.run_cell(header + ATTACK.format(steps=steps), store_history=True).raise_error()
    growth = megabytes(os.getpid(), "VmHWM") - before
    notebook.magic("unload_ext")
    return growth, notebook.shell.user_ns["step"] == steps - 1


def attack() -> None:
    print("An attack loop with a new 4.5 MB leaf each step: the rise in peak memory")
    for steps in (400, 4000):
        plain, _ = apart(attack_growth, steps, "")
        checked, has_ended = apart(attack_growth, steps, "%%gradcheck\n")
        figure = f"{checked:.0f} MB against {plain:.0f} MB{'' if has_ended else ', given up'}"
        is_met = has_ended and checked - plain <= 200
        row(f"{steps:,} steps under %%gradcheck", figure, "at most +200 MB", is_met)


SECTIONS = {job.__name__: job for job in (empty, busy, attack)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = SECTIONS | {kind: partial(busy, [kind]) for kind in NOTEBOOKS}
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    chosen = parser.parse_args().parts or SECTIONS
    if unknown := set(chosen) - set(parts):
        parser.error(f"no such part: {min(unknown)}")
    start = time.perf_counter()
    for name in chosen:
        parts[name]()
        print()
    print(f"Measured in {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
