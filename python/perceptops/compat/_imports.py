"""Answers the imports of other people's extensions."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from perceptops.compat._table import MENDS, STAND_INS

# These lie in the environment so that child processes inherit them.
_FORCED = "PERCEPTOPS_COMPAT_FORCED"
_ANNOUNCED = "PERCEPTOPS_COMPAT_ANNOUNCED"


def install(*, force: bool = False) -> None:
    """Stands in for each extension that is missing or fails to load, here and in child processes.

    Call it before the imports that need the extensions. A second call does no harm.

    Args:
        force: Use our functions also where the real extension loads. It keeps those that we lack.
    """
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    if force:
        os.environ[_FORCED] = "1"
    startup = str(Path(__file__).with_name("_startup"))
    paths = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    if startup not in paths:
        os.environ["PYTHONPATH"] = os.pathsep.join([startup, *paths])
    for name in (*STAND_INS, *MENDS):
        if module := sys.modules.get(name):
            _amend(name, module)


class _Finder(Loader):
    """Whether an extension loads is seen only by loading it, so the choice is the loader's."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        stand_in = STAND_INS.get(name)
        if stand_in and stand_in.only_for and stand_in.only_for not in sys.modules:
            return None
        if not stand_in and name not in MENDS:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        real = next(filter(None, specs), None)
        if real and real.origin:  # a bare folder of that name has none
            return ModuleSpec(name, self, origin=real.origin, loader_state=real)
        return ModuleSpec(name, self) if stand_in else None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        name, real = module.__name__, module.__spec__.loader_state
        if real is None:
            _stand_in(module, f"{name} is missing")
            return
        import_module("torch")  # an extension finds torch's libraries only once they are loaded
        try:
            sys.modules[name] = loaded = module_from_spec(real)
            real.loader.exec_module(loaded)
        except Exception as error:
            if name not in STAND_INS:
                raise
            sys.modules[name] = module
            _stand_in(module, f"{name} fails to load: {' '.join(str(error).split())}")
        else:
            _amend(name, loaded)


_FINDER = _Finder()


def _stand_in(module: ModuleType, reason: str) -> None:
    vars(module)["__getattr__"] = lambda function: _unserved(module.__name__, function)
    _serve(module.__name__, module, reason)


def _amend(name: str, module: ModuleType) -> None:
    """Changes a module that has loaded, if it is to be changed."""
    if name in MENDS:
        import_module(f"{__package__}.{MENDS[name]}").mend(module)
    elif os.environ.get(_FORCED) and STAND_INS[name].can_be_forced:
        _serve(name, module, "as asked")


def _serve(name: str, module: ModuleType, reason: str) -> None:
    stand_in = STAND_INS[name]
    if stand_in.source:
        source = import_module(f"{__package__}.{stand_in.source}")
        for member in source.__all__:
            vars(module)[member] = value = getattr(source, member)
            if isinstance(value, ModuleType):
                sys.modules[f"{name}.{member}"] = value
    announced = os.environ.get(_ANNOUNCED, "")
    if stand_in.title not in announced.split(";") and os.environ.get("LOCAL_RANK", "0") in ("0", "-1"):
        os.environ[_ANNOUNCED] = f"{announced};{stand_in.title}"
        print(f"perceptops.compat: standing in for {stand_in.title} ({reason})", file=sys.stderr)


def _unserved(extension: str, function: str) -> type:
    """A class, since code also derives from such names at import."""
    if function.startswith("_"):
        raise AttributeError(f"module {extension!r} has no attribute {function!r}")

    def refuse(*arguments: Any, **named: Any) -> NoReturn:
        raise NotImplementedError(
            f"{extension}.{function}: perceptops.compat does not serve it, so it needs the real extension"
        )

    return type(function, (), {"__new__": refuse})
