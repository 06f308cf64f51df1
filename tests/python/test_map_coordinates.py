"""float64 input far from the origin, in every function of boxes or points and every array library."""

import numpy as np
import pytest

import perceptops
from lidar_reference import cars, kept_rows, shapely_iou
from operators import points_in_boxes, soft_nms
from sample_calls import assert_same
from test_dlpack import Foreign

UTM = np.array([500000.13, 5400000.27])

# Each gives the origins of so many boxes, and the length of a metre.
PLACES = {
    "utm": lambda rng, count: (np.tile(UTM, (count, 1)), 1),
    "degrees": lambda rng, count: (np.tile([139.7, 35.6], (count, 1)), 1e-5),
    "clusters": lambda rng, count: (rng.choice([0, 1, -1e4], (count, 1)) * UTM, 1),
    "city": lambda rng, count: (rng.uniform(0, 5e4, (4, 2))[rng.integers(4, size=count)], 1),
}
places = pytest.mark.parametrize("place", PLACES)


def in_torch(device, compiled=False):
    def run(function, *arrays):
        torch = pytest.importorskip("torch")
        if compiled:
            torch.compiler.reset()
            function = torch.compile(function, fullgraph=True, backend="aot_eager")
            function = torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)(
                function
            )  # torch 2.8
        return [x.numpy(force=True) for x in function(*(torch.tensor(x, device=device) for x in arrays))]

    return run


def in_cupy(function, *arrays):
    return [x.get() for x in function(*map(pytest.importorskip("cupy").asarray, arrays))]


RUNNERS = {
    "numpy": lambda function, *arrays: list(function(*arrays)),
    "dlpack": lambda function, *arrays: list(function(*map(Foreign, arrays))),
    "torch": in_torch("cpu"),
    "compiled": in_torch("cpu", compiled=True),
    "torch_cuda": in_torch("cuda"),
    "compiled_cuda": in_torch("cuda", compiled=True),
    "cupy": in_cupy,
}
libraries = pytest.mark.parametrize(
    "library", [pytest.param(name, marks=[pytest.mark.gpu] * ("cu" in name)) for name in RUNNERS]
)


def far_cars(rng, place, count=120):
    origins, metre = PLACES[place](rng, count)
    boxes = np.float64(cars(rng, count, 7)) + rng.normal(0, 1e-3, (count, 7))
    boxes[:, [0, 1, 3, 4]] *= metre
    boxes[:, :2] += origins
    return boxes


def as_corners(boxes):
    return np.hstack([boxes[:, :2] - boxes[:, 3:5] / 2, boxes[:, :2] + boxes[:, 3:5] / 2])


def greedy(corners, scores, threshold):
    """The indices that NMS keeps in float64."""
    kept = soft_nms.reference(corners[None], scores[None], method="hard", iou_threshold=threshold)
    return kept.indices[0, : kept.count[0]]


def tied_scores(rng, count):
    """float32 has one value for them all."""
    return 0.5 + 1e-12 * rng.permutation(count)


@places
def test_overlaps(place):
    rng = np.random.default_rng(0)
    pytest.importorskip("shapely")
    a, b = np.split(far_cars(rng, place, 60), 2)
    for overlap in ("iou", "iou3d"):
        expected = shapely_iou(a[:, None], b, by_volume=overlap == "iou3d")
        assert expected.max() > 0.2
        np.testing.assert_allclose(perceptops.rotated_iou(a, b, overlap=overlap), expected, atol=1e-4)


@places
@pytest.mark.parametrize("form", ["corners", "center", "anchors"])
def test_nms(place, form):
    rng = np.random.default_rng(0)
    boxes, scores = far_cars(rng, place), tied_scores(rng, 120)
    corners, centred = as_corners(boxes), boxes[:, [0, 1, 3, 4]]
    given, options = {
        "corners": (corners, {}),
        "center": (centred, {"box_format": "center"}),
        "anchors": (np.zeros((120, 4), np.float32), {"box_format": "center", "anchors": centred}),
    }[form]
    found = perceptops.nms(given, scores, iou_threshold=0.4, max_output_boxes=120, **options)
    kept = greedy(corners, scores, 0.4)
    assert 4 < len(kept) < 120
    assert found.indices[: found.count].tolist() == kept.tolist()
    assert found.scores[: found.count].tolist() == scores[kept].tolist()
    error = 0 if form == "corners" else 1e-4 * boxes[0, 3]
    np.testing.assert_allclose(found.boxes[: found.count], corners[kept], rtol=0, atol=error)


