"""What ./run hands to the command, with stand-ins for the set-up and the environment."""

import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def calls(tmp_path):
    def run(*arguments, has_onnx=True):
        scripts = {
            "scripts/set-up": "",
            ".venv/bin/perceptops": 'printf "%s|" "$@"',
            ".venv/bin/python": f'if [ "$1" = -c ]; then exit {int(not has_onnx)}; fi; echo "$@"',
        }
        for name, body in scripts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)
        shutil.copy(Path(__file__).resolve().parents[2] / "run", tmp_path)
        return subprocess.run([tmp_path / "run", *arguments], capture_output=True, text=True, check=True)

    return run


def test_without_a_model_it_runs_the_demo(calls):
    assert calls().stdout == "demo|"
    assert calls("my scan.bin", "a.png").stdout == "demo|my scan.bin|a.png|"


def test_a_model_in_any_place_goes_to_detect_which_needs_the_extras(calls):
    done = calls("a b.png", "m.ONNX", "--preset", "yolox")
    assert (done.stdout, done.stderr) == ("detect|m.ONNX|a b.png|--preset|yolox|", "")
    assert "perceptops[onnx,video]" in calls("m.onnx", "a.png", has_onnx=False).stderr
