"""The dispatch mode that skips each operation on large tensors, and notes its term instead."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from ipy_autograd.torch_compat import hollow, private
from ipy_autograd.torch_compat.dispatch import DispatchMode
from ipy_autograd.torch_compat.tensors import is_wrapper
from ipy_autograd.worker.replay.shapes.layouts import results_of
from ipy_autograd.worker.replay.shapes.numbering import terms_of, update_statistics
from ipy_autograd.worker.replay.shapes.operators import COPIES, LOOKUPS, READS, Call, describe, thaw
from ipy_autograd.worker.replay.shapes.reads import Reads
from ipy_autograd.worker.replay.shapes.terms import (
    Content,
    Layout,
    fills_its_storage,
    overlaps_itself,
)


class NeedsValues(BaseException):
    """Shapes cannot stand for what the code does. No `except` of the user's catches it."""


class ShapesOnly(DispatchMode):
    """Autograd works above it as usual, so graphs, views and version counters are the real ones."""

    def __init__(self, reads: Reads) -> None:
        super().__init__()
        self._terms, self._reads = reads.terms, reads

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (operator := describe(op)) is None:
            raise NeedsValues
        with private.unobserved():
            if hollow.is_own_read or operator.is_layout_only and not operator.is_composite:
                return op(*args, **kwargs)
            call = Call.of(op, operator, args, kwargs)
            if _is_computed(call):
                return _computed(call)
            if operator.is_composite:
                with self:
                    return op.decompose(*args, **kwargs)
            is_strided = kwargs.get("layout") in (None, torch.strided)
            if not is_strided or not all(map(_is_plain, call.tensors)) or "sparse" in operator.name:
                raise NeedsValues
            if operator.name in READS:
                return self._read(call.tensors)
            return self._write(call) if operator.writes else self._make(call)

    def _read(self, tensors: list[Tensor]) -> Any:
        if len(tensors) == 1:
            return self._reads.number(tensors[0])
        first, second = map(self._reads.note, tensors)
        return first is second or self._reads.decide(False)

    def _make(self, call: Call) -> Any:
        results, on_meta = results_of(call), call.on_meta()
        terms = terms_of(self._terms, call, results.layouts)
        outputs = []
        for term, layout, reach in zip(terms, results.layouts, results.reaches):
            output = hollow.flat(reach, layout.dtype, on_meta)
            outputs.append(output := output.as_strided(layout.shape, layout.stride))
            if reach:
                hollow.set_content(output, _copied(call, output) or Content(term, layout))
        if terms:
            update_statistics(self._terms, call, terms[0])
        result = thaw(results.frozen, iter(outputs))
        return tuple(result) if call.operator.has_several_results else result

    def _write(self, call: Call) -> Any:
        written, is_in_place = call.written(), call.operator.is_in_place
        is_method = is_in_place and isinstance(call.args[0], Tensor)
        if is_method and _is_refused_for_overlap(call):
            return call.op(*call.args, **call.kwargs)  # it raises before it computes
        if is_method:
            results_of(call)
        elif not is_in_place:
            call = _without_out(call, written)
        terms = terms_of(self._terms, call, tuple(map(Layout.of, written)))
        for tensor, term in zip(written, terms):
            if content := _copied(call, tensor):
                hollow.set_content(tensor, content)
            elif tensor.numel():
                self._terms.write(tensor, term)
        _count_writes(call)
        if is_in_place:
            return call.args[0] if is_method else None
        return tuple(written) if call.operator.has_several_results else written[0]


def _is_computed(call: Call) -> bool:
    """Small tensors, integers and masks keep their numbers until they meet a hollow tensor."""
    operator, tensors = call.operator, call.tensors
    if call.on_meta() or any(tensor.is_meta for tensor in tensors):
        return False
    if operator.is_like or not tensors:
        return not _makes_large_floats(call)
    for tensor in tensors:
        if hollow.is_hollow(tensor):
            return False
        is_large = tensor.numel() > hollow.MOST_ELEMENTS and tensor.is_floating_point()
        if is_large and operator.name not in LOOKUPS and _is_plain(tensor):
            return False
    return True


def _makes_large_floats(factory: Call) -> bool:
    like = next(iter(factory.tensors), None)
    size = next((given for given in factory.args if isinstance(given, (list, tuple))), None)
    if size is None:
        size = () if like is None else like.shape
    dtype = factory.kwargs.get("dtype") or (torch.float32 if like is None else like.dtype)
    is_float = dtype.is_floating_point and not factory.operator.name.startswith("randint")
    return is_float and math.prod(size) > hollow.MOST_ELEMENTS


def _computed(call: Call) -> Any:
    result = call.op(*call.args, **call.kwargs)
    if "empty" in call.operator.name and _is_plain(result) and not result.is_quantized:
        result.zero_()  # what the memory held before differs from trial to trial
    _count_writes(call)
    return result


def _is_plain(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested and not is_wrapper(tensor)


def _count_writes(call: Call) -> None:
    """Under a dispatch mode, torch 2.14 leaves the version counters of a list of tensors alone."""
    if call.operator.name.startswith("_foreach"):
        increment_version([tensor for tensor in call.written() if not tensor.is_inference()])


def _without_out(call: Call, targets: list[Tensor]) -> Call:
    """A call with `out=` resizes its targets, and has the terms of the call without."""
    names = {name for _, name in call.operator.writes}
    if not names <= call.kwargs.keys():  # it writes an argument and has results besides
        raise NeedsValues
    for target, layout in zip(targets, results_of(call).layouts):
        if target.shape != layout.shape:
            target.data = hollow.flat(layout.reach, target.dtype, target.is_meta).view(layout.shape)
    kwargs = {name: value for name, value in call.kwargs.items() if name not in names}
    return Call.of(None, call.operator, call.args, kwargs)


def _copied(call: Call, target: Tensor) -> Content | None:
    """A copy of a whole storage holds what that held, even if it is made byte by byte."""
    if call.operator.name not in COPIES:
        return None
    source = call.tensors[-1]
    is_whole = fills_its_storage(source) and fills_its_storage(target)
    is_alike = is_whole and Layout.of(source) == Layout.of(target)
    return hollow.content_of(source) if is_alike else None


def _is_refused_for_overlap(call: Call) -> bool:
    name, (target, *others) = call.operator.name, call.tensors
    is_checked = name == "copy" or call.operator.is_pointwise and "fill" not in name
    if target.is_meta or not is_checked:
        return False
    storage = target.untyped_storage()
    aliases = (other for other in others if other.untyped_storage() is storage)
    return overlaps_itself(target) or any(_overlap_in_part(target, alias) for alias in aliases)


def _overlap_in_part(first: Tensor, second: Tensor) -> bool:
    """torch tells only for tensors without gaps."""
    a, b = Layout.of(first), Layout.of(second)
    if a.reach - a.offset != first.numel() or b.reach - b.offset != second.numel():
        return False
    is_same = (a.offset, a.reach, a.stride) == (b.offset, b.reach, b.stride)
    return not is_same and a.offset < b.reach and b.offset < a.reach
