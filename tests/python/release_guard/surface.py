"""Describes what the manual shows of today's product, and compares an entry with its released form.

An entry `takes` parameters by name, and `gives` a list that may never change. A parameter can have a
`position`, a `keyword`, a `type` and a `default`, can be `required`, and `accepts` a list that may grow.
"""

import enum
import importlib
import inspect
import pkgutil
import re
import typing

import perceptops
from manual import PAGES, ROOT

from .plugins import creators

HEADERS = ROOT / "include/perceptops"
MANUAL = "\n".join(page.read_text() for page in PAGES if page.name != "CHANGELOG.md")


def breaks(old, new):
    """Why what was written against `old` may fail with `new`, in sentences."""
    if new is None:
        return ["it is gone from the code or from the manual"]
    found = []
    if old["gives"] != new["gives"]:
        found.append(f"it gave {old['gives']}, and gives {new['gives']}")
    for name, was in old["takes"].items():
        if (now := new["takes"].get(name)) is None:
            found.append(f"{name} is gone")
            continue
        for key in ("position", "keyword", "type", "default"):
            if key in was and was[key] != now.get(key, "none"):
                found.append(f"{name} had the {key} {was[key]}, and has {now.get(key, 'none')}")
        if "accepts" in now and (lost := set(was.get("accepts", ["anything"])) - set(now["accepts"])):
            found.append(f"{name} no longer accepts {sorted(lost)}")
    required = [name for name, now in new["takes"].items() if now.get("required")]
    return found + [
        f"{name} is now required" for name in required if not old["takes"].get(name, {}).get("required")
    ]


def _entry(kind, name, takes=None, gives=()):
    return {"kind": kind, "name": name, "takes": takes or {}, "gives": list(gives)}


def _parameter(*, required=False, **properties):
    known = {key: value for key, value in properties.items() if value is not None}
    return known | {"required": True} if required else known


def signature_of(function):
    takes = {}
    for position, spec in enumerate(inspect.signature(function).parameters.values()):
        has_default = spec.default is not spec.empty
        is_literal = typing.get_origin(spec.annotation) is typing.Literal
        takes[spec.name] = _parameter(
            position=None if spec.kind in (spec.KEYWORD_ONLY, spec.VAR_KEYWORD) else position,
            keyword=None if spec.kind is spec.POSITIONAL_ONLY else True,
            default=repr(spec.default) if has_default else None,
            accepts=list(map(repr, typing.get_args(spec.annotation))) if is_literal else None,
            required=not has_default and spec.kind not in (spec.VAR_POSITIONAL, spec.VAR_KEYWORD),
        )
    return takes


def _is_shown(name, after=r"\b"):
    """With its module, or as code by itself."""
    return re.search(rf"({re.escape(name)}|`{name.rpartition('.')[2]}){after}", MANUAL) is not None


def public_names(module_name):
    module = importlib.import_module(module_name)
    names = [*getattr(module, "__all__", ()), *getattr(module, "_LAZY", ())]
    return {f"{module_name}.{x}": getattr(module, x) for x in names if _is_shown(f"{module_name}.{x}")}


def _module_entries(kind, module_name):
    for name, item in public_names(module_name).items():
        if not inspect.isclass(item):
            yield _entry(kind, name, signature_of(item) if callable(item) else None)
            continue
        if _is_shown(name, r"\("):
            yield _entry(kind, name, signature_of(item), getattr(item, "_fields", ()))  # callers unpack these
        else:  # users are given it, and only read it
            yield _entry(kind, name, {x: {} for x in inspect.get_annotations(item) if f"`{x}`" in MANUAL})
        for method in vars(item):
            if f".{method}(" in MANUAL and inspect.isfunction(getattr(item, method)):
                yield _entry(kind, f"{name}.{method}", signature_of(getattr(item, method)))


