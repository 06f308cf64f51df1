"""Letterbox and masks on tensors, compiled, and exported as one file from raw frames to masks."""

import numpy as np
import pytest

import perceptops
import perceptops.torch
from test_torch_export import export
from torch_support import DEVICES, assert_matches, exporters, run_exported, torch


def frames_of(*shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)


def segment(frames, dtype="float32"):
    """The pixels stand in for a network's maps."""
    pixels, windows = perceptops.letterbox(frames, (12, 16), mean=128, std=[1, 2, 4], dtype=dtype)
    coefficients, boxes = pixels[:, 0, 4:6, 5:8], pixels[:, 1, 4:6, 4:8]
    return (
        perceptops.letterbox(frames, (9, 9), fit=(1, 2, 7, 5), resample="pillow", dtype="uint8").pixels,
        perceptops.instance_masks(pixels, (20, 30), window=(0, 1.5, 16, 9)),
        perceptops.instance_masks(
            pixels, (20, 30), coefficients=coefficients, boxes=boxes, count=windows[:, 2], window=windows
        ),
    )


@pytest.mark.parametrize("device", DEVICES)
def test_it_compiles_whole_for_frames_of_any_size(device):
    compiled = torch.compile(segment, fullgraph=True, dynamic=True, backend="aot_eager")
    for frames in [frames_of(2, 20, 30), frames_of(3, 41, 17)]:
        assert_matches(compiled(torch.tensor(frames, device=device)), segment(frames))


@exporters
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_file_takes_frames_and_gives_masks(dynamo, dtype, tmp_path):
    path = tmp_path / "segment.onnx"
    nodes = export(lambda frames: segment(frames, dtype), [frames_of(2, 20, 30)], path, dynamo, [0])
    names = {"PerceptopsLetterbox", "PerceptopsInstanceMasks", "PerceptopsPrototypeMasks"}
    assert {node.op_type for node in nodes} == names
    frames = frames_of(3, 20, 30)
    expected = segment(torch.tensor(frames), dtype)
    assert_matches(expected, run_exported(path, [frames]))

    # TensorRT's plugins can have neither uint8 nor bool, so only casts may touch those.
    model, report = perceptops.onnx.convert(path)
    assert (len(report.rewritten), perceptops.onnx.convert(model)[1].rewritten) == (4, [])
    ports = {value.name for value in [*model.graph.input, *model.graph.output]}
    for node in model.graph.node:
        assert node.op_type == "Cast" or ports.isdisjoint([*node.input, *node.output]), node
    assert_matches(expected, run_exported(model.SerializeToString(), [frames]))


def test_a_list_of_pictures_is_not_exported(tmp_path):
    with pytest.raises(ValueError, match="cannot export a list of pictures"):
        export(
            lambda *x: perceptops.letterbox(x, (8, 8)), [frames_of(4, 4)] * 2, tmp_path / "x.onnx", False, []
        )


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_is_rounded_once(device):
    frames = torch.tensor(frames_of(2, 20, 30), device=device)
    narrow = perceptops.letterbox(frames, (16, 16), dtype=torch.bfloat16).pixels
    assert torch.equal(narrow, perceptops.letterbox(frames, (16, 16)).pixels.bfloat16())


@pytest.mark.parametrize("device", DEVICES)
def test_windows_may_be_a_tensor_or_numbers(device):
    frames = torch.tensor(frames_of(2, 20, 30), device=device)
    windows = [[0, 1, 8, 6], [2, 0, 5, 8]]
    expected = perceptops.letterbox(frames_of(2, 20, 30), (8, 8), fit=windows)
    for fit in (windows, np.array(windows), torch.tensor(windows, device=device)):
        assert_matches(perceptops.letterbox(frames, (8, 8), fit=fit), expected)


def test_a_bad_window_in_a_tensor_is_named_on_the_cpu():
    window = torch.tensor([[0, 0, 9, 4]])
    with pytest.raises(ValueError, match=r"letterbox: windows: .*\[0,0,9,4\]"):
        perceptops.letterbox(torch.tensor(frames_of(4, 4)), (8, 8), fit=window)
    with pytest.raises(ValueError, match=r"instance_masks: windows: .*\[0,0,9,4\]"):
        perceptops.instance_masks(torch.ones(1, 1, 8, 8), (8, 8), window=window)
