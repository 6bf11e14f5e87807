"""What stands in a replay for a value that could not be copied."""

from __future__ import annotations

from typing import Any, ClassVar

from ipy_autograd.model.message import Message


class NotCopied(Exception):
    """The replay used something that could not be copied."""


class Uncopied:
    """Refuses to be used. While it `may_be_closed`, it passes for an open handle."""

    may_be_closed: ClassVar[bool] = False

    def __init__(self, reason: Message) -> None:
        self._reason = reason

    def _refuse(self, *args: Any) -> Any:
        raise NotCopied(self._reason)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self.may_be_closed and name in ("close", "flush"):
            return lambda: None
        return self._refuse()

    def __bool__(self) -> bool:
        return self.may_be_closed or self._refuse()

    __call__ = __iter__ = __next__ = __enter__ = __exit__ = __getitem__ = __len__ = _refuse


class _UncopiedItem(Uncopied):
    """An item is data, so it must not pass for a different number or word either."""

    __eq__ = __ne__ = __hash__ = __str__ = __format__ = Uncopied._refuse


def pad(head: list[Any], state: tuple[int, Message]) -> None:
    """Bring the first items of a list to the length of the whole."""
    length, reason = state
    head += [_UncopiedItem(reason)] * (length - len(head))
