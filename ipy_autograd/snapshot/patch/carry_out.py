"""Carries out a patch, all or nothing."""

from __future__ import annotations

import gc
from dataclasses import replace

from ipy_autograd.boundary import interrupts_held
from ipy_autograd.model.message import message
from ipy_autograd.model.report import Patch
from ipy_autograd.snapshot.patch import objects
from ipy_autograd.snapshot.patch.bindings import Bindings
from ipy_autograd.snapshot.patch.definitions import Rewrite
from ipy_autograd.snapshot.patch.functions import LiveFunctions
from ipy_autograd.snapshot.patch.live import CannotPatch, Live, Step

GONE = (
    "No live `{name}` has the text that the fix was made for: it has been patched or defined "
    "again since. Run the failing cell for a new card."
)


def carry_out(patch: Patch, live: Live) -> Patch:
    """Returns the part of the patch that changed something.

    Every step is checked before the first is taken, so after CannotPatch nothing has changed.
    """
    everything = gc.get_objects()  # a function may be held anywhere, even by a tensor's hook
    steps: list[Step] = []
    settings = tuple(each for each in patch.settings if objects.is_due(each, live.namespace))
    edits = []
    for edit, rewrite in zip(patch.edits, map(Rewrite, patch.edits)):
        functions = LiveFunctions(rewrite, live, everything)
        gone = (each for each in rewrite.edited if each.old and not functions.of(each))
        must_be_live = live.has_everything and edit.cell not in patch.rerun
        if must_be_live and (lost := next(gone, None)):
            raise CannotPatch(message(GONE, name=lost.path))
        if settings or any(map(functions.of, rewrite.definitions)):
            edits.append(edit)
            steps += functions.steps()
            steps += Bindings(rewrite, functions, live.namespace, everything).steps()
    steps += [objects.assign(each.path, each.after, live.namespace) for each in settings]
    for path in patch.detached:
        steps += objects.detach(path, live.namespace)
    steps += objects.clone(patch.cloned, live.namespace)
    with interrupts_held():
        for step in steps:
            step()
    return replace(patch, edits=tuple(edits), settings=settings)
