"""Copies a SQLite connection, with no commit, no rollback and no lock that the user lacks."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from ipy_autograd.snapshot.budget import Budget, TooLarge

MOST_DUMPED_BYTES = 2 << 20


class Database(NamedTuple):
    """A file, or else the script that fills a database in memory."""

    path: str
    script: str
    lacks_changes: bool
    isolation_level: Any
    row_factory: Any
    text_factory: Any


def is_connection(kind: type) -> bool:
    sqlite = sys.modules.get("_sqlite3")
    return sqlite is not None and issubclass(kind, sqlite.Connection)


def take(connection: Any, budget: Budget) -> Database | None:
    """A file is opened again in the overlay. What no file holds is dumped, if all is small."""
    sqlite = sys.modules["_sqlite3"]
    if type(connection) is not sqlite.Connection:
        return None
    try:
        settings = connection.isolation_level, connection.row_factory, connection.text_factory
        with _plain_rows(connection):
            path = connection.execute("pragma database_list").fetchall()[0][2]
            is_unsaved = not path or _has_written(connection, path)
            if is_unsaved and _size(connection) <= MOST_DUMPED_BYTES:
                return Database(":memory:", _dump(connection, budget), False, *settings)
        if path and os.path.getsize(path) > budget.most_bytes:  # each trial copies the file
            raise TooLarge
    except (sqlite.Error, OSError):  # it is closed, another thread's, or its file is gone
        return None
    return Database(path, "", is_unsaved, *settings) if path else None


def connect(database: Database) -> Any:
    import sqlite3

    connection = sqlite3.connect(database.path, isolation_level=database.isolation_level)
    connection.executescript(f"pragma synchronous = off; {database.script}")
    connection.row_factory, connection.text_factory = database.row_factory, database.text_factory
    return connection


@contextmanager
def _plain_rows(connection: Any) -> Iterator[None]:
    """The factories are the user's code, and `iterdump` cannot read what they make."""
    factories = connection.row_factory, connection.text_factory
    try:
        connection.row_factory, connection.text_factory = None, str
        yield
    finally:
        connection.row_factory, connection.text_factory = factories


def _has_written(connection: Any, path: str) -> bool:
    """A transaction that has only begun holds no lock, and would keep the one that a read takes."""
    has_log = os.path.exists(path + "-wal") and connection.total_changes
    return connection.in_transaction and bool(has_log or os.path.exists(path + "-journal"))


def _size(connection: Any) -> int:
    ((pages,),) = connection.execute("pragma page_count")
    ((page_size,),) = connection.execute("pragma page_size")
    return pages * page_size


def _dump(connection: Any, budget: Budget) -> str:
    lines = []
    with closing(connection.iterdump()) as dump:
        for line in dump:
            budget.check(0)
            lines.append(line)
    return "\n".join(lines)
