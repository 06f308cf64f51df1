"""Runs one job over many files, so that a bad file costs only its own result."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import typer
from tqdm import tqdm

from perceptops._io.folders import find_files
from perceptops.cli._errors import explain, wants_traceback


class Batch:
    """The files that a command's arguments stand for. A folder that gives none counts as a bad file."""

    def __init__(self, arguments: Sequence[Path], suffixes: Sequence[str]) -> None:
        self.files, faults = find_files(arguments, suffixes)
        self.tried = len(faults)
        self.failures = 0
        for folder, error in faults.items():
            self._report(folder, error)

    def take(self, suffixes: Sequence[str]) -> list[Path]:
        """Takes the files with these suffixes out of the batch."""
        taken = [path for path in self.files if path.suffix.lower() in suffixes]
        self.files = [path for path in self.files if path.suffix.lower() not in suffixes]
        return taken

    def run(self, job: Callable[[Path], str | None], fatal: tuple[type[Exception], ...] = ()) -> None:
        """Prints each job's summary or error, under a progress bar on a terminal. A `fatal` one ends all."""
        for path in tqdm(self.files, unit="file", leave=False, disable=True if len(self.files) < 2 else None):
            self.tried += 1
            try:
                if summary := job(path):
                    tqdm.write(f"{path}: {summary}")
            except fatal:
                raise
            except Exception as error:
                self._report(path, error)

    def exit_if_failed(self) -> None:
        if self.failures and self.tried > 1:
            raise RuntimeError(f"{self.failures} of {self.tried} files failed")
        if self.failures:
            raise typer.Exit(1)

    def _report(self, path: Path, error: Exception) -> None:
        if wants_traceback():
            raise error
        self.failures += 1
        cause = explain(error).removeprefix(f"{path}: ")
        tqdm.write(f"perceptops: error: {path}: {cause}", file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
