"""Finds a batch's files, and says where their results go."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_RESULT = re.compile(r"\.(voxels\.(npz|png)|detections((\.\d+)?\.png|\.mp4|\.jsonl?))$")


def _walk(folder: Path, visited: set[Path], faults: dict[Path, Exception]) -> Iterator[Path]:
    """Everything under a folder. Links are followed, but never up the tree or to a folder seen before."""
    real = folder.resolve()
    visited.add(real)
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        faults[folder] = error
        return
    for path in entries:
        if not os.path.isdir(path):  # noqa: PTH112, it never raises
            yield path
        elif path.resolve() not in visited and path.resolve() not in real.parents:
            yield from _walk(path, visited, faults)


class Listing(NamedTuple):
    files: list[Path]
    others: list[Path]  # What the folders hold besides, but for earlier results.
    faults: dict[Path, Exception]  # The folders that gave no file, with the cause.


def _is_input(path: Path, accepts: Callable[[Path], bool]) -> bool:
    if path.name.startswith("."):
        return False
    return (os.path.isfile(path) or not os.path.exists(path)) and accepts(path)  # noqa: PTH110, PTH113, a broken link is reported


def find_files(arguments: Sequence[Path], accepts: Callable[[Path], bool], kind: str) -> Listing:
    """The files named, once each. A folder stands for the files under it that are of the kind."""
    files: dict[Path, Path] = {}
    others: dict[Path, Path] = {}
    faults: dict[Path, Exception] = {}
    for argument in arguments:
        taken = {argument: True}
        if os.path.isdir(argument):  # noqa: PTH112, it never raises
            held = (path for path in _walk(argument, set(), faults) if not _RESULT.search(path.name))
            taken = {path: _is_input(path, accepts) for path in held}
            if not any(taken.values()):
                faults.setdefault(argument, ValueError(f"the folder holds no {kind}"))
        for path, is_taken in taken.items():
            (files if is_taken else others).setdefault(Path(os.path.abspath(path)), path)  # noqa: PTH100, a link keeps its own name
    return Listing(list(files.values()), [path for key, path in others.items() if key not in files], faults)


def result_stems(files: Sequence[Path], output: Path) -> dict[Path, Path]:
    """Where each file's results go, less their suffix. If names clash, the inputs' folders are repeated."""
    if len({path.name for path in files}) == len(files):
        return {path: output / path.name for path in files}
    folders = {path: path.parent.resolve() for path in files}
    root = os.path.commonpath(list(folders.values()))
    return {path: output / folder.relative_to(root) / path.name for path, folder in folders.items()}
