"""Recognises a library's own, unedited code by digests of its syntax.

`scripts/record_known_code.py` adds a release's digests to `known.json`.
"""

import ast
import functools
import hashlib
import inspect
import json
import linecache
from collections.abc import Collection
from pathlib import Path
from types import CodeType
from typing import Any

from perceptops.torch._proof import Proof
from perceptops.torch._proof.reach import Reach, codes_in

DIGESTS_PATH = Path(__file__).with_name("known.json")
_DIGESTS: dict[str, dict[str, list[str]]] = json.loads(DIGESTS_PATH.read_text())
_WITHOUT_EFFECT = (
    "annotation",
    "returns",
    "decorator_list",
)  # the decorators are read from the live function


class KnownCode:
    """A prover for methods of a class, or for a function, together with all that they call."""

    def __init__(self, title: str, *names: str, leaving: Collection[str] = ()) -> None:
        self.title, self._names, self._leaving = title, names, leaving

    def reach(self, subject: Any) -> Reach:
        reach = Reach(self._leaving)
        for name in self._names:
            if inspect.isclass(subject):
                reach.follow_method(subject, name)
            else:
                reach.follow(name, subject)
        return reach

    def __call__(self, subject: Any) -> Proof:
        reach, known = self.reach(subject), _DIGESTS.get(self.title, {})
        unknown = [name for name, thing in reach.callables if digest(thing) not in known.get(name, ())]
        unknown += {*self._names} - {name for name, _ in reach.callables}
        return Proof(reach, f"its `{unknown[0]}` is edited, or from an unknown release" if unknown else None)


def digest(thing: Any) -> str | None:
    """The same on every Python, and whatever the comments and layout. None for a function without source."""
    if not inspect.isfunction(thing):
        outline = ["class" if inspect.isclass(thing) else type(thing).__name__]
    elif hasattr(thing, "__wrapped__"):
        outline = [thing.__code__.co_name, inner := digest(thing.__wrapped__) or ""]
        if not inner:
            return None
    else:
        code = thing.__code__
        syntax = _definitions("".join(linecache.getlines(code.co_filename, thing.__globals__))).get(code)
        if not syntax:
            return None
        outline = [
            _outline(syntax),
            repr([x for x in thing.__defaults__ or () if isinstance(x, int | float)]),
        ]
    return hashlib.sha256(repr(outline).encode()).hexdigest()[:12]


@functools.lru_cache(32)
def _definitions(source: str) -> dict[CodeType, ast.FunctionDef]:
    """By their compiled code, so that a function is found only if it was really made from this text."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # the file has been edited since it was imported
        return {}
    by_line = {
        (min([node.lineno, *(x.lineno for x in node.decorator_list)]), node.name): node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    }
    codes = codes_in(compile(tree, "", "exec", dont_inherit=True))
    return {code: node for code in codes if (node := by_line.get((code.co_firstlineno, code.co_name)))}


def _outline(node: Any) -> Any:
    if isinstance(node, list):  # without docstrings
        return [
            _outline(x) for x in node if not (isinstance(x, ast.Expr) and isinstance(x.value, ast.Constant))
        ]
    if isinstance(node, ast.JoinedStr):  # these are messages, and each Python parses them its own way
        return "text"
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = [(name, x) for name, x in ast.iter_fields(node) if name not in _WITHOUT_EFFECT]
    return [type(node).__name__, *((name, _outline(x)) for name, x in fields if x not in (None, []))]
