"""Writes a file whole or not at all."""

import errno
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def refuse_to_replace(destination: Path, inputs: Iterable[Path]) -> None:
    """Raise if the destination is one of the inputs, under whatever name or link."""
    resolved = destination.resolve()  # Unlike the path as given, it sees through a folder not yet made.
    for path in inputs:
        if resolved.exists() and path.exists() and resolved.samefile(path):
            raise ValueError(f"writing {destination} would overwrite the input {path}: choose another name")


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Give a scratch path, with the destination's name, that replaces the destination if the block succeeds.

    Files written beside the scratch path, such as a model's external weights, are moved too, and first.
    """
    if destination.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(destination))
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".perceptops-", dir=destination.parent) as folder:
        scratch = Path(folder, destination.name)
        yield scratch
        written = [*(path for path in Path(folder).iterdir() if path != scratch), scratch]
        for path in written:
            with path.open("rb") as file:
                os.fsync(file.fileno())
        for path in written:
            path.replace(destination.with_name(path.name))
