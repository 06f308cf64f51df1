"""Runs one job over many files, so that a bad file costs only its own result."""

import sys
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import typer
from tqdm import tqdm

from perceptops._io.atomic import unwinding_on_termination
from perceptops._io.folders import find_files
from perceptops.cli._errors import explain, wants_traceback

Job = Callable[[Path], str | None]

_LISTED_SUFFIXES = 5


def _outcomes(
    job: Job, files: Sequence[Path], threads: int
) -> Generator[Callable[[], str | None], None, None]:
    """For each file, a function that gives its job's result. Several threads work a few files ahead."""
    if threads == 1 or len(files) == 1:
        yield from (partial(job, path) for path in files)
        return
    pool = ThreadPoolExecutor(threads)
    started: deque[Callable[[], str | None]] = deque()
    try:
        for path in files:
            started.append(pool.submit(job, path).result)
            if len(started) > 2 * threads:
                yield started.popleft()
        yield from started
    finally:
        pool.shutdown(cancel_futures=True)


class Batch:
    """The files that a command's arguments stand for. A folder that gives none counts as a bad file."""

    def __init__(
        self,
        arguments: Sequence[Path],
        suffixes: Sequence[str],
        *,
        also: Callable[[Path], bool] = lambda _: False,
        kind: str = "",
    ) -> None:
        """In a folder it takes the files with these suffixes, and `also` those that the function accepts."""
        self.files, others, faults = find_files(
            arguments,
            lambda path: path.suffix.lower() in suffixes or also(path),
            kind or f"{', '.join(suffixes)} file",
        )
        if others:
            commonest = Counter(path.suffix.lower() or "without suffix" for path in others).most_common()
            listed = [f"{count:,} {suffix}" for suffix, count in commonest[:_LISTED_SUFFIXES]]
            more = ["..."] * (len(commonest) > len(listed))
            print(f"Passed over {counted(len(others), 'other file')}: {', '.join(listed + more)}")
        self.tried = len(faults)
        self.failures = 0
        for folder, error in faults.items():
            self._report(folder, error)

    def take(self, suffixes: Sequence[str]) -> list[Path]:
        """Takes the files with these suffixes out of the batch."""
        taken = [path for path in self.files if path.suffix.lower() in suffixes]
        self.files = [path for path in self.files if path.suffix.lower() not in suffixes]
        return taken

    def run(self, job: Job, fatal: tuple[type[Exception], ...] = (), *, threads: int = 1) -> None:
        """Prints each job's summary or error, in order, under a progress bar. A `fatal` error ends all."""
        hidden = True if len(self.files) < 2 else None  # With None it shows only on a terminal.
        with unwinding_on_termination(), closing(_outcomes(job, self.files, threads)) as outcomes:
            for path in tqdm(self.files, unit="file", leave=False, disable=hidden):
                self.tried += 1
                try:
                    if summary := next(outcomes)():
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
