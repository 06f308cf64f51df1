"""`rotated_iou` against shapely and OpenCV, on the pairs that break the usual kernels."""

import numpy as np
import pytest

import perceptops
from lidar_reference import cars, gaussian_iou, shapely_iou

pytest.importorskip("shapely")

TOLERANCE = 1e-4


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def iou(request):
    def on_gpu(a, b, **options):
        torch = pytest.importorskip("torch")
        result = (
            perceptops.rotated_iou(torch.tensor(a).cuda(), torch.tensor(b).cuda(), **options).cpu().numpy()
        )
        np.testing.assert_array_equal(result, perceptops.rotated_iou(a, b, **options))
        return result

    return perceptops.rotated_iou if request.param == "cpu" else on_gpu


def degenerate_partners(boxes):
    """For each box, others that share its corners, its edges or their lines."""
    x, y, w, h, angle = np.float64(boxes).T
    cos, sin = np.cos(angle), np.sin(angle)
    partners = [
        (x, y, w, h, angle),
        np.nextafter(boxes, np.float32(np.inf)).T,
        (x, y, w, h, angle + np.pi),
        (x, y, h, w, angle - np.pi / 2),
        (x, y, w, h, angle + np.pi / 2),
        (x, y, w, h, angle + h / w / 10),
        (x, y, w * 1.5, h, angle),
        (x + w / 3 * cos, y + w / 3 * sin, w, h, angle),
        (x + w * cos, y + w * sin, w, h, angle),
        (x - h / 4 * sin, y + h / 4 * cos, w, h / 2, angle),
        (x + w * cos - h * sin, y + w * sin + h * cos, w, h, angle),
        (x, y, w / 1000, h / 1000, angle + 1),
    ]
    return np.tile(boxes, (len(partners), 1)), np.float32(np.hstack(partners).T)


def test_the_angle_turns_w_toward_y(iou):
    assert iou(np.float32([[0, 0, 4, 1, 0.5]]), np.float32([[1, 1, 4, 1, 0.5]])) == pytest.approx(
        0.24818, abs=1e-5
    )


@pytest.mark.parametrize("thinness", [1, 30, 99, 1e4])
@pytest.mark.parametrize(("scale", "origin"), [(1, 0), (1, 1e5), (300, 4e6), (1e-20, 0), (1e20, 0)])
def test_degenerate_pairs(iou, thinness, scale, origin):
    rng = np.random.default_rng(0)
    boxes = cars(rng, 80)
    boxes[:, 3] = boxes[:, 2] / thinness
    boxes[:20, 4] = rng.integers(-4, 5, 20) * np.pi / 4
    a, b = degenerate_partners(
        np.float32(boxes * [scale, scale, scale, scale, 1] + [origin, -origin, 0, 0, 0])
    )
    for first, second in ((a, b), (b, a)):
        np.testing.assert_allclose(
            iou(first, second, aligned=True), shapely_iou(a, b), rtol=0, atol=TOLERANCE
        )


@pytest.mark.parametrize("scale", [0.003, 1, 300])
def test_probiou_of_degenerate_and_distant_pairs(iou, scale):
    boxes = np.float32(cars(np.random.default_rng(1), 200) * [scale, scale, scale, scale, 1])
    a, b = degenerate_partners(boxes)
    np.testing.assert_allclose(
        iou(a, b, aligned=True, overlap="probiou"), gaussian_iou(a, b), rtol=0, atol=TOLERANCE
    )
    np.testing.assert_allclose(
        iou(boxes, boxes, overlap="probiou"), gaussian_iou(boxes[:, None], boxes), rtol=0, atol=TOLERANCE
    )


@pytest.mark.parametrize("overlap", ["iou", "iou3d"])
def test_every_pair_of_a_scene(iou, overlap):
    boxes = cars(np.random.default_rng(2), 150, width=9)
    result = iou(boxes[:50], boxes[:, :7], overlap=overlap)
    expected = shapely_iou(boxes[:50, None], boxes, by_volume=overlap == "iou3d")
    np.testing.assert_allclose(result, expected, rtol=0, atol=TOLERANCE)
    assert not result[expected == 0].any()
    assert (result.diagonal() == 1).all()


