"""Copies an object from what it stores, so that its pickling code does not run in the kernel.

A `__getstate__` or `__reduce__` may close a handle or empty a cache. The worker calls it on the
copy, and only if something in that could not be copied.
"""

from __future__ import annotations

import copy
import copyreg
import sys
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from types import (
    BuiltinFunctionType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any

from ipy_autograd.snapshot.uncopied import Uncopied
from ipy_autograd.source.ownership import is_users_file

REDUCERS = ("__reduce_ex__", "__reduce__")
HOOKS = (*REDUCERS, "__getstate__", "__getnewargs__", "__getnewargs_ex__")
# What pickle asks of any object, and of a container.
LOOKUPS, READERS = ("__getattribute__", "__getattr__", "__class__"), ("__iter__", "items")
# Their objects wrap native state, which only their own pickling code can read.
TRUSTED = sys.stdlib_module_names | {
    *("torch", "numpy", "pandas", "scipy", "sklearn", "matplotlib", "PIL"),
    *("transformers", "datasets", "sentencepiece", "cloudpickle", "ipy_autograd"),
}
MAPPINGS, COLLECTIONS = (dict, OrderedDict, defaultdict), (list, deque, set)
IMMUTABLE = (tuple, frozenset, str, bytes, int, float)
HEAP_TYPE, IMMUTABLE_TYPE = 1 << 9, 1 << 8


class Way(Enum):
    PLAIN = auto()  # pickle reads its attributes, and runs nothing
    OWN = auto()  # its pickling code is native or trusted
    RAW = auto()
    NONE = auto()


_ways: weakref.WeakKeyDictionary[type, Way] = weakref.WeakKeyDictionary()
_damaged: list[Any] = []
_twins: list[Any] = []


def forget_classes() -> None:
    """Call it before each snapshot: a class may have been given new methods since the last."""
    _ways.clear()


def way_to_copy(kind: type) -> Way:
    if (way := _ways.get(kind)) is None:
        way = _ways[kind] = _choose_way(kind)
    return way


def has_foreign_hooks(kind: type) -> bool:
    registered = copyreg.dispatch_table.get(kind)
    return any(map(_is_foreign, (registered, *_methods(kind, HOOKS))))


def _choose_way(kind: type) -> Way:
    base, has_hooks = _native_base(kind), has_foreign_hooks(kind)
    can_be_taken = base in (object, *MAPPINGS, *COLLECTIONS, *IMMUTABLE) or issubclass(kind, Enum)
    asked = LOOKUPS if base is object else LOOKUPS + READERS
    if can_be_taken and (has_hooks or any(map(_is_foreign, _methods(kind, asked)))):
        return Way.RAW
    if has_hooks:
        return Way.NONE
    is_plain = base is object is not kind and not _methods(kind, (*HOOKS, "__slots__"))
    return Way.PLAIN if is_plain and kind not in copyreg.dispatch_table else Way.OWN


def _methods(kind: type, names: tuple[str, ...]) -> list[Any]:
    """Those of every base too, since one may call another."""
    return [
        vars(base)[name] for base in kind.__mro__[:-1] for name in names if vars(base).get(name)
    ]


def _is_foreign(method: Any) -> bool:
    if type(method) is property:
        method = method.fget
    if type(method) is not FunctionType:
        return False
    module, file = (method.__globals__.get(key) for key in ("__name__", "__file__"))
    if str(module).split(".")[0] not in TRUSTED or (file and is_users_file(file)):
        return not str(module).startswith("ipy_autograd.")
    return _is_foreign(vars(method).get("__wrapped__"))


def _native_base(kind: Any) -> Any:
    """The class that decides what an instance holds, other than attributes."""
    while kind.__flags__ & (HEAP_TYPE | IMMUTABLE_TYPE) == HEAP_TYPE:
        if type(vars(kind).get("__new__")) is BuiltinFunctionType:
            break
        kind = kind.__base__
    return kind


def by_name(value: Any) -> Any:
    """How to find an object of which there must be only one, or None for any other."""
    kind = type(value)
    if issubclass(kind, Enum):
        return kind, (_attributes(value)["_value_"],)
    module = sys.modules.get(kind.__module__)
    if kind.__module__ == "__main__" or type(module) is not ModuleType:
        return None
    names = (name for name, item in list(vars(module).items()) if item is value)
    name = next(names, None) if _methods(kind, REDUCERS) else None
    return name and (getattr, (module, name))


def take(value: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The arguments of `make`, and the state for `fill`."""
    kind, base = type(value), _native_base(type(value))
    arguments: tuple[Any, ...] = ()
    items: list[Any] = []
    if base in (tuple, frozenset):
        arguments = (list(base.__iter__(value)),)
    elif base in IMMUTABLE:
        arguments = base.__getnewargs__(value)
    elif base in MAPPINGS:
        items = list(base.items(value))
    elif base in COLLECTIONS:
        items = list(base.__iter__(value))
    setting = None
    if base in (defaultdict, deque):
        setting = vars(base)["maxlen" if base is deque else "default_factory"].__get__(value)
    return (kind, *arguments), (_attributes(value), _slot_values(value), items, setting)


def make(kind: type, *arguments: Any) -> Any:
    return _native_base(kind).__new__(kind, *arguments)


def fill(target: Any, state: tuple[tuple[Any, ...], bool]) -> None:
    (attributes, slots, items, setting), is_damaged = state
    base = _native_base(type(target))
    _set_stored(target, attributes, slots)
    if base is defaultdict:
        base.__init__(target, setting)
    if base in MAPPINGS:
        for key, item in items:
            base.__setitem__(target, key, item)
    elif base is deque:
        base.__init__(target, items, setting)
    elif base in COLLECTIONS:
        base.__init__(target, items)
    if is_damaged and has_foreign_hooks(type(target)):
        _damaged.append(target)


@contextmanager
def mending() -> Iterator[None]:
    """Once all is loaded, let each object that lacks a part drop it, and make it again."""
    _damaged.clear()
    _twins.clear()
    yield
    Uncopied.may_be_closed = True
    try:
        for target in _damaged:
            with suppress(Exception):  # the part then stays missing, and says so if it is used
                twin = copy.copy(target)
                if type(twin) is type(target):
                    _set_stored(target, _attributes(twin), _slot_values(twin))
                    _twins.append(twin)  # its `__del__` would close what it has just opened
    finally:
        Uncopied.may_be_closed = False
        _damaged.clear()


def _dict_slot(kind: type) -> GetSetDescriptorType | None:
    slots = (vars(base).get("__dict__") for base in kind.__mro__)
    return next((slot for slot in slots if type(slot) is GetSetDescriptorType), None)


def _attributes(value: Any) -> Any:
    slot = _dict_slot(type(value))
    return slot and slot.__get__(value)


def _slots(kind: type) -> dict[str, MemberDescriptorType]:
    members = (vars(base).items() for base in reversed(kind.__mro__) if "__slots__" in vars(base))
    return {k: v for items in members for k, v in items if type(v) is MemberDescriptorType}


def _slot_values(value: Any) -> dict[str, Any]:
    values = {}
    for name, slot in _slots(type(value)).items():
        with suppress(AttributeError):  # it is empty
            values[name] = slot.__get__(value)
    return values


def _set_stored(target: Any, attributes: Any, values: dict[str, Any]) -> None:
    """The dictionary itself is put in, since other objects may share it."""
    if attributes is not None and (dict_slot := _dict_slot(type(target))):
        dict_slot.__set__(target, attributes)
    slots = _slots(type(target))
    for name in _slot_values(target):
        slots[name].__delete__(target)
    for name, value in values.items():
        if name in slots:
            slots[name].__set__(target, value)
        else:  # cloudpickle gives a copied class a dictionary in place of its slots
            _attributes(target)[name] = value
