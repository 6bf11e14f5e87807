"""Sends native code that opens files by name (torch, Hugging Face, SQLite) to the overlay."""

from __future__ import annotations

import errno
import functools
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextvars import ContextVar
from types import ModuleType
from typing import Any, NamedTuple
from urllib.parse import parse_qs, quote, unquote, urlsplit

from ipy_autograd.worker.sandbox.files import Files
from ipy_autograd.worker.sandbox.overlay import copy_bytes
from ipy_autograd.worker.sandbox.patching import Builtin, replace_everywhere

READ = os.O_RDONLY
WRITE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
UPDATE = os.O_RDWR | os.O_CREAT

# safetensors hands the location that it got on to torch, which must not look it up again.
_located: ContextVar[str | None] = ContextVar("located", default=None)


class Opener(NamedTuple):
    """A native callable and the argument that names its file."""

    name: str
    position: int
    keyword: str
    flags: int | None  # None for a memory map, which writes if it is `shared`


_OPENERS = {
    "torch": (
        Opener("_C.PyTorchFileWriter.__init__", 1, "file_name", WRITE),
        Opener("_C.PyTorchFileReader.__init__", 1, "file_name", READ),
        Opener("_C.ScriptModule.save", 1, "filename", WRITE),
        Opener("_C.ScriptModule._save_for_mobile", 1, "filename", WRITE),
        Opener("_C.ScriptFunction.save", 1, "filename", WRITE),
        Opener("_C._save_jit_module", 1, "filename", WRITE),
        Opener("_C.import_ir_module", 1, "filename", READ),
        Opener("_C._autograd._ProfilerResult.save", 1, "path", WRITE),
        Opener("from_file", 0, "filename", None),
        Opener("UntypedStorage.from_file", 0, "filename", None),
    ),
    "torchvision.io.image": (
        Opener("torch.ops.image.write_file", 0, "filename", WRITE),
        Opener("torch.ops.image.read_file", 0, "filename", READ),
    ),
    "safetensors": (
        Opener("serialize_file", 1, "filename", WRITE),
        Opener("safe_open", 0, "filename", READ),
    ),
    "tokenizers": (
        Opener("Tokenizer.save", 1, "path", WRITE),
        Opener("Tokenizer.from_file", 0, "path", READ),
    ),
}


def patches(files: Files) -> dict[str, Callable[[ModuleType], None]]:
    """For each module, what to do once it is imported."""
    table: dict[str, Callable[[ModuleType], None]] = {
        module: functools.partial(_redirect_all, files, openers)
        for module, openers in _OPENERS.items()
    }
    return {
        **table,
        "_sqlite3": functools.partial(_patch_sqlite, files),
        "tokenizers.tokenizers": _patch_vocabularies,
        "tensorboard.compat": _keep_tensorflow_out,
    }


def database_file(database: Any) -> str | None:
    """The file that SQLite would open under this name, if any."""
    name = os.fsdecode(database)
    if name.startswith("file:"):
        parts = urlsplit(name)
        if parse_qs(parts.query).get("mode") == ["memory"]:
            return None
        name = unquote(parts.path)
        if os.path.splitdrive(name[1:])[0] and name.startswith("/"):
            name = name[1:]
    return None if name in ("", ":memory:") else name


def _redirect_all(files: Files, openers: tuple[Opener, ...], module: ModuleType) -> None:
    for opener in openers:
        *route, name = opener.name.split(".")
        holder: Any = module
        for step in route:
            holder = getattr(holder, step, None)
        original = getattr(holder, name, None)
        if original is None:  # Versions differ in what they have.
            continue
        redirected = _redirect(files, opener, original)
        is_method = isinstance(holder, type) and opener.position > 0
        setattr(holder, name, redirected if is_method else Builtin(original, redirected))


def _redirect(files: Files, opener: Opener, original: Any) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        positional, flags = list(args), opener.flags
        if flags is None:
            shared = args[1] if len(args) > 1 else kwargs.get("shared")
            flags = UPDATE if shared else READ
        by_position = len(args) > opener.position
        where: Any = positional if by_position else kwargs
        key = opener.position if by_position else opener.keyword
        path = args[opener.position] if by_position else kwargs.get(opener.keyword)
        if not isinstance(path, str | bytes | os.PathLike) or (
            flags == READ and os.fsdecode(path) == _located.get()
        ):
            return original(*args, **kwargs)
        where[key] = files.location(path, flags)
        outer = _located.set(where[key])
        try:
            return original(*positional, **kwargs)
        finally:
            _located.reset(outer)

    return call


def _patch_vocabularies(module: Any) -> None:
    """A tokenizer's model is given a folder, and chooses the names of its files itself."""
    original = module.models.Model.save

    def save(model: Any, folder: str, *args: Any, **kwargs: Any) -> list[str]:
        with tempfile.TemporaryDirectory() as private:
            written = original(model, private, *args, **kwargs)
            targets = [os.path.join(folder, os.path.relpath(path, private)) for path in written]
            return list(map(shutil.copyfile, written, targets))

    module.models.Model.save = save


def _keep_tensorflow_out(module: ModuleType) -> None:
    """TensorBoard writes through TensorFlow's native files, unless this module exists."""
    name = f"{module.__name__}.notf"
    sys.modules[name] = ModuleType(name)


def _patch_sqlite(files: Files, module: Any) -> None:
    original = module.connect

    def authorize(action: int, name: str | None, *_: object) -> int:
        # ATTACH and VACUUM INTO name a file inside the SQL, where it cannot be redirected.
        if action == module.SQLITE_ATTACH and (name is None or database_file(name)):
            return module.SQLITE_DENY
        return module.SQLITE_OK

    def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
        name = os.fsdecode(database)
        # Many builds of SQLite read a name that starts with "file:" as a URI, asked or not.
        path = database_file(name)
        if path is not None:
            query = urlsplit(name).query if name.startswith("file:") else ""
            try:
                name = _private_database(files, path, query)
            except OSError as error:
                raise module.OperationalError("unable to open database file") from error
            if query:
                name = f"file:{quote(name.replace(os.sep, '/'), safe='/:')}?{query}"
                args, kwargs = args[:6], {**kwargs, "uri": True}
        connection = original(name, *args, **kwargs)
        connection.set_authorizer(authorize)
        return connection

    replace_everywhere({original: connect})


def _private_database(files: Files, path: str, query: str) -> str:
    """Copy even for a reader, who would write to the index of a write-ahead log."""
    overlay = files.overlay
    place = overlay.find(path)
    if not place.mode() and parse_qs(query).get("mode") in (["ro"], ["rw"]):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    if place.mode() and not overlay.owns(place.location):
        location = overlay.writable(place)
        for suffix in ("-wal", "-journal"):
            log = overlay.find(place.path + suffix)
            if log.mode():
                copy_bytes(log.existing(), location + suffix)
        return location
    return place.existing() if place.mode() else files.location(path, UPDATE)
