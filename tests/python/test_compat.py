"""`perceptops.compat`: which imports it answers, and how a program is started with it.

The children import `pcdet.version`, the one stand-in that needs no torch, so that they start quickly.
"""

import importlib
import importlib.machinery
import os
import subprocess
import sys
from unittest import mock

import pytest

from perceptops.compat import install

ATTENTION = "MultiScaleDeformableAttention"
THEIRS = (ATTENTION, "groundingdino", "mmcv", "pcdet", "spconv")
REPORT = "import sys; from pcdet.version import __version__; print(__version__, __name__, *sys.argv[1:])"
WORKERS = """
import multiprocessing, sys
from pcdet.version import __version__

if __name__ == "__main__":
    worker = multiprocessing.get_context(sys.argv[1]).Process(target=print, args=("worked",))
    worker.start()
    worker.join()
    sys.exit(worker.exitcode)
"""


@pytest.fixture(autouse=True)
def isolated_imports():
    """Lets a test install the stand-ins, and leaves the process as it was."""

    def take_theirs():
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in THEIRS}

    before = take_theirs()
    with mock.patch.dict(os.environ), mock.patch.object(sys, "meta_path", list(sys.meta_path)):
        yield
    take_theirs()
    sys.modules.update(before)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A folder on the path, with the packages that the extensions belong in and none of them built."""
    for package in ("groundingdino", "mmcv", "pcdet", "pcdet/ops/iou3d_nms", "pcdet/ops/roiaware_pool3d"):
        (tmp_path / package).mkdir(parents=True)
        (tmp_path / package / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def python(folder, *words, **environment):
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)


@pytest.fixture
def needs_torch():
    pytest.importorskip("torch", reason="needs torch: ./test --all installs it")


def test_nothing_happens_unasked(checkout):
    done = python(checkout, "-c", f"import perceptops.compat; {REPORT}")
    assert "No module named 'pcdet.version'" in done.stderr


def test_a_script_runs_as_python_would_run_it(checkout, tmp_path_factory):
    (checkout / "train.py").write_text(f"{REPORT}; sys.exit(3)")
    arguments = ["-m", "--force", "--", "--help", "two words"]
    done = python(
        tmp_path_factory.mktemp("away"), "-m", "perceptops.compat", checkout / "train.py", *arguments
    )
    assert (done.returncode, done.stdout) == (3, f"0+unbuilt __main__ {' '.join(arguments)}\n")
    assert done.stderr.startswith("perceptops.compat: standing in for") and done.stderr.count("\n") == 1


def test_a_module_runs_as_a_later_rank_without_the_line(checkout):
    (checkout / "train.py").write_text(REPORT)
    done = python(checkout, "-m", "perceptops.compat", "--local-rank=1", "-m", "train", "a", LOCAL_RANK="1")
    assert (done.stdout, done.stderr) == ("0+unbuilt __main__ --local-rank=1 a\n", "")


@pytest.mark.parametrize(
    ("words", "cause"), [([], "name a script"), (["absent.py"], "no script 'absent.py'")]
)
def test_a_bad_command_names_its_cause(checkout, words, cause):
    done = python(checkout, "-m", "perceptops.compat", *words)
    assert done.returncode == 2 and cause in done.stderr


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_workers_inherit_it_in_silence(checkout, method):
    (checkout / "train.py").write_text(WORKERS)
    done = python(checkout, "-m", "perceptops.compat", "train.py", method)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (0, "worked\n", 1), done.stderr


def test_a_child_keeps_its_own_sitecustomize(checkout, monkeypatch):
    (checkout / "sitecustomize.py").write_text("print('theirs')")
    monkeypatch.setenv("PYTHONPATH", str(checkout), prepend=os.pathsep)
    install()
    assert python(checkout, "-c", REPORT).stdout == "theirs\n0+unbuilt __main__\n"


@pytest.mark.usefixtures("needs_torch")
class TestChoice:
    def test_an_extension_that_loads_is_kept(self, checkout, capsys):
        (checkout / f"{ATTENTION}.py").write_text("ms_deform_attn_forward = 'real'")
        install()
        real = importlib.import_module(ATTENTION)
        assert real.ms_deform_attn_forward == "real" and real.__file__ == str(checkout / f"{ATTENTION}.py")
        assert not hasattr(real, "ms_deform_attn_backward") and capsys.readouterr().err == ""

    @pytest.mark.parametrize("imported_before", [False, True])
    def test_force_takes_our_functions_and_keeps_the_others(self, checkout, capsys, imported_before):
        (checkout / f"{ATTENTION}.py").write_text("ms_deform_attn_forward = other = 'real'")
        if imported_before:
            importlib.import_module(ATTENTION)
        install(force=True)
        install()
        extension = importlib.import_module(ATTENTION)
        assert callable(extension.ms_deform_attn_forward) and extension.other == "real"
        assert (
            capsys.readouterr().err
            == "perceptops.compat: standing in for the attention extension (as asked)\n"
        )

    @pytest.mark.parametrize(
        ("file", "cause"),
        [
            (ATTENTION + importlib.machinery.EXTENSION_SUFFIXES[0], "fails to load"),
            (f"{ATTENTION}.py", "fails to load: undefined symbol"),
            (f"{ATTENTION}/notes.txt", "is missing"),
        ],
    )
    def test_one_that_does_not_load_is_replaced(self, checkout, capsys, file, cause):
        (checkout / file).parent.mkdir(exist_ok=True)
        (checkout / file).write_text("raise OSError('undefined\\nsymbol')")
        install()
        assert importlib.import_module(ATTENTION).ms_deform_attn_backward.__module__.startswith("perceptops")
        (line,) = capsys.readouterr().err.splitlines()
        assert f"{ATTENTION} {cause}" in line

    def test_another_function_imports_and_raises_by_name(self, checkout, capsys):
        install()
        from pcdet.ops.iou3d_nms import iou3d_nms_cuda  # noqa: F401
        from pcdet.ops.roiaware_pool3d.roiaware_pool3d_cuda import forward

        with pytest.raises(NotImplementedError, match=r"roiaware_pool3d_cuda\.forward: "):
            forward(1, size=2)
        assert capsys.readouterr().err.count("\n") == 1

    def test_a_sparse_layer_can_be_defined_but_not_made(self, checkout):
        (checkout / "spconv.py").write_text("import cumm_that_is_missing")
        install()
        import pcdet  # noqa: F401
        import spconv
        from spconv.utils import VoxelGeneratorV2

        class Block(spconv.SparseSequential):
            pass

        assert not isinstance(VoxelGeneratorV2([1] * 3, range(6), 5), spconv.conv.SparseConvolution)
        with pytest.raises(NotImplementedError, match=r"spconv\.SparseSequential: "):
            Block()

    def test_spconv_is_offered_only_to_openpcdet_and_never_forced(self, checkout):
        with mock.patch.object(sys, "path", [str(checkout)]):
            install(force=True)
            assert importlib.util.find_spec("spconv") is None
        (checkout / "spconv.py").write_text("__version__ = '2.3.8'")
        importlib.invalidate_caches()
        importlib.import_module("pcdet")
        assert importlib.import_module("spconv").__version__ == "2.3.8"

    def test_deformable_detr_finds_the_name_that_torchvision_dropped(self):
        torchvision = pytest.importorskip("torchvision")
        install()
        assert torchvision.ops.misc._NewEmptyTensorOp.apply(sys.modules["torch"].ones(0), (0, 2)).shape == (
            0,
            2,
        )
