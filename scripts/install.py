"""Installs the project into .venv, for `run`, `test` or `test-all`, skipping what is up to date."""

import fcntl
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from cuda_toolchain import cuda_arguments, pip_install

ROOT = Path(__file__).resolve().parents[1]
VENV = Path(sys.prefix)
BUILD = ROOT / "build/python"
PYPROJECT = (ROOT / "pyproject.toml").read_text()
GROUPS = {"run": [], "test": ["test"], "test-all": ["test", "heavy"]}
LIBRARY_SOURCES = ("CMakeLists.txt", "pyproject.toml", "cmake", "include", "src")
TEST_SOURCES = ("tests", "examples", "bench")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def is_done(stamp: Path, state: str) -> bool:
    return stamp.exists() and stamp.read_text() == state


def succeeds(command: list[str], text: str = "") -> bool:
    try:
        return subprocess.run(command, input=text, text=True, capture_output=True).returncode == 0
    except OSError:
        return False


def check_prerequisites() -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    program = "#include <ranges>\n#include <span>\nstatic_assert(std::ranges::view<std::span<int>>);"
    if not succeeds([*compiler, "-std=c++20", "-fsyntax-only", "-x", "c++", "-"], program):
        sys.exit(
            f"perceptops: a C++20 compiler (g++ 12, say) is needed: {compiler[0]} is missing or too old. "
            "Install one (on Debian and Ubuntu: apt install g++), or set CXX to its path."
        )
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        sys.exit("perceptops: Python's headers are needed. On Debian and Ubuntu: apt install python3-dev")


def install_tools(groups: list[str]) -> None:
    """The build runs in .venv, since pip's throw-away environments would make every build a full one."""
    (build_requirements,) = re.findall(r"^requires = (\[.*\])$", PYPROJECT, re.MULTILINE)
    steps = {"build-tools": ["pip>=25.1", "cmake>=3.26", "ninja", *json.loads(build_requirements)]}
    steps |= {f"{group}-packages": ["--group", f"{ROOT}/pyproject.toml:{group}"] for group in groups}
    for name, arguments in steps.items():
        if not is_done(VENV / name, digest(PYPROJECT)):
            print(f"Installing the {name.replace('-', ' ')}", flush=True)
            pip_install(*arguments)
            (VENV / name).write_text(digest(PYPROJECT))


def googletest_arguments(given: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.25)\nproject(probe CXX)\nfind_package(GTest REQUIRED)\n"
        )
        if succeeds(["cmake", "-G", "Ninja", "-S", folder, "-B", f"{folder}/build", *given]):
            return []
    if succeeds([f"{ROOT}/scripts/get-googletest", f"{VENV}/googletest"]):
        return [f"-DFETCHCONTENT_SOURCE_DIR_GTEST={VENV}/googletest"]
    print(
        "GoogleTest is not installed, so the build will fetch it with git. Should that fail, install "
        "libgtest-dev or conda-forge's gtest, or put -DGTest_ROOT=FOLDER in CMAKE_ARGS."
    )
    return []


def state_of(names: tuple[str, ...], arguments: list[str]) -> str:
    """Python sources are read in place, so only the package's list of modules counts."""
    paths = sorted(path for name in names for path in (ROOT / name, *(ROOT / name).rglob("*")))
    compiled = [
        (path, path.stat()) for path in paths if path.is_file() and path.suffix not in (".py", ".pyc")
    ]
    modules = sorted((ROOT / "python").rglob("*.py"))
    return digest(
        [(path, status.st_mtime_ns, status.st_size) for path, status in compiled], modules, arguments
    )


def build(with_tests: bool) -> None:
    given = shlex.split(os.environ.get("CMAKE_ARGS", ""))
    chosen = any(re.match(r"(-D)?PERCEPTOPS_CUDA[:=]", argument) for argument in given)
    arguments = [*([] if chosen else cuda_arguments()), *given]
    # The stamps go with the build folder, and are void once another build has been installed.
    stamps = {BUILD / "library-installed": state_of(LIBRARY_SOURCES, arguments)}
    if with_tests:
        stamps[BUILD / "tests-built"] = state_of(LIBRARY_SOURCES + TEST_SOURCES, arguments)
    if (VENV / "bin/perceptops").exists() and all(is_done(*item) for item in stamps.items()):
        return

    check_prerequisites()
    subprocess.run([ROOT / "scripts/get-onnxruntime-headers"], check=True)
    if not is_done(BUILD / "configured", digest(arguments)):
        (BUILD / "CMakeCache.txt").unlink(missing_ok=True)  # It would keep arguments that are now gone.
    for name in ("library-installed", "tests-built"):
        (BUILD / name).unlink(missing_ok=True)
    BUILD.mkdir(parents=True, exist_ok=True)
    (BUILD / "configured").write_text(digest(arguments))

    tests = (
        ["-DPERCEPTOPS_TESTS=ON", *googletest_arguments(given)] if with_tests else ["-DPERCEPTOPS_TESTS=OFF"]
    )
    os.environ["CMAKE_ARGS"] = shlex.join([*tests, *arguments])
    print(f"Building in {BUILD.relative_to(ROOT)}. The first time takes some minutes.", flush=True)
    extras = "clouds,onnx,video" if with_tests else "clouds"
    pip_install(
        "--no-build-isolation", f"--config-settings=build-dir={BUILD}", "--editable", f"{ROOT}[{extras}]"
    )
    for stamp, state in stamps.items():
        stamp.write_text(state)


def main(purpose: str) -> None:
    os.environ["PATH"] = f"{VENV}/bin{os.pathsep}{os.environ.get('PATH', '')}"
    with (VENV / "set-up.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (VENV / "build-tools").exists():
            check_prerequisites()  # Before anything is downloaded.
        try:
            install_tools(GROUPS[purpose])
            build(with_tests=purpose != "run")
        except subprocess.CalledProcessError:
            sys.exit("perceptops: the set-up failed, for the reason above. Running it again resumes it.")


if __name__ == "__main__":
    main(sys.argv[1])
