"""What every test may use: the `gpu` marker, and the `data` and `cli` fixtures."""

import os
import subprocess
from pathlib import Path

import pytest

from manual import blocks_run_by

ROOT = Path(__file__).resolve().parents[2]

# Otherwise ONNX Runtime reports each session to its makers. The tests stay on this machine.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class ModuleThatMayNeedTorch(pytest.Module):
    """Skips a file whose imports need torch, in whatever order they stand."""

    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            if isinstance(error.__cause__, ModuleNotFoundError) and error.__cause__.name == "torch":
                pytest.skip("needs torch: ./test --all installs it", allow_module_level=True)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return ModuleThatMayNeedTorch.from_parent(parent, path=module_path)


@pytest.fixture
def manual_block(request):
    """The one block of the manual that says it is run by this test."""
    (block,) = blocks_run_by(f"{request.path.relative_to(ROOT)}::{request.node.originalname}")
    return block


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from perceptops import _native

        if reason := _native.why_no_cuda():
            pytest.skip(f"needs a GPU: {reason}")


@pytest.fixture(scope="session")
def data():
    """The folder of real scans, detector heads and models, whose licences keep them out of the project."""
    named = os.environ.get("PERCEPTOPS_DATA")
    for folder in [Path(named)] if named else [ROOT.parent / "shared/data", ROOT / "shared/data"]:
        if folder.is_dir():
            return folder.resolve()
    pytest.skip("needs the real test data: put it in ../shared/data, or set PERCEPTOPS_DATA")


@pytest.fixture
def cli(capsys):
    """Runs the `perceptops` command in this process. The result has `returncode`, `stdout` and `stderr`."""
    from perceptops.cli import main

    def run(*arguments):
        words = [str(argument) for argument in arguments]
        with pytest.raises(SystemExit) as stop:
            main(words)
        return subprocess.CompletedProcess(words, stop.value.code or 0, *capsys.readouterr())

    return run
