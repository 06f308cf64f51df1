"""`perceptops check-tensorrt`, against a stand-in for TensorRT, and against TensorRT where there is one."""

import ctypes
import importlib.util
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import perceptops.onnxruntime
import perceptops.tensorrt
from perceptops import _native
from perceptops._call import tensor
from perceptops.cli._engines.samples import samples

pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

import tensorrt_stand_in
from perceptops.cli._engines import runner

OPERATOR_COUNT = len(samples())


def install(monkeypatch, copy):
    try:
        perceptops.onnxruntime.library_path()
    except FileNotFoundError as error:
        pytest.skip(str(error))
    trt = tensorrt_stand_in.TensorRT(copy)
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    monkeypatch.setattr(runner, "enqueue_count", lambda: trt.enqueued)
    monkeypatch.setattr(perceptops.tensorrt, "take_over", lambda: setattr(trt, "global_owner", "ours"))
    return trt


@pytest.fixture
def trt(monkeypatch):
    """The stand-in, with the host's memory for a device."""
    monkeypatch.setattr(_native, "why_no_cuda", lambda: "")
    monkeypatch.setattr(tensor, "from_numpy", partial(tensor.from_numpy, device=tensor.CPU))
    return install(monkeypatch, ctypes.memmove)


def rows_of(result):
    """The plugin and the verdict, by route and node."""
    rows = (line.split(maxsplit=3) for line in result.stdout.splitlines()[2:])
    return {(route, node): (plugin, verdict) for route, node, plugin, verdict in rows}


def faults_of(result):
    return {key: row for key, row in rows_of(result).items() if row != ("perceptops", "right")}


def test_the_manuals_command_passes(trt, cli, manual_block):
    ((program, *words),) = manual_block.commands()
    assert program == "perceptops"
    assert faults_of(result := cli(*words)) == {}
    assert result.returncode == 0


def test_every_operator_has_a_sample_with_a_varied_answer():
    operator_of = {node.name: node.operator for node in _native.nodes()}
    assert sorted(operator_of[sample.node] for sample in samples()) == sorted(set(operator_of.values()))
    for sample in samples():
        assert max(len(np.unique(array)) for array in sample.expected) > (1 if "Masks" in sample.node else 20)


def test_the_librarys_count_of_launches_starts_at_zero():
    assert runner.enqueue_count() == 0


def test_every_route_passes(cli, trt):
    result = cli("check-tensorrt")
    assert (result.returncode, len(rows_of(result)), faults_of(result)) == (0, 3 * OPERATOR_COUNT, {})
    assert trt.namespaces == [""] * OPERATOR_COUNT + ["perceptops"] * OPERATOR_COUNT + [""] * OPERATOR_COUNT


def test_it_says_when_another_plugin_ran(cli, trt):
    trt.local_shadows_global = False
    result = cli("check-tensorrt")
    assert result.returncode == 1
    assert faults_of(result) == {("library", sample.node): ("ANOTHER", "right") for sample in samples()}


def test_it_reports_wrong_values_and_failed_builds_and_goes_on(cli, trt):
    def tamper(node, outputs):
        if node == "TopkLastDim":
            outputs[1][0, 0] += 1
        if node == "FlattenConcat_TRT" and trt.profile == 1:
            outputs[0][1, 5] = np.nan

    trt.tamper, trt.unbuildable = tamper, "EfficientNMS_TRT"
    result = cli("check-tensorrt", "--route", "takeover")
    assert (result.returncode, len(rows_of(result))) == (1, OPERATOR_COUNT)
    assert {node: verdict for (_, node), (_, verdict) in faults_of(result).items()} == {
        "EfficientNMS_TRT": "FAILED: TensorRT could not build the engine",
        "TopkLastDim": "WRONG: 1 of 40 values of output 1 are not the CPU's",
        "FlattenConcat_TRT": "WRONG: 1 of 400 values of output 0 are not the CPU's",
    }


def test_it_reports_a_library_that_does_not_load(cli, trt, monkeypatch):
    monkeypatch.setattr(tensorrt_stand_in.IPluginRegistry, "load_library", lambda self, path: None)
    result = cli("check-tensorrt")
    assert result.returncode == 1
    assert list(faults_of(result)) == [("library", "(all)"), ("namespace", "(all)")]


def test_it_names_what_is_missing(cli, trt, monkeypatch):
    monkeypatch.setattr(_native, "why_no_cuda", lambda: "no GPU was found")
    result = cli("check-tensorrt")
    assert (result.returncode, result.stderr) == (
        1,
        "perceptops: error: this needs a GPU: no GPU was found\n",
    )
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    assert "pip install tensorrt" in cli("check-tensorrt").stderr


def test_the_stand_ins_run_time_methods_are_tensorrts():
    real = pytest.importorskip("tensorrt_lean_bindings")
    for name in ("IPluginRegistry", "Runtime", "ICudaEngine", "IExecutionContext"):
        ours = getattr(tensorrt_stand_in, name)
        methods = {each for each in dir(ours) if not each.startswith("_") and callable(getattr(ours, each))}
        assert methods <= set(dir(getattr(real, name)))


@pytest.mark.gpu
def test_every_route_passes_with_tensors_on_a_gpu(cli, monkeypatch):

    def copy(to, source, size):
        _native.cuda_copy(0, to, source, size, 0)
        _native.cuda_synchronize(0, 0)

    install(monkeypatch, copy)
    result = cli("check-tensorrt")
    assert (result.returncode, len(rows_of(result)), faults_of(result)) == (0, 3 * OPERATOR_COUNT, {})


@pytest.mark.gpu
@pytest.mark.skipif(importlib.util.find_spec("tensorrt") is None, reason="needs TensorRT")
def test_every_route_passes_in_tensorrt():
    result = subprocess.run(
        [sys.executable, "-m", "perceptops", "check-tensorrt"], capture_output=True, text=True
    )
    assert (result.returncode, len(rows_of(result))) == (0, 3 * OPERATOR_COUNT), result.stdout + result.stderr
