"""Replacing a file widens no permissions, and leaves nothing behind."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from perceptops._io.atomic import atomic_path


def write(path):
    with atomic_path(path) as scratch:
        scratch.write_text("new")
        scratch.with_name("weights").write_text("new")


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444])
def test_a_replaced_file_and_its_new_companion_have_its_permissions(tmp_path, mode):
    (model := tmp_path / "model").write_text("old")
    model.chmod(mode)
    os.utime(model, (0, 0))
    write(model)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [mode, mode]
    assert (model.read_text(), model.stat().st_mtime > 0) == ("new", True)


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(ValueError, match="a device or a pipe"):
        write(pipe)
    assert pipe.is_fifo()


def test_an_interruption_between_two_files_parts_no_model_from_its_weights(tmp_path, monkeypatch):
    def interrupted(path, target):
        monkeypatch.undo()
        path.replace(target)
        raise KeyboardInterrupt

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new", "new"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_terminated_program_leaves_only_the_old_file(tmp_path, number):
    (tmp_path / "model").write_text("old")
    program = f"""
import pathlib, signal
from perceptops._io.atomic import atomic_path
signal.signal({int(number)}, signal.SIG_DFL)
with atomic_path(pathlib.Path({str(tmp_path)!r}, "model")) as scratch:
    scratch.write_text("new")
    signal.raise_signal({int(number)})
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -number
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
