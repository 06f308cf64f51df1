"""The shared libraries load in a process whose C++ runtime is older than the compiler's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import perceptops

FOLDER = Path(perceptops._native.__file__).parent
each_library = pytest.mark.parametrize("library", sorted(FOLDER.glob("*.so")), ids=lambda path: path.name)

pytestmark = pytest.mark.skipif(not shutil.which("nm"), reason="needs binutils")


def symbols(library, which):
    table = subprocess.check_output(["nm", "--dynamic", "--portability", which, library], text=True)
    return [line.split()[0] for line in table.splitlines()]


@each_library
def test_a_library_opens_beside_a_libstdcxx_that_offers_nothing(library, tmp_path):
    oldest = tmp_path / "libstdc++.so.6"
    compiler = [os.environ.get("CC", "cc"), "-shared", "-x", "c", "-", "-o", oldest]
    subprocess.run([*compiler, "-Wl,-soname,libstdc++.so.6"], input=b"int nothing;", check=True)
    program = "import ctypes, sys; [ctypes.CDLL(path) for path in sys.argv[1:]]"
    done = subprocess.run([sys.executable, "-Sc", program, oldest, library], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@each_library
def test_a_library_shares_no_cxx_symbol_with_its_process(library):
    assert [name for name in symbols(library, "--defined-only") if name.startswith(("_Z", "__cxa"))] == []


@each_library
def test_the_carried_runtime_asks_nothing_new_of_glibc(library):
    """libstdc++.a's random device wants glibc 2.36, which Ubuntu 22.04 and JetPack 6 lack."""
    assert not [name for name in symbols(library, "--undefined-only") if name.startswith("arc4random")]
