"""Finds a batch's files, and says where their results go."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

_RESULT = re.compile(r"\.(voxels\.(npz|png)|detections(\.\d+)?\.png)$")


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


def find_files(
    arguments: Sequence[Path], suffixes: Sequence[str]
) -> tuple[list[Path], dict[Path, Exception]]:
    """The files named, once each, and the folders that gave none, with the cause.

    A folder stands for the files under it that have one of the suffixes.
    """
    files: dict[Path, Path] = {}
    faults: dict[Path, Exception] = {}
    for argument in arguments:
        found = [argument]
        if os.path.isdir(argument):  # noqa: PTH112, it never raises
            found = [
                path
                for path in _walk(argument, set(), faults)
                if path.suffix.lower() in suffixes
                and (os.path.isfile(path) or not os.path.exists(path))  # noqa: PTH110, PTH113, a broken link is reported
                and not path.name.startswith(".")
                and not _RESULT.search(path.name)
            ]
            if not found:
                faults.setdefault(argument, ValueError(f"the folder holds no {', '.join(suffixes)} file"))
        for path in found:
            files.setdefault(Path(os.path.abspath(path)), path)  # noqa: PTH100, a link keeps its own name
    return list(files.values()), faults


def result_stems(files: Sequence[Path], output: Path) -> dict[Path, Path]:
    """Where each file's results go, less their suffix. If names clash, the inputs' folders are repeated."""
    if len({path.name for path in files}) == len(files):
        return {path: output / path.name for path in files}
    folders = {path: path.parent.resolve() for path in files}
    root = os.path.commonpath(list(folders.values()))
    return {path: output / folder.relative_to(root) / path.name for path, folder in folders.items()}
