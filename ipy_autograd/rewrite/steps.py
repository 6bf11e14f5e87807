"""The lines of a rewrite while it is being written, and what a run says about their parts."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace
from itertools import count

from ipy_autograd.rewrite.expressions import called, key, literal, names, parse, spelled, stem
from ipy_autograd.rewrite.operations import ELEMENTWISE, TESTS, operands
from ipy_autograd.source.samples import Sample, Sampler
from ipy_autograd.source.site import Site

LONG = 44  # characters, beyond which an argument reads better as a step of its own


@dataclass(frozen=True)
class Value:
    """An expression, and a sample of it if one is known."""

    text: str
    sample: Sample | None

    @property
    def is_tensor(self) -> bool:
        return self.sample is not None and self.sample.kind == "tensor"

    @property
    def is_number(self) -> bool:
        return self.sample is not None and self.sample.kind in ("int", "float", "bool")

    @property
    def rank(self) -> int | None:
        return None if self.sample is None else len(self.sample.shape)

    @property
    def dtype(self) -> str:
        return self.sample.dtype if self.sample else ""


class Steps:
    def __init__(self, site: Site, sample: Sampler) -> None:
        self.site, self.sampler = site, sample
        self.lines: list[str] = []
        self.taken = names(site.source.tree)

    def branch(self) -> Steps:
        """Empty lines, to try a form that may turn out unsupported."""
        other = Steps(self.site, self.sampler)
        other.taken = set(self.taken)
        return other

    def fresh(self, name: str) -> str:
        candidates = (f"{name}_{n}" if n > 1 else name for n in count(1))
        chosen = next(c for c in candidates if c not in self.taken)
        self.taken.add(chosen)
        return chosen

    def assign(self, target: str, text: str) -> None:
        self.lines.append(f"{target} = {text}")

    def named(self, text: str, name: str) -> str:
        """A name for the expression, so that it can be used twice."""
        if isinstance(parse(text), ast.Name):
            return text
        self.assign(name := self.fresh(name), text)
        return name

    def short(self, text: str, name: str) -> str:
        return self.named(text, name) if len(text) > LONG else text

    def made_safe(self, text: str, mask: str, harmless: str) -> str:
        word = stem(text) if isinstance(parse(text), (ast.Name, ast.Attribute)) else "input"
        return self.named(f"torch.where({mask}, {text}, {harmless})", f"safe_{word}")

    def value(self, node: ast.AST) -> Value:
        text = spelled(self.site.at(node)) if hasattr(node, "lineno") else key(node)
        return Value(text, self.sample(node))

    def sample(self, node: ast.AST) -> Sample | None:
        """What the run saw here; for code that did not run, what can be inferred."""
        if (number := literal(node)) is not None:
            return Sample(type(number).__name__)
        if isinstance(node, ast.Constant):
            return Sample(type(node.value).__name__)
        if isinstance(node, (ast.List, ast.Tuple)):
            return Sample(type(node).__name__.lower(), (len(node.elts),))
        if found := self.sampler(self.site.at(node)):
            return found
        twins = (s for s in self.site.scope.walk(type(node)) if key(s.node) == key(node))
        return next(filter(None, map(self.sampler, twins)), None) or self._inferred(node)

    def _inferred(self, node: ast.AST) -> Sample | None:
        if isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Compare)):
            parts = [n for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)]
        elif isinstance(node, ast.Call) and called(node) in ELEMENTWISE:
            parts = operands(node)
        else:
            return None
        samples = [s for s in map(self.sample, parts) if s]
        if not samples or len(samples) < len(parts):
            return None
        widest = max(samples, key=lambda s: (s.kind == "tensor", len(s.shape)))
        is_test = isinstance(node, ast.Compare) or called(node) in TESTS
        return replace(widest, dtype="bool") if is_test else widest
