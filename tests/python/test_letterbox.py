"""Letterbox against OpenCV and Pillow, byte for byte."""

import numpy as np
import pytest
from PIL import Image

import perceptops
from operators.letterbox import reference
from sample_calls import assert_same

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]

# Kept, halved both ways and one way, a third, enlarged, one pixel wide or high, and tall.
SIDES = [(30, 34), (60, 68), (60, 34), (90, 102), (7, 5), (1, 1), (97, 1), (1, 97), (701, 3), (240, 427)]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def by_opencv(picture, size):
    return np.atleast_3d(pytest.importorskip("cv2").resize(picture, size[::-1]))


def by_pillow(picture, size):
    planes = [
        Image.fromarray(plane).resize(size[::-1], Image.BILINEAR) for plane in picture.transpose(2, 0, 1)
    ]
    return np.stack(planes, 2)


def bytes_of(pictures, size, device="cpu", **options):
    if device == "cuda":
        pictures = [pytest.importorskip("torch").tensor(picture).cuda() for picture in pictures]
    pixels = perceptops.letterbox(pictures, size, dtype="uint8", **options).pixels
    return (pixels.cpu().numpy() if device == "cuda" else pixels).transpose(0, 2, 3, 1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(("resample", "outside"), [("opencv", by_opencv), ("pillow", by_pillow)])
def test_the_bytes_are_the_librarys(resample, outside, channels, device):
    rng = np.random.default_rng(channels)
    sides = [*SIDES, *np.exp(rng.uniform(0, 5.5, (12, 2))).astype(int).tolist()]
    pictures = [noise(*each, channels) for each in sides]
    for size in [(30, 34), (1, 1), *np.exp(rng.uniform(0, 5, (4, 2))).astype(int).tolist()]:
        expected = np.stack([outside(picture, size) for picture in pictures])
        options = {"fit": "stretch", "resample": resample}
        np.testing.assert_array_equal(bytes_of(pictures, size, device, **options), expected)
        plain = reference(*pictures, size=size, dtype="uint8", **options).pixels
        np.testing.assert_array_equal(plain.transpose(0, 2, 3, 1), expected)


def test_pillow12_starts_with_the_rows_of_a_portrait():
    picture = noise(90, 40, 3)
    expected = by_pillow(by_pillow(picture, (90, 30)), (30, 30))
    assert_same(bytes_of([picture], (30, 30), fit="stretch", resample="pillow12"), [expected])


@pytest.mark.parametrize(
    ("sides", "fit", "window"),
    [
        ((1080, 1920), "center", [0, 14, 64, 36]),
        ((128, 37), "center", [23, 0, 18, 64]),  # 18.5 goes to the even side
        ((128, 39), "center", [22, 0, 20, 64]),
        ((64, 61), "center", [1, 0, 61, 64]),  # the odd pixel of padding goes right
        ((128, 39), "corner", [0, 0, 19, 64]),
        ((1, 900), "center", [0, 31, 64, 1]),
        ((900, 1), "corner", [0, 0, 1, 64]),
        ((5, 9), "stretch", [0, 0, 64, 64]),
        ((5, 9), (3, 4, 20, 60), [3, 4, 20, 60]),
        ((5, 9), np.int64([[63, 63, 1, 1]]), [63, 63, 1, 1]),
    ],
)
def test_a_picture_lies_in_its_window(sides, fit, window):
    pixels, windows = perceptops.letterbox(np.full((*sides, 1), 255, np.uint8), (64, 64), fit=fit, fill=0)
    left, top, width, height = window
    expected = np.zeros((1, 1, 64, 64), np.float32)
    expected[..., top : top + height, left : left + width] = 1
    assert_same((pixels, windows), (expected, np.int32([window])))


@pytest.mark.parametrize("dtype", ["float32", np.float16, np.dtype("uint8")])
def test_mean_and_std_follow_the_output_channels(dtype):
    options = {"swap_channels": True, "mean": (123.675, 116.28, 103.53), "std": np.float32(58.395), "fill": 7}
    pictures = noise(2, 20, 31, 3)
    expected = reference(pictures, size=(24, 24), dtype=np.dtype(dtype).name, **options)
    assert_same(perceptops.letterbox(pictures, (24, 24), dtype=dtype, **options), expected)


VIEWS = {
    "crop": lambda x: x[3:-2, 5:-1],
    "three of four channels": lambda x: x[..., 1:],
    "every other pixel": lambda x: x[::2, ::2],
    "planes": lambda x: x.transpose(2, 0, 1).copy().transpose(1, 2, 0),
    "turned": np.rot90,
    "reversed channels": lambda x: x[..., 2::-1],
    "gray as three channels": lambda x: np.broadcast_to(x[..., :1].copy(), (*x.shape[:2], 3)),
    "one colour": lambda x: np.broadcast_to(x[:1, :1], x.shape),
}


@pytest.mark.parametrize("resample", ["opencv", "pillow"])
@pytest.mark.parametrize("view", VIEWS)
def test_a_view_gives_its_copys_pixels(view, resample):
    picture = VIEWS[view](noise(70, 41, 4))
    options = {"resample": resample, "mean": list(range(picture.shape[2]))}
    for size in [(20, 60), (90, 15)]:
        expected = perceptops.letterbox(picture.copy(), size, fit="stretch", **options)
        assert_same(perceptops.letterbox(picture, size, fit="stretch", **options), expected)


def test_out_may_be_one_item_of_a_batch():
    batch = np.zeros((3, 3, 8, 8), np.float16)
    perceptops.letterbox(noise(9, 12, 3), (8, 8), dtype="float16", out=batch[1:2])
    assert_same([batch[1:2]], reference(noise(9, 12, 3), size=(8, 8), dtype="float16")[:1])
    assert not batch[::2].any()


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        (
            [noise(4, 4, 3), noise(0, 4, 3)],
            {},
            r"images\[1\]: expected a height and a width from 1 .*\[0,4,3\]",
        ),
        ([noise(4, 4, 3), noise(4, 4, 1)], {}, r"images\[1\]: expected 3 channels like the first"),
        (noise(4, 4), {}, r"images: expected shape \[H,W,C\]"),
        (noise(3, 9, 9), {}, r"images: .* C from 1 to 4, got \[3,9,9\]"),
        (
            [noise(4, 4, 3), np.zeros((4, 4, 3), np.float32)],
            {},
            r"images\[1\]: expected uint8.*, got float32",
        ),
        ([], {}, "images: expected at least one picture"),
        (noise(4, 4, 3), {"size": (0, 8)}, "size: expected a height and a width from 1"),
        (noise(4, 4, 3), {"fit": "middle"}, "fit: expected .*center.*, got 'middle'"),
        (noise(4, 4, 3), {"fit": None}, "fit: expected "),
        (noise(4, 4, 3), {"fit": (0, 0, 4)}, r"fit: expected \(left, top, width, height\)"),
        (noise(4, 4, 3), {"fit": (5, 0, 4, 4)}, r"window: .* inside the output's width of 8 .*\[5,0,4,4\]"),
        (noise(4, 4, 3), {"fit": (0, 0, 0, 4)}, "window: .* with some area"),
        (noise(4, 4, 3), {"fit": (0, 0, 2.5, 4)}, "window: expected .*integer"),
        (noise(3, 4, 4, 3), {"fit": [(0, 0, 4, 4)] * 2}, "window: .* one for each of 3 pictures, got 2"),
        (noise(4, 4, 3), {"mean": (1, 2)}, "mean: .* one for each of 3 channels, got 2"),
        (noise(4, 4, 3), {"std": 0}, "std: expected no zero"),
        (noise(4, 4, 3), {"fill": 256}, "fill: expected 0 to 255"),
        (noise(4, 4, 3), {"dtype": "float64"}, "dtype: expected .*float32"),
    ],
)
def test_bad_input_is_named(images, options, message):
    with pytest.raises((TypeError, ValueError), match=f"^letterbox: {message}"):
        perceptops.letterbox(images, **{"size": (8, 8), **options})
