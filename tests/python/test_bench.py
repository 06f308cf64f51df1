"""The benchmark runs, refuses a wrong result, and refreshes its page. Nothing here judges a time."""

import json
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import perceptops

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def bench(monkeypatch):
    """Imports a module of the benchmark."""
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.setenv("PERCEPTOPS_NUM_THREADS", "")  # so that what a run sets is undone
    return lambda name: import_module(f"bench.{name}")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_run_writes_times_and_names_each_peer(bench, capsys, device, tmp_path):
    if device == "cuda":
        pytest.importorskip("torch")
    rows = "^nms/yolo-b1|vocab-b1|nuscenes|^concat/ssd-b1"
    status = bench("__main__").main(["--device", device, "--rows", rows, "--output", str(tmp_path)])
    printed = capsys.readouterr().out
    assert status == 0, printed
    run = json.loads((tmp_path / f"{device}.json").read_text())
    assert [row["name"].partition("/")[0] for row in run["rows"]] == ["nms", "topk", "voxelize", "concat"]
    for row in run["rows"]:
        assert min(row["us"].values()) > 0
        assert all(note.endswith("is not installed") for note in row["notes"]), row
    assert len(run["rows"][1]["us"]) + len(run["rows"][1]["notes"]) >= 4
    assert (tmp_path / f"{device}.png").exists() or "matplotlib is not installed" in printed


