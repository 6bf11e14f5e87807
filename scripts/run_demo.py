"""Runs demo.ipynb from top to bottom, and prints its errors, cards and results."""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbformat import NotebookNode

DEMO = Path(__file__).parents[1] / "demo.ipynb"
PATIENCE_S = 300
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def execute(notebook: NotebookNode) -> None:
    """In this very Python, whichever one the user's own `python3` kernel stands for."""
    kernels = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(
            notebook,
            km=kernels,
            timeout=PATIENCE_S,
            startup_timeout=PATIENCE_S,
            extra_arguments=["--Autograd.time_limit=60"],  # for a slow or busy machine
            record_timing=False,
            on_cell_executed=show,
        ).execute(cwd=folder, cleanup_kc=True)


def show(cell: NotebookNode, **_: object) -> None:
    tags = cell.metadata.get("tags", ())
    if not tags:
        return
    heading = f"In[{cell.execution_count}], {tags[0]}"
    print(f"\n{heading:-^100}\n{cell.source}\n")
    for output in cell.outputs:
        print(text_of(output).rstrip(), end="\n\n", flush=True)


def text_of(output: NotebookNode) -> str:
    if output.output_type == "error":
        return COLOUR.sub("", "\n".join(output.traceback))
    return output.text if output.output_type == "stream" else output.data["text/plain"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", action="store_true", help="store the outputs in the notebook")
    save = parser.parse_args().save
    notebook = nbformat.read(DEMO, as_version=4)
    execute(notebook)
    if save:
        saved = nbformat.writes(notebook)
        for folder in (sys.prefix, str(DEMO.parent), tempfile.gettempdir()):
            if folder in saved:
                sys.exit(f"Not saved: an output holds the local path {folder}.")
        nbformat.write(notebook, DEMO)


if __name__ == "__main__":
    main()