def python():
    yield from _module_entries("python", "perceptops")
    for module in pkgutil.iter_modules(perceptops.__path__):
        if not module.name.startswith(("_", "lib")) and module.name not in ("compat", "torch"):
            yield from _module_entries("python", f"perceptops.{module.name}")


def torch():
    import torch

    yield from _module_entries("torch", "perceptops.torch")
    yield from _module_entries("torch", "perceptops.compat")
    for name in sorted(torch._C._dispatch_get_all_op_names()):
        if name.startswith("perceptops::") and not name.startswith("perceptops::_"):
            schema = torch._C._get_schema(name, "")
            takes = {
                spec.name: _parameter(
                    position=None if spec.kwarg_only else position,
                    type=str(spec.type),
                    default=repr(spec.default_value) if spec.has_default_value() else None,
                    required=not spec.has_default_value(),
                )
                for position, spec in enumerate(schema.arguments)
            }
            yield _entry("torch", name, takes, [str(result.type) for result in schema.returns])


def _choices_of(annotation):
    if isinstance(annotation, enum.EnumMeta):
        return [str(choice.value) for choice in annotation]
    if typing.get_origin(annotation) is typing.Literal:
        return list(map(str, typing.get_args(annotation)))
    return [choice for inner in typing.get_args(annotation) for choice in _choices_of(inner)]


def command():
    import typer

    from perceptops.cli import _application

    for name, subcommand in typer.main.get_command(_application()).commands.items():
        takes = {}
        for position, spec in enumerate(p for p in subcommand.params if p.param_type_name == "argument"):
            takes[f"argument {position}"] = _parameter(
                accepts=["one", "many"] if spec.nargs == -1 else ["one"], required=spec.required
            )
        for spec in (p for p in subcommand.params if p.param_type_name == "option"):
            default = spec.default.value if isinstance(spec.default, enum.Enum) else spec.default
            choices = _choices_of(typing.get_type_hints(subcommand.callback)[spec.name])
            described = _parameter(
                type="flag" if spec.is_flag else f"{spec.nargs} value{'s' * (spec.nargs > 1)}",
                default=None if default is None else str(default),
                accepts=choices or None,
                required=spec.required,
            )
            takes |= dict.fromkeys([*spec.opts, *spec.secondary_opts], described)
        yield _entry("command", f"perceptops {name}", takes)


def node():
    """As TensorRT's parser finds them. The entries of the kind `model` hold the tensors."""
    for (name, version, namespace), fields in creators():
        takes = {field: _parameter(type=kind) for field, kind in fields.items()}
        yield _entry("node", f"{namespace}::{name} {version}", takes)


_STRUCT = re.compile(r"^struct (\w+)[^{;]*\{(.*?)^\};", re.MULTILINE | re.DOTALL)
_FIELD = re.compile(r"^  (?!using |static )(\w[\w:<>, *]*) (\w+)(?: = ([^;]+)|\{\})?;", re.MULTILINE)
_ENUM = re.compile(r"^enum class (\w+)[^{]*\{(.*?)\}", re.MULTILINE | re.DOTALL)


def cpp():
    """Fields and enumerators, in order. `tests/release` holds programs that use the rest."""
    for header in sorted(HEADERS.glob("*.h")):
        yield _entry("cpp", f"perceptops/{header.name}")
        code = re.sub(r"//.*", "", header.read_text())
        for name, body in _STRUCT.findall(code):
            fields = {
                field: _parameter(position=position, type=type_name, default=default or "{}")
                for position, (type_name, field, default) in enumerate(_FIELD.findall(body))
            }
            yield _entry("cpp", f"struct {name}", fields)
        for name, body in _ENUM.findall(code):
            values = [value.strip() for value in body.split(",") if value.strip()]
            yield _entry("cpp", f"enum {name}", {value: {"position": i} for i, value in enumerate(values)})


DESCRIBERS = {describe.__name__: describe for describe in (python, torch, command, node, cpp)}