@pytest.mark.parametrize("module", ["bench", "bench.report", "bench.compare"])
def test_the_commands_start(module):
    done = subprocess.run([sys.executable, "-m", module, "--help"], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.startswith(f"usage: python -m {module} "), done.stderr


def test_two_builds_are_compared_row_by_row(bench, capsys):
    compare = bench("compare")
    compare.main([sys.executable, "--rounds", "1", "--device", "cpu", "--rows", "call/topk"])
    assert capsys.readouterr().out.splitlines()[1].split()[0] == "call/topk"
    old = {"level": 10, "slower": 10, "broken": 10, "added": np.inf}
    assert compare.report(old, {"level": 10.9, "slower": 11.1, "broken": np.inf, "added": 5}) == [
        "slower",
        "broken",
    ]


def test_the_manuals_runs_choose_rows(bench, manual_block, monkeypatch, tmp_path):
    """Measuring them all would take minutes."""
    monkeypatch.chdir(tmp_path)
    measured = []
    monkeypatch.setattr(bench("__main__"), "_use_threads", lambda _: None)
    monkeypatch.setattr(
        bench("__main__"), "_measured", lambda name, *_: measured.append(name) or {"name": name}
    )
    for words in manual_block.commands():
        measured.clear()
        assert words[:3] == ["python", "-m", "bench"]
        assert bench("__main__").main(words[3:]) == 0
        assert measured


def test_the_manuals_report_refreshes_the_page(bench, manual_block, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    page = Path(shutil.copy(ROOT / "docs/performance.md", tmp_path))
    monkeypatch.setattr(bench("report"), "_PAGE", page)
    monkeypatch.setattr(bench("report"), "write_chart", lambda *_: True)
    assert bench("__main__").main(["--device", "cpu", "--rows", "vocab-b1"]) == 0
    ((_, _, module, pattern, *words),) = manual_block.commands()
    import_module(module).main([*map(str, Path().glob(pattern)), *words])
    assert page.read_text() != (ROOT / "docs/performance.md").read_text()


def test_onnx_files_are_timed_before_and_after(bench, capsys, tmp_path):
    pytest.importorskip("onnx_models").library_or_skip()
    assert (
        bench("__main__").main(["--onnx", "--device", "cpu", "--rows", "nms", "--output", str(tmp_path)]) == 0
    )
    assert "x | 1 NonMaxSuppression |" in capsys.readouterr().out


def test_the_sweep_runs(bench, tmp_path):
    rows = "topk/equal|nms/classes-1$|attention/batch-1$"
    assert (
        bench("__main__").main(["--sweep", "--device", "cpu", "--rows", rows, "--output", str(tmp_path)]) == 0
    )
    assert len(json.loads((tmp_path / "cpu-sweep.json").read_text())["rows"]) == 3


@pytest.mark.parametrize("name", ["nms", "topk", "attention", "voxelize", "concat", "decode"])
def test_a_wrong_result_is_refused(bench, name):
    checks, workload = bench("checks"), bench("rows").SMALL_CALLS[f"call/{name}"]()
    result = getattr(perceptops, workload.operator)(**workload.tensors, **workload.options)
    checks.check(workload, result)
    (result[-1] if isinstance(result, tuple) else result).flat[0] += 1
    with pytest.raises(checks.WrongResultError):
        checks.check(workload, result)


def test_only_equal_infinities_pass_a_check(bench):
    checks, masked = bench("checks"), np.array([1, -np.inf])
    checks.expect_close("values", masked, masked, 0)
    for wrong in ([2, -np.inf], [1, np.inf], [1, np.nan], [1, 0]):
        with pytest.raises(checks.WrongResultError):
            checks.expect_close("values", np.array(wrong), masked, 0.1)


def test_a_training_step_is_compared_with_grid_sample(bench):
    pytest.importorskip("torch")
    workload = bench("generators").attention(levels=[(5, 7), (3, 4)])
    row = bench("training").measure(lambda: workload, bench("results").Settings("cpu", 1, 0))
    assert row["us"].keys() == {"perceptops", "PyTorch"}


def test_a_whole_model_is_timed_compiled_on_both_sides(bench, monkeypatch):
    small = pytest.importorskip("small_detectors")
    compiled = []
    monkeypatch.setattr(small.torch, "compile", lambda model: compiled.append(model) or model)
    settings = bench("results").Settings("cpu", 1, 0)
    row = bench("models")._in_float16(lambda _: small.deformable_detr(), (64, 64), 2, True, settings)
    assert (row["us"].keys(), len(compiled)) == ({"perceptops", "PyTorch"}, 2)


def test_the_backward_pass_is_checked_and_timed(bench):
    pytest.importorskip("torch")
    workload = bench("generators").attention(2, levels=[(5, 7), (3, 4)], extent=0.5)
    row = bench("gradients").measure(lambda: workload, bench("results").Settings("cpu", 1, 0))
    assert row["us"].keys() == {"perceptops", "PyTorch"}


@pytest.mark.parametrize("queries", [None, 9])
def test_fused_attention_agrees_with_its_reference_and_its_peer(bench, queries):
    pytest.importorskip("torch")
    workload = bench("generators").fused_attention(
        2, "float16", [(5, 7), (3, 4)], queries=queries, points=(3, 6)
    )
    row = bench("operators").measure(lambda: workload, bench("results").Settings("cpu", 1, 0))
    assert (row["us"].keys(), row["notes"]) == ({"perceptops", "PyTorch"}, [])


@pytest.mark.parametrize("name", ["topk/router-b16", "concat/ssd-b1", "attention/decoder-step"])
def test_an_eager_row_is_measured_in_units(bench, name):
    pytest.importorskip("torch")
    row = bench("eager").ROWS[f"eager/{name}"](bench("results").Settings("cpu", 1, 0))
    assert row["us"].keys() - {"PyTorch"} == {"perceptops", "torch.neg"}
    rows = [{"name": f"eager/{name}", "us": dict.fromkeys(row["us"], 9.0) | {"torch.neg": 4.0}}]
    run = {"device": "cuda", "machine": {"hardware": "Test GPU", "versions": {}}, "rows": rows}
    assert f"| eager/{name} | 9.0 | 2.2 |" in bench("tables").tables_of(run)["cuda eager"]


def test_a_simulated_scan_fills_about_as_many_pillars_as_a_real_one(bench, monkeypatch, tmp_path):
    monkeypatch.setenv("PERCEPTOPS_DATA", str(tmp_path))
    workload = bench("rows").DEPLOYED["voxelize/kitti-b1"]()
    assert np.isclose(perceptops.voxelize(**workload.tensors, **workload.options).count[0], 8235, rtol=0.35)


def test_the_report_replaces_only_the_tables_of_its_runs(bench, tmp_path):
    pytest.importorskip("matplotlib")
    page = Path(shutil.copy(ROOT / "docs/performance.md", tmp_path))
    before = page.read_text()
    rows = [
        {"name": "topk/won", "us": {"perceptops": 2, "PyTorch": 90}},
        {"name": "topk/lost", "us": {"perceptops": 8, "PyTorch": 4}},
        {"name": "topk/broken", "error": "wrong"},
    ]
    run, stock = tmp_path / "run.json", tmp_path / "stock.json"
    machine = {"hardware": "Test GPU", "scans": "real", "versions": {}}
    run.write_text(json.dumps({"device": "cuda", "machine": machine, "rows": rows}))
    stock.write_text(json.dumps([{"workload": "topk/won", "libraries": [{"us": 3}, {"us": 24}]}]))
    bench("report").main([str(run), "--stock", str(stock), "--page", str(page)])
    after = page.read_text()
    assert "| topk/won | 3.0 | 90.0 | 24.0 | 8.0x |" in after
    assert "| topk | 2 | 2.0x | 0.50x (lost) | lost (0.50x) |" in after
    assert "| topk/broken |  |  |  | failed |" in after
    assert after.partition("## CPU")[2] == before.partition("## CPU")[2]
    assert page.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("module", "arguments", "message"),
    [
        ("__main__", ["--rows", "nothing"], "matches none of nms/yolo-b1"),
        ("__main__", ["--rows", "("], "--rows: missing )"),
        ("__main__", ["--threads", "0"], "expected at least 1"),
        ("report", ["absent.json"], "absent.json"),
    ],
)
def test_bad_arguments_are_named(bench, capsys, module, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        bench(module).main(["--device", "cpu", *arguments] if module == "__main__" else arguments)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "make",
    [
        lambda lidar: lidar.suppression(100),
        lambda lidar: lidar.overlaps(32),
        lambda lidar: lidar.packed(1, max_voxels=50),
    ],
    ids=["rotated", "iou", "packed"],
)
def test_a_lidar_row_is_checked_and_its_peers_agree(bench, make):
    pytest.importorskip("shapely")
    pytest.importorskip("torch")
    workload = make(bench("lidar"))
    row = bench("operators").measure(lambda: workload, bench("results").Settings("cpu", 1, 0))
    assert all(note.endswith("is not installed") for note in row["notes"]), row
    result = getattr(perceptops, workload.operator)(**workload.tensors, **workload.options)
    (result[-1] if isinstance(result, tuple) else result).flat[0] += 1
    with pytest.raises(bench("checks").WrongResultError):
        bench("lidar").CHECKS[workload.operator](workload, result)


@pytest.mark.parametrize(
    "make",
    [
        lambda rows: rows.pictures([(30, 50), (40, 20)], (32, 32), swap_channels=True),
        lambda rows: rows.pictures([(30, 50)], (32, 32), resample="pillow", mean=(1, 2, 3)),
        lambda rows: rows.masks("instance_masks", 3, (64, 64), side=16),
        lambda rows: rows.masks("mask_runs", 3, (48, 64), side=16, prototypes=0, window=(0, 2, 16, 12)),
    ],
    ids=["opencv", "pillow", "masks", "runs"],
)
def test_a_picture_row_is_checked_and_its_peers_agree(bench, make):
    workload = make(bench("pictures"))
    row = bench("operators").measure(lambda: workload, bench("results").Settings("cpu", 1, 0))
    assert all(note.endswith("is not installed") for note in row["notes"]), row
    result = getattr(perceptops, workload.operator)(**workload.tensors, **workload.options)
    (result[0] if isinstance(result, tuple) else result).flat[0] += 1
    with pytest.raises(bench("checks").WrongResultError):
        bench("pictures").CHECKS[workload.operator](workload, result)
