"""Turns a detour through Python numbers or NumPy back into torch operations."""

from __future__ import annotations

import ast
from collections.abc import Collection

from ipy_autograd.edits.expressions import spliced
from ipy_autograd.source.calls import arguments, called, keyword, receiver, root_name
from ipy_autograd.source.site import Site
from ipy_autograd.source.text import Edit
from ipy_autograd.source.value_info import InfoOf

LEAVING = ("item", "tolist", "numpy", "detach", "cpu", "data", "astype")
WRAPPERS = (
    *("tensor", "as_tensor", "from_numpy", "Tensor", "FloatTensor", "DoubleTensor", "new_tensor"),
    *("Variable", "Parameter", "array", "asarray", "float", "float32", "float64"),
)
LIBRARIES = ("np", "numpy", "math")
RENAMED = {
    **{"power": "pow", "fabs": "abs", "concatenate": "cat", "dot": "matmul", "fsum": "sum"},
    **{"average": "mean", "max": "amax", "min": "amin", "expand_dims": "unsqueeze"},
}
CLAMP_LIMIT = {"maximum": "min", "minimum": "max"}  # torch's own refuse a Python number
TAKES_A_LIST = ("stack", "cat", "vstack", "hstack")


def in_torch(
    detour: Collection[Site], info: InfoOf, dtype: str, device: str | None = None
) -> list[Edit]:
    """Rewrite in torch the expressions that take a value out of it, use it and bring it back.

    `device` is code for where new tensors belong, if that is not the host.
    """
    translator = _Translator(detour, info, dtype, f", device={device}" if device else "")
    outermost = [s for s in detour if not any(a in detour for a in s.ancestors())]
    texts = {site: translator.text(site) for site in outermost}
    return [_put(site, text) for site, text in texts.items() if text != site.text]


def _put(site: Site, text: str) -> Edit:
    says_nothing = site.statement.text == f"{text} = {site.text}"
    return site.remove() if says_nothing else site.replace(text)


class _Translator:
    def __init__(self, detour: Collection[Site], info: InfoOf, dtype: str, where: str) -> None:
        self._detour, self._info, self._dtype, self._where = detour, info, dtype, where

    def text(self, site: Site) -> str:
        if site in self._detour and isinstance(site.node, ast.Call):
            return self._call(site)
        return self._parts(site)

    def _kind(self, site: Site) -> str:
        info = self._info(site)
        return info.kind if info else ""

    def _parts(self, site: Site) -> str:
        children = [c for c in site.walk(ast.expr) if _expression_above(c) == site]
        computes = site in self._detour and isinstance(site.node, (ast.BinOp, ast.Call))
        return spliced(
            site, [(c, self._operand(c) if computes else self.text(c)) for c in children]
        )

    def _operand(self, site: Site) -> str:
        info = self._info(site)
        if site in self._detour or info is None or info.kind != "ndarray":
            return self.text(site)
        if info.dtype.startswith("float") and info.dtype != self._dtype:
            return f"torch.as_tensor({site.text}, dtype=torch.{self._dtype}{self._where})"
        return f"torch.as_tensor({site.text}{self._where})"

    def _atom(self, site: Site) -> str:
        text = self.text(site)
        is_whole = isinstance(site.parent.parent.node, (ast.stmt, ast.Call, ast.keyword))
        is_whole = is_whole and isinstance(site.parent.node, ast.Call)
        return text if site.atom == site.text or is_whole else f"({text})"

    def _call(self, call: Site) -> str:
        name, given = called(call), arguments(call)
        library = root_name(call) in LIBRARIES and not call.at(call.node.func).walk(ast.Call)
        if name in LEAVING and not library:
            while called(call) in LEAVING or getattr(call.node, "attr", "") == "data":
                call = receiver(call) or call.at(ast.Constant(None))
            return self._atom(call)
        if name in WRAPPERS and given:
            return self._stacked(given[0])
        if not library or not given:
            return self._parts(call)
        function = call.at(call.node.func).text.partition(".")[2]
        function = RENAMED.get(function, function)
        is_list = self._kind(given[0]) in ("list", "tuple") and function not in TAKES_A_LIST
        texts = [self._stacked(given[0]) if is_list else self._operand(given[0])]
        texts += [self._operand(part) for part in given[1:]]
        texts += [f"{word.arg}={self.text(call.at(word.value))}" for word in call.node.keywords]
        if function in ("std", "var") and not keyword(call, "ddof"):
            texts.append("correction=0")  # NumPy's default, and not torch's
        if function in CLAMP_LIMIT and self._kind(given[-1]) not in ("tensor", "ndarray"):
            return f"torch.clamp({texts[0]}, {CLAMP_LIMIT[function]}={texts[1]})"
        return f"torch.{function}({', '.join(texts)})"

    def _stacked(self, site: Site) -> str:
        if not isinstance(site.node, (ast.List, ast.Tuple)):
            info = self._info(site)
            if info and info.item and called(site) != "tolist":
                return f"torch.stack([torch.stack(row) for row in {self.text(site)}])"
            is_list = self._kind(site) in ("list", "tuple") and called(site) != "tolist"
            return f"torch.stack({self.text(site)})" if is_list else self._atom(site)
        return f"torch.stack([{', '.join(self._element(site.at(n)) for n in site.node.elts)}])"

    def _element(self, site: Site) -> str:
        if isinstance(site.node, (ast.List, ast.Tuple)):
            return self._stacked(site)
        info = self._info(site)
        if info and info.kind == "tensor":
            return f"{site.atom}.squeeze()" if info.shape else self.text(site)
        if site in self._detour:
            return self.text(site)
        return f"torch.tensor({site.text}, dtype=torch.{self._dtype}{self._where})"


def _expression_above(site: Site) -> Site | None:
    return site.enclosing(ast.expr)
