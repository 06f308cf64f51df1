"""Writes a file whole or not at all."""

import errno
import os
import shutil
import signal
import stat
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType


def refuse_to_replace(destination: Path, inputs: Iterable[Path]) -> None:
    """Raise if the destination is one of the inputs, under whatever name or link."""
    resolved = destination.resolve()  # Unlike the path as given, it sees through a folder not yet made.
    for path in inputs:
        if resolved.exists() and path.exists() and resolved.samefile(path):
            raise ValueError(f"writing {destination} would overwrite the input {path}: choose another name")


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind the block, as Ctrl-C does, and only then end the process.

    A handler of the program's own stays. Python lets only the main thread set one, so a program that writes
    files on other threads puts this around them.
    """
    is_main = threading.current_thread() is threading.main_thread()
    taken = [n for n in (signal.SIGTERM, signal.SIGHUP) if is_main and signal.getsignal(n) is signal.SIG_DFL]
    received: list[int] = []

    def unwind(number: int, _: FrameType | None) -> None:
        received.append(number)
        if len(received) == 1:  # A second signal must not cut the clean-up short.
            raise SystemExit(128 + number)

    try:
        for number in taken:
            signal.signal(number, unwind)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder that is gone after the block, also if the process is told to end."""
    with unwinding_on_termination(), tempfile.TemporaryDirectory(prefix=".perceptops-", dir=parent) as folder:
        yield Path(folder)


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Give a scratch path, with the destination's name, that replaces the destination if the block succeeds.

    Files written beside the scratch path, such as a model's external weights, are moved too, and first. Each
    gets the permissions of the file that it replaces, or else those of the replaced destination.
    """
    if destination.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(destination))
    if destination.exists() and not destination.is_file():
        raise ValueError(f"{destination} is a device or a pipe, and results are written to files")
    destination.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(destination.parent) as folder:
        scratch = folder / destination.name
        yield scratch
        written = [*(path for path in folder.iterdir() if path != scratch), scratch]
        moves = {path: destination.with_name(path.name) for path in written}
        for path, target in moves.items():
            with path.open("rb") as file:
                os.fsync(file.fileno())
            if replaced := next(filter(Path.is_file, (target, destination)), None):
                _copy_permissions(replaced, path)
        try:
            _move(moves)
        except (KeyboardInterrupt, SystemExit):  # An old model must not be left with new weights.
            _move(moves)
            raise


def _move(moves: dict[Path, Path]) -> None:
    for path, target in moves.items():
        if path.exists():
            path.replace(target)


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):  # Only root may give a file away.
            os.chown(new, owner, group)
    with suppress(OSError):  # Some file systems have no permissions.
        shutil.copystat(old, new)  # Unlike copymode, it takes the access control list along.
        if new.stat().st_gid != status.st_gid:
            new.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)
        os.utime(new)
