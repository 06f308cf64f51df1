"""How ./run and ./test choose a CUDA build, and what they say when a prerequisite is missing."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"


@pytest.fixture
def toolchain():
    spec = importlib.util.spec_from_file_location("cuda_toolchain", SCRIPTS / "cuda_toolchain.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def write_nvcc(path, release):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho release {release}, sm_75 sm_87 sm_90\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def arguments_for(toolchain, tmp_path, monkeypatch):
    """The CMake arguments on a machine with this driver and these GPUs, and no nvcc but CUDACXX's."""
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CUDACXX", raising=False)
    toolchain.USUAL_NVCC = str(tmp_path / "absent")
    toolchain.PYPI_TOOLKIT = tmp_path / "pypi"
    toolchain.install_nvcc = lambda _: write_nvcc(tmp_path / "pypi/bin/nvcc", "13.0")

    def arguments(cuda, *architectures):
        toolchain.find_driver = lambda: toolchain.Driver(cuda, list(architectures))
        return toolchain.cuda_arguments()

    return arguments


def test_it_compiles_for_the_gpus_present(arguments_for, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDACXX", nvcc := write_nvcc(tmp_path / "nvcc", "12.6"))
    assert arguments_for((12, 2), 61, 87, 90) == [
        "-DPERCEPTOPS_CUDA=ON",
        f"-DCMAKE_CUDA_COMPILER={nvcc}",
        "-DCMAKE_CUDA_ARCHITECTURES=87-real;90-real",
    ]


@pytest.mark.parametrize("release", ["11.8", "14.0"])
def test_an_nvcc_too_old_or_too_new_for_the_driver_gives_way_to_pypis(
    arguments_for, tmp_path, monkeypatch, release
):
    monkeypatch.setenv("CUDACXX", write_nvcc(tmp_path / "nvcc", release))
    assert arguments_for((13, 0), 90)[1:3] == [
        f"-DCUDAToolkit_ROOT={tmp_path}/pypi",
        f"-DCMAKE_CUDA_COMPILER={tmp_path}/pypi/bin/nvcc",
    ]


@pytest.mark.parametrize(
    ("cuda", "architecture", "advice"),
    [((12, 4), 90, "toolkit 12.4"), ((11, 4), 87, "driver is too old"), ((13, 0), 70, "older than Turing")],
)
def test_an_unusable_gpu_is_explained_and_the_cpu_serves(arguments_for, capsys, cuda, architecture, advice):
    assert arguments_for(cuda, architecture) == ["-DPERCEPTOPS_CUDA=OFF"]
    assert advice in capsys.readouterr().out


@pytest.mark.parametrize(
    ("processor", "known", "derived"),
    [
        ("x86_64", "75 80 87 90 100 103 110 120 121", [(90, 100), (90, 120)]),
        ("aarch64", "75 80 87 90 100 103 110 120 121", [(80, 87), (90, 100), (90, 110), (90, 120)]),
        ("aarch64", "75 80 87 90 100 101 120", [(80, 87), (90, 100), (90, 101), (90, 120)]),
        ("aarch64", "75 80 87 90", [(80, 87)]),
        ("x86_64", "75 80 87 90", []),
    ],
)
def test_a_default_build_has_machine_code_for_each_gpu_that_nvcc_knows(tmp_path, processor, known, derived):
    nvcc, script = tmp_path / "nvcc", tmp_path / "print.cmake"
    nvcc.write_text(f"#!/bin/sh\nprintf 'sm_%s\\n' {known}\n")
    nvcc.chmod(0o755)
    script.write_text(
        f"include({SCRIPTS.parent}/cmake/DerivedArchitectures.cmake)\n"
        f'derived_architectures(flags {nvcc} {processor})\nmessage(STATUS "${{flags}}")\n'
    )
    printed = subprocess.check_output(["cmake", "-P", script], text=True)
    assert [(int(a), int(b)) for a, b in re.findall(r"arch=compute_(\d+),code=sm_(\d+)", printed)] == derived


@pytest.mark.gpu
def test_the_driver_reports_the_gpu(toolchain):
    driver = toolchain.find_driver()
    assert driver.cuda >= (12, 0)
    assert max(driver.architectures) >= 75


@pytest.mark.parametrize(
    ("variable", "advice"), [("PYTHON", "Python 3.10 or later"), ("CXX", "C++20 compiler")]
)
def test_a_missing_prerequisite_is_named(tmp_path, variable, advice):
    shutil.copytree(SCRIPTS, tmp_path / "scripts")
    shutil.copy(SCRIPTS.parent / "pyproject.toml", tmp_path)
    if variable == "CXX":
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
        (tmp_path / ".venv/made-for").write_text(str(tmp_path.resolve()))
    environment = os.environ | {variable: str(tmp_path / "absent")}
    done = subprocess.run(
        [tmp_path / "scripts/set-up", "run"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert advice in done.stderr