@libraries
def test_boxes_in_every_library(library):
    """The images of the batch lie in different places, and each has a row of NaN and a wild box."""
    rng = np.random.default_rng(0)
    pytest.importorskip("shapely")
    boxes = np.stack([far_cars(rng, place, 40) for place in PLACES])
    scores = tied_scores(rng, 160).reshape(4, 40)
    scores[:, :2], boxes[:, 0], boxes[:, 1, 0] = 0, np.nan, 1e300
    corners = np.stack([as_corners(x) for x in boxes])
    points = boxes[:, 2:, :3] + rng.normal(0, 0.3, (4, 38, 3)) * boxes[:, 2:, 3:6]

    def functions(boxes, corners, scores, columns, points):
        upright = perceptops.nms(corners, columns, max_output_boxes=40)
        rotated = perceptops.nms_rotated(boxes, columns, max_output_boxes=40)
        soft = perceptops.soft_nms(corners, scores, method="hard", iou_threshold=0.45)
        return upright.boxes, soft.boxes, rotated.boxes, perceptops.points_in_boxes(points, boxes)

    *results, holders = RUNNERS[library](functions, boxes, corners, scores, scores[..., None], points)
    for image in range(4):
        upright = corners[image, 2:][greedy(corners[image, 2:], scores[image, 2:], 0.45)]
        rotated = boxes[image, 2:][kept_rows(boxes[image, 2:], scores[image, 2:, None])[0]]
        for result, kept in zip(results, (upright, upright, rotated), strict=True):
            assert_same([result[image]], [np.pad(kept, ((0, 40 - len(kept)), (0, 0)))])
    expected = points_in_boxes.reference(points, boxes[:, 2:])
    assert holders.tolist() == np.where(expected < 0, -1, expected + 2).tolist()


def test_near_the_origin_the_results_are_those_of_float32():
    rng = np.random.default_rng(0)
    boxes, scores = np.float64(cars(rng, 300, 9)) * (1 + 1e-9), rng.random((300, 3))
    for function, given in [
        (perceptops.nms_rotated, boxes),
        (perceptops.nms, as_corners(boxes)),
        (lambda *x: perceptops.nms(*x, box_format="center", sigmoid=True), boxes[:, [0, 1, 3, 4]]),
    ]:
        assert_same(function(given, scores), function(np.float32(given), np.float32(scores)))
    assert_same([perceptops.rotated_iou(boxes, boxes)], [perceptops.rotated_iou(*np.float32([boxes, boxes]))])


def test_wide_integers_and_lists_are_not_rounded():
    millimetres = np.array([[0, 0, 100, 100], [0, 50, 100, 150]]) + 5_400_000_001
    assert perceptops.nms(millimetres, [0.9, 0.8]).boxes[:2].tolist() == millimetres.tolist()
    torch = pytest.importorskip("torch")
    assert perceptops.nms(millimetres.astype(float).tolist(), torch.tensor([0.9, 0.8])).count == 2


def test_float64_labels_stay_apart():
    found = perceptops.nms_rotated([[0, 0, 1, 1, 0]] * 2, [0.9, 0.8], labels=np.array([2.0**24, 2.0**24 + 1]))
    assert found.classes[: found.count].tolist() == [2**24, 2**24 + 1]


def grouped(points, low, size, cells):
    """The points of each cell of the grid, in the order of their first."""
    members = {}
    for point, cell in zip(points, np.floor((points[:, :3] - low) / size), strict=True):
        if ((cell >= 0) & (cell < cells)).all():
            members.setdefault(tuple(cell), []).append(point)
    return np.array(list(members)), [np.array(rows) for rows in members.values()]


def far_cloud(rng, low, size, cells):
    """Two heaps at the grid's opposite corners, partly outside it, with a time stamp and a row of NaN."""
    places = rng.uniform(-1, 3, (200, 3)) + rng.integers(2, size=(200, 1)) * (cells - 2)
    points = np.column_stack([low + places * size, 1.7e9 + rng.random(200)])
    points[7] = np.nan
    return points


GRIDS = {
    "utm": ([*UTM, 300], [0.1, 0.1, 2], [200, 200, 2]),
    "degrees": ([139.7, 35.6, 0], [1e-6, 1e-6, 1], [500, 500, 2]),
    "city": ([0, 0, 0], [0.1, 0.1, 1], [10**6, 10**6, 2]),
    "times_only": ([0, 0, 0], [0.5, 0.5, 1], [8, 8, 2]),
}


@libraries
@pytest.mark.parametrize("name", GRIDS)
def test_voxels(name, library):
    rng = np.random.default_rng(0)
    if "compiled" in library and name != "utm":
        pytest.skip("compiling is slow, and one grid shows it")
    low, size, cells = map(np.array, GRIDS[name])
    points = far_cloud(rng, low, size, cells)
    grid = {"point_cloud_range": [*low.tolist(), *(low + cells * size).tolist()], "voxel_size": size.tolist()}

    def functions(points):
        padded = perceptops.voxelize(points, max_voxels=80, max_points_per_voxel=2, **grid)
        packed = perceptops.voxelize_packed([points, points], max_points_per_voxel=2, **grid)
        means = perceptops.voxelize_packed([points], mean=True, **grid)
        each = perceptops.voxel_coords(points, **grid)
        return padded.features, padded.coords, packed.voxels, packed.coords, means.voxels, each

    features, coords, voxels, packed_coords, means, each = RUNNERS[library](functions, points)
    used, members = grouped(points, low, size, cells)
    assert coords[: len(used), :0:-1].tolist() == packed_coords[len(used) :, :0:-1].tolist() == used.tolist()
    assert set(map(tuple, each[:, ::-1])) == {(-1, -1, -1), *map(tuple, used)}
    expected = np.zeros((80, 2, 10))
    for voxel, cell, rows in zip(expected, used, (x[:2] for x in members), strict=False):
        xyz = rows[:, :3]
        voxel[: len(rows)] = np.hstack([rows, xyz - xyz.mean(0), xyz - (low + (cell + 0.5) * size)])
    assert_same(
        [features[..., :4], voxels], [expected[..., :4], np.tile(expected[: len(used), :, :4], (2, 1, 1))]
    )
    np.testing.assert_allclose(features, expected, rtol=0, atol=1e-6 * size[0])
    assert (abs(means - [rows.mean(0) for rows in members]) < 1e-5 * np.append(size, 1)).all()


