"""Follows the names in a function to all the code that it would run now."""

import dis
import inspect
import sys
from collections.abc import Collection, Iterator, Mapping
from types import CellType, CodeType, FunctionType
from typing import Any

_ARRAY_LIBRARIES = {"torch", "numpy", "cv2"}
_ENTRIES = ("__init__", "__call__", "forward", "backward")  # what runs when a class is used


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def instructions(function: Any) -> list[dis.Instruction]:
    every = (step for code in codes_in(function.__code__) for step in dis.get_instructions(code))
    return [step for step in every if step.opname != "EXTENDED_ARG"]


def is_basic(thing: Any) -> bool:
    """Whether it is part of Python or of an array library. Those are trusted, but no patch of them is."""
    if inspect.isfunction(thing):  # a wrapper copies `__module__`, so ask where its code lives
        if not is_basic(getattr(thing, "__wrapped__", None)):
            return False
        home = thing.__globals__.get("__name__", "")
    elif inspect.ismodule(thing) or inspect.isclass(thing):
        home = thing.__name__ if inspect.ismodule(thing) else thing.__module__
    else:
        library = type(thing).__module__.partition(".")[0]
        return thing is None or inspect.isbuiltin(thing) or library in _ARRAY_LIBRARIES
    return home.partition(".")[0] in _ARRAY_LIBRARIES | sys.stdlib_module_names


class Reach:
    """The names in `leaving` are not followed: the replacement calls them too, or they affect no result."""

    def __init__(self, leaving: Collection[str] = ()) -> None:
        self.callables: list[tuple[str, Any]] = []
        self.variables: list[str] = []
        self.methods: set[str] = set()
        self._leaving = leaving
        self._bindings: dict[tuple[int, str], tuple[Mapping[str, Any], str, Any]] = {}
        self._functions: dict[Any, tuple[CodeType, Any]] = {}

    def is_unchanged(self) -> bool:
        return all(space.get(name) is found for space, name, found in self._bindings.values()) and all(
            function.__code__ is code and function.__defaults__ is defaults
            for function, (code, defaults) in self._functions.items()
        )

    def follow_method(self, owner: type, name: str) -> "Reach":
        """Takes every definition along the bases, since one may call the next."""
        spaces = [vars(base) for base in owner.__mro__ if not is_basic(base)]
        if name not in self._leaving and any(name in space for space in spaces):
            self.methods.add(name)
            for space in spaces:
                self._look_up(space, name, owner)
        return self

    def _look_up(
        self, space: Mapping[str, Any], name: str, owner: type = object, trusts: bool = False
    ) -> Any:
        found = space.get(name)
        is_new = (id(space), name) not in self._bindings
        self._bindings[id(space), name] = space, name, found
        if name in self._leaving:
            return None
        thing = getattr(found, "__func__", found)
        if is_new and callable(thing) and not (trusts and is_basic(thing)):
            self.follow(name, thing, owner)
        elif not (trusts or thing is None or callable(thing) or inspect.ismodule(thing)):
            self.variables.append(name)
        return found

    def follow(self, name: str, thing: Any, owner: type = object) -> "Reach":
        self.callables.append((name, thing))
        if inspect.isclass(thing):
            for entry in _ENTRIES:
                self.follow_method(thing, entry)
        elif inspect.isfunction(function := inspect.unwrap(thing)) and not is_basic(function):
            self._read(function, owner)
        return self

    def _read(self, function: Any, owner: type) -> None:
        if function in self._functions:
            return
        self._functions[function] = function.__code__, function.__defaults__
        for default in filter(inspect.isfunction, function.__defaults__ or ()):
            self._look_up({default.__name__: default}, default.__name__)
        found = None
        for step in instructions(function):
            before, found = found, None
            if step.opname == "LOAD_GLOBAL":
                found = self._look_up(function.__globals__, step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
                if inspect.ismodule(before):
                    found = self._look_up(vars(before), step.argval, trusts=is_basic(before))
                else:  # it may be an attribute of `self`
                    self.follow_method(before if inspect.isclass(before) else owner, step.argval)


def rebound(function: Any, replacements: dict[str, Any]) -> Any:
    """A copy of a function, decorators included, for which some global names mean something else."""
    names, cells = function.__globals__, function.__closure__
    if inner := getattr(function, "__wrapped__", None):
        cells = tuple(
            CellType(rebound(inner, replacements)) if x.cell_contents is inner else x for x in cells
        )
    else:  # with `__name__`, torch.compile would look the names up in the module
        names = {name: value for name, value in names.items() if name != "__name__"} | replacements
    copy = FunctionType(function.__code__, names, function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
