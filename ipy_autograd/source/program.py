"""All the user's code that a diagnosis may read or edit."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ipy_autograd.model.report import SourceEdit
from ipy_autograd.source.site import Site
from ipy_autograd.source.text import Edit, Key, Source

TORCH = re.compile(r"""(?<![\w."'])torch(?=\.)""")


@dataclass(frozen=True)
class Program:
    """Edits always say `torch.`; `torch_name` is what the notebook calls it, if anything."""

    sources: dict[Key, Source]
    torch_name: str | None = "torch"

    def walk(self, *kinds: type[ast.AST]) -> list[Site]:
        return [s for source in self.sources.values() for s in module_of(source).walk(*kinds)]

    def functions(self, name: str) -> list[Site]:
        return [site for site in self.walk(ast.FunctionDef) if site.node.name == name]

    def edited(self, edits: Iterable[Edit]) -> Program:
        """Raises ValueError if edits overlap, lie elsewhere, or leave what is not Python."""
        edits, sources = list(edits), dict(self.sources)
        for key in {edit.key for edit in edits}:
            if key not in sources:  # a script that an earlier cell ran: its functions are copies
                raise ValueError("the edited file is no part of the program")
            own = self._with_torch(sources[key], [edit for edit in edits if edit.key == key])
            sources[key] = sources[key].edited(own)
            if sources[key].parse() is None:
                raise ValueError("the edited source is not Python")
        return replace(self, sources=sources)

    def changes_from(self, original: Program) -> tuple[SourceEdit, ...]:
        return tuple(
            SourceEdit(where.cell, where.file, source.typed, before)
            for key, source in self.sources.items()
            if source.typed != (before := original.sources[key].typed)
            for where in [source.location(1)]
        )

    def _with_torch(self, source: Source, edits: Sequence[Edit]) -> list[Edit]:
        name = _imported_as(source) or (self.torch_name if isinstance(source.key, int) else None)
        if name:
            return [replace(edit, text=TORCH.sub(name, edit.text)) for edit in edits]
        if not any(TORCH.search(edit.text) for edit in edits):
            return list(edits)
        body = [s for s in source.tree.body if getattr(s, "module", None) != "__future__"]
        first = body[ast.get_docstring(source.tree) is not None and len(body) > 1]
        return [Site(source, first).insert_before("import torch"), *edits]


def module_of(source: Source) -> Site:
    return Site(source, source.tree)


def _imported_as(source: Source) -> str | None:
    imports = [n for s in source.tree.body if isinstance(s, ast.Import) for n in s.names]
    return next((n.asname or n.name for n in imports if n.name == "torch"), None)
