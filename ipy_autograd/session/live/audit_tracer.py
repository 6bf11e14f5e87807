"""The tracer of %%gradcheck. Of each gradient it keeps two numbers, and of each leaf a handle."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ipy_autograd.session.live.kernel_tracer import KernelTracer
from ipy_autograd.session.live.tensor_table import Handle, handle_of
from ipy_autograd.source.locator import Locator
from ipy_autograd.torch_compat import dispatch, private
from ipy_autograd.torch_compat.extremes import extremes, has_numbers
from ipy_autograd.torch_compat.tensors import gradient_of, parameters_of, safe_getattr
from ipy_autograd.trace.backwards import fingerprint, run_and_record_end
from ipy_autograd.trace.events import Backward, Operation, Step, Trace
from ipy_autograd.trace.tracer import Watch

Stamp = tuple[weakref.ref[Tensor], int | None]


class AuditTracer(KernelTracer):
    """Its events know a tensor by the id of its handle: a dead tensor's own id is used again."""

    def __init__(self, locator: Locator, watch: Watch) -> None:
        super().__init__(locator, watch)
        self._handles: dict[int, Handle] = {}
        self._leaves: dict[Handle, None] = {}  # those that were alive at a backward or a step
        self._optimizers: dict[int, _Optimizer] = {}

    def strong_trace(self) -> Trace:
        """The trace as rules read it. What has died is there as a stand-in without numbers."""
        trace = self.trace
        values = (v for o in trace.operations for v in (*o.inputs, *o.outputs) if v.is_leaf)
        leaves = [*self._leaves, *map(handle_of, values), *self.tensor_table.leaves()]
        handles = self._handles | {id(handle): handle for handle in leaves}
        tensors = {key: handle.tensor_or_stand_in() for key, handle in handles.items()}

        def ids(keys: Iterable[int]) -> set[int]:
            return {id(tensors[key]) for key in keys}

        backwards = [
            replace(
                event,
                carried=ids(event.carried),
                received=ids(event.received),
                zero=ids(event.zero),
                nonfinite=ids(event.nonfinite),
                fingerprints={id(tensors[key]): n for key, n in event.fingerprints.items()},
            )
            for event in trace.backwards
        ]
        known = dict.fromkeys(step.optimizer for step in trace.steps)
        optimizers = {optimizer: optimizer.or_stand_in(tensors) for optimizer in known}
        steps = [
            Step(step.operation, optimizers[step.optimizer], ids(step.held), ids(step.fed))
            for step in trace.steps
        ]
        by_id = {id(leaf): leaf for leaf in (tensors[id(handle)] for handle in leaves)}
        return replace(trace, leaves=by_id, backwards=backwards, steps=steps)

    def _run_backward(
        self, operation: Operation, roots: list[Tensor], func: Any, args: Any, kwargs: Any
    ) -> Any:
        leaves = self.tensor_table.leaves()
        self._leaves.update(dict.fromkeys(leaves))
        self._handles.update((id(leaf), leaf) for leaf in leaves)
        before = {leaf: _stamp(_gradient(leaf)) for leaf in leaves}
        carried = {id(leaf) for leaf in leaves if _is_nonzero(_gradient(leaf))}
        with dispatch.unobserved():
            losses = tuple(fingerprint(root) for root in roots if has_numbers(root))
        event = Backward(operation, operation.inputs, losses, carried)
        self.trace.backwards.append(event)
        result = run_and_record_end(self.trace, event, partial(func, *args, **kwargs))
        for leaf, stamp in before.items():
            gradient = _gradient(leaf)
            if gradient is not None and not _is_unchanged(gradient, stamp):
                _note_gradient(event, id(leaf), gradient)
        return result

    def _add_step(self, optimizer: Any) -> None:
        # A loop that steps and never calls backward would make the trace grow without end.
        self.retired |= len(self.trace.steps) >= self.watch.most_operations
        known = self._optimizers.get(id(optimizer))
        if known is None or known.ref() is not optimizer:
            known = self._optimizers[id(optimizer)] = _Optimizer(optimizer)
        is_repeat = not self.recording and known.stepped_after == self.trace.backward_count
        if self.retired or is_repeat:
            return
        with private.unobserved():
            values = list(map(self.tensor_table.current, parameters_of(optimizer)))
        held = {id(handle): handle for handle in map(handle_of, values)}
        self._handles |= held
        self._leaves.update((handle_of(value), None) for value in values if value.is_leaf)
        known.held, known.stepped_after = list(held), self.trace.backward_count
        fed = {key for key, handle in held.items() if _is_nonzero(_gradient(handle))}
        self.trace.steps.append(Step(self.begin("step", ()), known, set(held), fed))


class _Optimizer:
    def __init__(self, optimizer: Any) -> None:
        self.ref = weakref.ref(optimizer)
        self.held: list[int] = []
        self.stepped_after: int | None = None  # the count of backwards at its latest step

    def or_stand_in(self, tensors: dict[int, Tensor]) -> Any:
        if (optimizer := self.ref()) is not None:
            return optimizer
        return SimpleNamespace(param_groups=[{"params": [tensors[key] for key in self.held]}])


def _gradient(leaf: Handle) -> Tensor | None:
    tensor = leaf()
    return None if tensor is None else gradient_of(tensor)


def _stamp(gradient: Tensor | None) -> Stamp | None:
    return None if gradient is None else (weakref.ref(gradient), safe_getattr(gradient, "_version"))


def _is_unchanged(gradient: Tensor, stamp: Stamp | None) -> bool:
    if stamp is None or stamp[0]() is not gradient:
        return False
    return stamp[1] == safe_getattr(gradient, "_version")


def _is_nonzero(gradient: Tensor | None) -> bool:
    """One that cannot be read counts as nonzero."""
    if gradient is None:
        return False
    ends = extremes(gradient)
    return ends is None or any(ends)


def _note_gradient(event: Backward, key: int, gradient: Tensor) -> None:
    if safe_getattr(gradient, "is_meta"):
        return
    event.received.add(key)
    ends = extremes(gradient)
    with dispatch.unobserved():
        # Rules ask a fingerprint whether it is finite and above rounding noise, and no more.
        numbers = torch.tensor(ends or (1.0,), dtype=torch.float64, device="cpu")
        event.fingerprints[key] = numbers
        if not numbers.isfinite().all():
            event.nonfinite.add(key)
        elif not numbers.any():
            event.zero.add(key)
