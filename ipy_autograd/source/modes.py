"""Blocks and decorators that switch autograd's tracking."""

from __future__ import annotations

import ast

from ipy_autograd.source.calls import arguments, called
from ipy_autograd.source.site import FUNCTIONS, Site

SWITCHES = ("no_grad", "inference_mode", "set_grad_enabled")


def grad_switch(site: Site, *names: str) -> Site | None:
    """The `with` item or decorator that turns tracking off around this node, in its function."""
    for around in site.ancestors():
        items = [item.context_expr for item in getattr(around.node, "items", ())]
        for node in items + getattr(around.node, "decorator_list", []):
            switch = site.at(node)
            name = called(switch) or getattr(node, "attr", "")
            turns_on = any(a.text == "True" for a in arguments(switch)) and name == SWITCHES[2]
            if name in (names or SWITCHES) and not turns_on and not switch.contains(site):
                return switch
        if isinstance(around.node, (*FUNCTIONS, ast.ClassDef)):
            break
    return None