def test_any_finite_angle(iou):
    rng = np.random.default_rng(3)
    a, b = np.tile(np.float32([0, 0, 4, 1, 0]), (2, 500, 1))
    b[:, 4] = rng.uniform(-1, 1, 500) * 2.0 ** rng.integers(-140, 128, 500)
    np.testing.assert_allclose(iou(a, b, aligned=True), shapely_iou(a, b), rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("overlap", ["iou", "iou3d", "probiou"])
def test_junk_overlaps_nothing_and_spoils_no_other_pair(iou, overlap):
    rng = np.random.default_rng(4)
    clean = cars(rng, 300, width=7)
    boxes = clean.copy()
    is_junk = rng.random(boxes.shape) < 0.1
    boxes[is_junk] = rng.choice([np.nan, np.inf, -np.inf, 0, -1, 3e38, -3e38, 1e-44], is_junk.sum())
    read = boxes if overlap == "iou3d" else np.delete(boxes, [2, 5], 1)
    sizes = boxes[:, 3 : 6 if overlap == "iou3d" else 5]
    is_void = ~np.isfinite(read).all(1) | (sizes <= 0).any(1)

    result = iou(boxes, boxes, overlap=overlap)
    assert ((result >= 0) & (result <= 1)).all()
    assert not result[is_void].any()
    assert not result[:, is_void].any()
    assert (result.diagonal()[~is_void] > 0.999).all()
    untouched = np.ix_(*[~is_junk.any(1)] * 2)
    np.testing.assert_array_equal(result[untouched], iou(clean, clean, overlap=overlap)[untouched])


def test_agrees_with_opencv_in_general_position():
    cv2 = pytest.importorskip("cv2")
    boxes = cars(np.random.default_rng(5), 16)
    rectangles = [((x, y), (w, h), np.degrees(angle)) for x, y, w, h, angle in boxes.tolist()]
    for (i, j), value in np.ndenumerate(perceptops.rotated_iou(boxes[:8], boxes[8:])):
        corners = cv2.rotatedRectangleIntersection(rectangles[i], rectangles[8 + j])[1]
        shared = 0 if corners is None else cv2.contourArea(cv2.convexHull(corners))
        assert value == pytest.approx(shared / (boxes[[i, 8 + j], 2:4].prod(1).sum() - shared), abs=1e-3)


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ([(2, 4), (2, 5)], {}, r"a: expected rows of \(x, y, w, h, angle\)"),
        ([(2, 5), (2, 6)], {}, r"b: expected rows of \(x, y, w, h, angle\)"),
        ([(5,), (2, 5)], {}, r"a: expected shape \[N,W\], got \[5\]"),
        ([(2, 7), (2, 5)], {"overlap": "iou3d"}, "b: expected rows that start .* as overlap is iou3d"),
        ([(2, 5), (3, 5)], {"aligned": True}, "b: expected a's 2 rows, as aligned is set"),
        ([(2, 5), (2, 5)], {"overlap": "giou"}, "overlap: expected one of .*probiou"),
    ],
)
def test_errors_name_the_cause(shapes, options, message):
    with pytest.raises(ValueError, match=f"^rotated_iou: {message}"):
        perceptops.rotated_iou(*map(np.ones, shapes), **options)


def test_the_shared_area_and_its_share_of_the_first_box():
    rng = np.random.default_rng(0)
    a, b = np.split(cars(rng, 40), 2)
    iou, areas = shapely_iou(a[:, None], b), (a[:, None, 2:4].prod(-1), b[:, 2:4].prod(-1))
    shared = iou * sum(areas) / (1 + iou)
    np.testing.assert_allclose(perceptops.rotated_iou(a, b, overlap="area"), shared, atol=1e-4)
    np.testing.assert_allclose(perceptops.rotated_iou(a, b, overlap="iof"), shared / areas[0], atol=1e-5)
    assert perceptops.rotated_iou([[3, 4, 0.01, 0.02, 1]], [[0, 0, 1e12, 1e12, 2]], overlap="iof") == 1


def test_upright_boxes_by_their_corners():
    table = perceptops.rotated_iou([[0, 0, 4, 2]], [[1, 0, 5, 2], [4, 2, 0, 0]], corners=True)
    np.testing.assert_allclose(table, [[0.6, 0]], atol=1e-6)
