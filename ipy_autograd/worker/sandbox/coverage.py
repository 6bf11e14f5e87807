"""Which libraries can be replayed where there is no backstop."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable

# Parts of the standard library that reach files or the desktop from native code.
_NATIVE_STDLIB = frozenset(
    {
        *("ctypes", "curses", "dbm", "msilib", "msvcrt", "readline", "shelve", "syslog"),
        *("tkinter", "turtle", "winreg", "winsound"),
        *("_ctypes", "_curses", "_dbm", "_gdbm", "_tkinter", "_winapi"),
    }
)
# The tests run the writers of each with the backstop off.
_TESTED = frozenset(
    {
        *("torch", "numpy", "pandas", "sklearn", "matplotlib", "mpl_toolkits", "PIL", "tqdm"),
        *("IPython", "einops", "timm", "torchvision", "tensorboard"),
        *("transformers", "tokenizers", "safetensors", "peft", "accelerate", "huggingface_hub"),
        *("lightning", "lightning_fabric", "pytorch_lightning", "torchmetrics"),
    }
)
# These have no native writer. Their objects lie inside those of the libraries above.
_INNER_PARTS = frozenset(
    {
        *("cycler", "dateutil", "fsspec", "functorch", "jinja2", "kernels", "kiwisolver"),
        *("lightning_utilities", "packaging", "pyparsing", "pytz", "regex", "rich"),
    }
)
_COVERED = (sys.stdlib_module_names - _NATIVE_STDLIB) | _TESTED | _INNER_PARTS

# Native code that covered libraries call to compute or parse, and never to write a user's file.
_HELPERS = (
    *("bottleneck", "ml_dtypes", "numexpr", "optree", "scipy", "gmpy2", "flint"),
    *("contourpy", "fontTools", "sentencepiece", "tiktoken", "xxhash"),
    *("google.protobuf", "google._upb", "markupsafe", "orjson", "pydantic_core", "tomli", "yaml"),
    *("brotli", "_brotli", "charset_normalizer", "lz4", "simplejson", "zstandard"),
    *("cuda", "psutil", "triton", "wcwidth", "wrapt"),
)
# pandas keeps its strings in Arrow's arrays, so only pyarrow's ways to write are kept out.
_ARROW_IN_MEMORY = re.compile(r"pyarrow(\.(lib|types|_?compute|pandas_compat|util|vendored.*))?")
_ARROW_WRITERS = re.compile(r"OSFile|output_stream|.*memory_?map.*|.*Writer|.*OutputStream", re.I)


def uncovered(modules: Iterable[str]) -> list[str]:
    """The top-level names, sorted, whose native writers the overlay is not known to cover.

    pyarrow is left to the tripwire, which tells its readers from its writers.
    """
    return sorted({module.partition(".")[0] for module in modules} - _COVERED - {"pyarrow"})


def may_be_called(module: str) -> bool:
    """Whether the covered libraries may call anything in this module."""
    package = module.partition(".")[0]
    if package in _COVERED or package in sys.stdlib_module_names:
        return True
    return package in _HELPERS or ".".join(module.split(".")[:2]) in _HELPERS


def only_reads(module: str, name: str, caller: str) -> bool:
    """Whether a call of this name is safe, in a module that is not safe as a whole."""
    if module.partition(".")[0] != "pyarrow":
        return False
    if caller.partition(".")[0] == "pyarrow" or name.startswith("read_"):
        return True
    if _ARROW_IN_MEMORY.fullmatch(module):
        return not _ARROW_WRITERS.fullmatch(name)
    return False
