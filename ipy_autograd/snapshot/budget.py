"""The limits on what a snapshot may take, in bytes and in seconds."""

from __future__ import annotations

import time
from typing import IO, Any

from ipy_autograd.model.message import Message, message
from ipy_autograd.model.settings import Limits, raise_limit

# What the kernel may spend on one error. The larger share is for a user who waits in any case.
SHARE_OF_TIME_LIMIT, SHARE_WHILE_WAITING, LEAST_S = 1 / 6, 1 / 3, 2.0
BYTES_PER_S = 1 << 30  # a guess at writing, so that time is kept for the numbers of tensors
SMALL_BYTES, CHUNK_BYTES = 1 << 12, 16 << 20


class TooLarge(Exception):
    pass


class TooSlow(Exception):
    pass


def seconds_allowed(limits: Limits, can_update: bool) -> float:
    share = SHARE_OF_TIME_LIMIT if can_update else SHARE_WHILE_WAITING
    return max(share * limits.time_limit, LEAST_S)


def why_refused(name: str, error: type[Exception], limits: Limits) -> Message:
    if error is TooLarge:
        return message(
            "`{name}` goes past the copy limit of {limit} MB. {advice}",
            name=name,
            limit=limits.copy_limit_mb,
            advice=raise_limit("copy_limit_mb", max(limits.copy_limit_mb, 1)),
        )
    if error is TooSlow:
        return message(
            "`{name}` takes too long to copy, with a time limit of {limit:g} s. {advice}",
            name=name,
            limit=limits.time_limit,
            advice=raise_limit("time_limit", max(limits.time_limit, 15)),
        )
    return message("`{name}` cannot be copied ({error}).", name=name, error=error.__name__)


class Budget:
    """A file that refuses bytes past the limit or the deadline. With no `file`, it only counts."""

    def __init__(self, file: IO[bytes] | None, most_bytes: int, deadline: float) -> None:
        self._file, self._bytes_left, self._deadline = file, most_bytes, deadline
        self.most_bytes, self._unwritten = most_bytes, 0
        self.start_value(1.0)

    def start_value(self, share: float, share_of_bytes: float = 1.0) -> None:
        """Give the next value these shares of the time and of the bytes that are left."""
        self._bytes_kept = (1 - share_of_bytes) * self._bytes_left
        self._seconds_kept = (1 - share) * max(self._deadline - self.clock(), 0)

    def clock(self) -> float:
        """The time, as it will be once the reserved bytes are written."""
        return time.perf_counter() + self._unwritten / BYTES_PER_S

    def seconds_left(self) -> float:
        return self._deadline - self._seconds_kept - self.clock()

    def check(self, size: int, slowness: float = 1) -> None:
        if size > max(self._bytes_left - self._bytes_kept, 0):
            raise TooLarge
        if slowness * size / BYTES_PER_S > self.seconds_left():
            raise TooSlow

    def reserve(self, size: int) -> None:
        """Count bytes that are written later."""
        self.check(size)
        self._bytes_left -= size
        self._unwritten += size

    def write(self, data: Any) -> None:
        view = memoryview(data.raw() if hasattr(data, "raw") else data)
        size = view.nbytes if view.nbytes > SMALL_BYTES else 0  # imports fit even at the limit
        if self._file is None:
            self.reserve(size)
            return
        self.check(size)
        self._bytes_left -= size
        for start in range(0, view.nbytes, CHUNK_BYTES):
            self.check(0)
            self._file.write(view[start : start + CHUNK_BYTES])