def test_a_float64_cloud_near_the_origin_gives_float32():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 4, (100, 4))
    points[0] = 1e30  # padding
    grid = {
        "point_cloud_range": [0, 0, 0, 4, 4, 4],
        "voxel_size": [1, 1, 1],
        "max_points_per_voxel": 3,
        "max_voxels": 50,
    }
    for function in (perceptops.voxelize, perceptops.voxelize_packed):
        assert_same(function(points, **grid), function(np.float32(points), **grid))

    def features(points):
        return [perceptops.voxelize(points, **grid).features]

    assert_same(RUNNERS["compiled"](features, points), features(points))
    with pytest.raises(RuntimeError, match="such as a time"):
        RUNNERS["compiled"](features, points + np.array([0, 0, 0, 1.7e9]))


def test_a_far_range_is_not_rounded_for_float32_points():
    grid = {"point_cloud_range": [0, 5400000.2, 0, 1, 5400001.2, 1], "voxel_size": [1, 0.25, 1]}
    packed = perceptops.voxelize_packed([np.float32([[0, 5400000, 0], [0, 5400001, 0]])], mean=True, **grid)
    assert_same(packed[:2], [np.float32([[0, 5400001, 0]]), np.int32([[0, 0, 3, 0]])])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"voxel_size": [9, 1, 1]}, "voxel_size: .* got 0 along x"),
        ({"num_features": 10}, "num_features: expected 1 to 9"),
    ],
)
def test_mistakes_are_named_far_from_the_origin_too(changes, message):
    grid = {"point_cloud_range": [*UTM, 0, *UTM + 2, 2], "voxel_size": [1, 1, 1], **changes}
    with pytest.raises(ValueError, match=f"voxelize: {message}"):
        perceptops.voxelize(np.zeros((5, 3)), max_voxels=2, max_points_per_voxel=2, **grid)


@libraries
@pytest.mark.parametrize(("origin", "metre"), [([*UTM, 1e5], 1), ([139.7, 35.6, 0], 1e-5)])
def test_decoded_boxes(origin, metre, library):
    rng = np.random.default_rng(0)
    if "compiled" in library and metre != 1:
        pytest.skip("compiling is slow, and one place shows it")
    heads = [rng.standard_normal((2, 3, 5, channels), np.float32) for channels in (2, 14, 4)]

    def decoder(x, y, z):
        return lambda *heads: perceptops.decode_boxes_3d(
            *heads,
            point_cloud_range=[x, y, 0, x + 8 * metre, y + 6 * metre, 1],
            anchors=[[4 * metre, 2 * metre, 1, 0], [4 * metre, 2 * metre, 1, 1.5]],
            anchor_bottom_height=[z - 2],
            score_threshold=0.5,
        )

    boxes, count = RUNNERS[library](decoder(*map(float, origin)), *heads)
    local = decoder(0, 0, 0)(*heads)
    is_used = np.arange(30)[:, None] < local.count[:, None, None]
    assert_same([count, boxes[..., 3:]], [local.count, np.float64(local.boxes[..., 3:])])
    assert (
        abs(boxes[..., :3] - is_used * origin - local.boxes[..., :3]) < 1e-5 * np.array([metre, metre, 1])
    ).all()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@places
def test_torchvision_s_results(place, device):
    rng = np.random.default_rng(0)
    ops, torch = pytest.importorskip("torchvision").ops, pytest.importorskip("torch")
    boxes, scores = (
        torch.tensor(x, device=device)
        for x in (as_corners(far_cars(rng, place, 3000)), tied_scores(rng, 3000))
    )
    assert (
        perceptops.torch.nms(boxes, scores, 0.5).tolist() == ops.nms(boxes.cpu(), scores.cpu(), 0.5).tolist()
    )


@pytest.mark.parametrize("dynamo", [True, False])
def test_float64_boxes_are_refused_at_export(dynamo, tmp_path):
    pytest.importorskip("onnxscript")
    from test_torch_export import export

    with pytest.raises(Exception, match="nms: boxes: cannot export float64"):
        export(
            lambda *x: [perceptops.torch.nms(*x, 0.5)],
            [np.ones((3, 4)), np.ones(3, "f")],
            tmp_path / "m.onnx",
            dynamo,
            [],
        )
