"""Masks against torch's interpolation, and runs against pycocotools."""

import numpy as np
import pytest

import perceptops
from operators.instance_masks import logits
from operators.mask_runs import runs_of
from sample_calls import assert_same

# Enlarged, kept, halved, odd, and one pixel wide or high.
SIZES = [(80, 96), (20, 24), (10, 12), (77, 131), (53, 1), (1, 53), (3, 5)]


def scene(size, seed=0):
    rng = np.random.default_rng(seed)
    boxes = rng.uniform([-0.3, -0.3, 0.4, 0.4], [0.6, 0.6, 1.3, 1.3], (5, 4)) * (size[::-1] * 2)
    arrays = rng.normal(size=(6, 20, 24)), rng.normal(size=(5, 6)), boxes
    return dict(zip(["maps", "coefficients", "boxes"], map(np.float32, arrays), strict=True))


def assert_thresholded(masks, expected):
    assert masks.dtype == bool
    assert not ((masks != (expected > 0)) & (abs(expected) >= 1e-4)).any()


@pytest.mark.parametrize("window", [None, (3, 2, 17, 11), (23, 0, 1, 20)])
@pytest.mark.parametrize("size", SIZES)
def test_masks_are_torchs(size, window):
    torch = pytest.importorskip("torch")
    maps = scene(size)["maps"]
    left, top, width, height = window or (0, 0, 24, 20)
    part = torch.tensor(maps[None, :, top : top + height, left : left + width]).double()
    expected = torch.nn.functional.interpolate(part, size, mode="bilinear")[0].numpy()
    assert_thresholded(perceptops.instance_masks(maps, size, window=window), expected)
    np.testing.assert_allclose(logits(maps, size=size, window=window), expected, atol=1e-12)


@pytest.mark.parametrize("window", [None, (0, 3.3, 24, 13.4), (0.1, 0.7, 23.9, 19.3)])
@pytest.mark.parametrize("size", SIZES)
def test_prototypes_boxes_and_fractional_windows(size, window):
    inputs = {**scene(size), "size": size, "window": window}
    masks = perceptops.instance_masks(**inputs)
    assert_thresholded(masks, logits(**inputs))
    assert_same(perceptops.mask_runs(**inputs), runs_of(masks))


@pytest.mark.parametrize("size", SIZES)
def test_runs_are_pycocotools(size):
    coco = pytest.importorskip("pycocotools.mask")
    maps = np.concatenate([scene(size)["maps"], np.float32([1, -1]).repeat(480).reshape(2, 20, 24)])
    counts, starts = perceptops.mask_runs(maps, size)
    for mask, own in zip(perceptops.instance_masks(maps, size), np.split(counts, starts[1:-1]), strict=True):
        ours = coco.frPyObjects({"size": size, "counts": own.tolist()}, *size)
        assert ours == coco.encode(np.asfortranarray(mask, np.uint8))


def test_a_box_holds_its_first_edges_and_not_its_last():
    boxes = [[1, 0.5, 3, 2.01], [np.nan, 0, 4, 4], [3, 3, 1, 1], [-np.inf, -1e30, np.inf, 1]]
    masks = perceptops.instance_masks(np.ones((4, 2, 2)), (4, 4), boxes=boxes)
    expected = np.zeros((4, 4, 4), bool)
    expected[0, 1:3, 1:3] = expected[3, :1] = True
    assert_same([masks], [expected])


def test_nothing_outside_the_window_counts():
    maps = np.full((1, 6, 6), np.nan, np.float32)
    maps[:, 1:4, 2:5] = np.inf
    assert perceptops.instance_masks(maps, (17, 19), window=(2, 1, 3, 3)).all()


def test_a_batch_has_a_count_and_a_window_for_each_image():
    size, windows, count = (33, 41), [(0, 2.5, 24, 15), (4, 0, 16, 20)], [5, 2]
    scenes = [scene(size, seed) for seed in range(2)]
    batch = {name: np.stack([each[name] for each in scenes]) for name in scenes[0]}
    expected = np.stack(
        [perceptops.instance_masks(**x, size=size, window=w) for x, w in zip(scenes, windows, strict=True)]
    )
    expected[1, 2:] = False
    assert_same([perceptops.instance_masks(**batch, size=size, window=windows, count=count)], [expected])
    assert_same(perceptops.mask_runs(**batch, size=size, window=windows, count=count), runs_of(expected))
    assert_same(
        [perceptops.instance_masks(**scenes[1], size=size, window=windows[1], count=2)], [expected[1]]
    )


def test_runs_of_masks_that_no_memory_could_hold():
    side = 2**15
    boxes = np.float32([[5, 10, 7, 13]] * 200)
    counts, starts = perceptops.mask_runs(np.ones((200, 4, 4), np.float32), (side, side), boxes=boxes)
    assert starts.tolist() == list(range(0, 1001, 5))
    assert counts[-5:].tolist() == [5 * side + 10, 3, side - 3, 3, side * side - 6 * side - 13]


@pytest.mark.parametrize("function", [perceptops.instance_masks, perceptops.mask_runs])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"maps": np.zeros((6, 0, 4))}, "maps: expected a height and a width from 1"),
        ({"maps": np.zeros((4, 4))}, r"maps: expected shape \[K,h,w\]"),
        ({"maps": np.zeros((6, 4, 4), complex)}, "maps: expected real numbers"),
        ({"coefficients": np.zeros((5, 7))}, r"coefficients: expected shape \[K,E\] = \[5,6\]"),
        ({"boxes": np.zeros((4, 4))}, r"boxes: expected shape \[K,4\] = \[5,4\]"),
        ({"size": (8, 0)}, "size: expected a height and a width from 1"),
        ({"window": (0, 0, 25, 20)}, r"window: .* inside the maps' width of 24 .*\[0,0,25,20\]"),
        ({"window": (0, np.nan, 4, 4)}, "window: expected finite numbers"),
        ({"window": [(0, 0, 4, 4)] * 2}, "window: .* one for each of 1 images, got 2"),
        ({"window": 4}, r"window: expected \(left, top, width, height\)"),
    ],
)
def test_bad_input_is_named(function, changes, message):
    with pytest.raises((TypeError, ValueError), match=f"^{function.__name__}: {message}"):
        function(**{**scene((8, 8)), "size": (8, 8), **changes})
