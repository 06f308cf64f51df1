"""Each part of the package imports only from the floors below its own, and never in a circle."""

import ast
import graphlib
import re
from pathlib import Path

import perceptops

PACKAGE = Path(perceptops.__file__).parent
TOP = ""  # the package's own __init__.py

# From the ground up. The parts of one floor do not import each other.
FLOORS = [
    ["_native"],
    ["_operators", "onnxruntime", "tensorrt"],
    ["_call"],
    ["_io"],
    ["_api"],
    ["onnx"],
    ["_runtime"],
    ["_detection"],
    [TOP],
    ["torch"],
    ["compat"],
    ["cli"],
    ["__main__"],
]
FLOOR_OF = {part: number for number, parts in enumerate(FLOORS) for part in parts}

# By their names within the package, such as "_call.torch".
MODULES = {
    ".".join(part for part in path.relative_to(PACKAGE).with_suffix("").parts if part != "__init__"): path
    for path in [*PACKAGE.rglob("*.py"), PACKAGE / "_native.pyi"]
}


def imports_of(path):
    """Those inside functions too."""
    names = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    inside = [name.partition(".")[2] for name in names if name.partition(".")[0] == "perceptops"]
    return {name if name in MODULES else name.rpartition(".")[0] for name in inside}


IMPORTS = {name: imports_of(path) for name, path in MODULES.items()}


def part_of(module):
    return module.partition(".")[0]


def test_no_import_runs_upward():
    upward = [
        f"{name} imports {other or 'perceptops'}"
        for name, others in IMPORTS.items()
        for other in others
        if part_of(other) != part_of(name) and FLOOR_OF[part_of(other)] >= FLOOR_OF[part_of(name)]
    ]
    assert upward == []


def test_no_import_runs_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(MODULES)


def test_the_stand_ins_use_only_public_functions():
    used = {other for name, others in IMPORTS.items() if part_of(name) == "compat" for other in others}
    assert [name for name in used if part_of(name) != "compat" and re.search(r"(^|\.)_", name)] == []


def test_one_file_names_torchs_private_names():
    private = re.compile(r"(?<![\w.])torch(?!\.ops\.perceptops)(\.\w+)*(\.|\s+import\s+)_(?!_)")
    naming = [name for name, path in MODULES.items() if private.search(path.read_text())]
    assert naming == ["_call.torch.private"]
