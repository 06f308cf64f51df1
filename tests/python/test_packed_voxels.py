"""`voxelize_packed` against spconv and a plain loop, and `pillar_scatter` on its rows."""

import numpy as np
import pytest

import perceptops
from lidar_reference import voxelize_packed
from sample_calls import assert_same

PILLARS = {"point_cloud_range": [0, -39.68, -3, 69.12, 39.68, 1], "voxel_size": [0.16, 0.16, 4]}
FINE = {"point_cloud_range": [0, -40, -3, 70.4, 40, 1], "voxel_size": [0.1, 0.1, 0.2]}
# 100.5, 114.3 and 2.67 cells: the grid ends past the range, before it, and past it.
UNEVEN = {"point_cloud_range": [0, -40, -3, 50.25, 40, 1], "voxel_size": [0.5, 0.7, 1.5]}
SMALL = {"point_cloud_range": [0, 0, 0, 4.5, 3, 2], "voxel_size": [1, 1, 1]}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def small_clouds(seed=0, lengths=(60, 0, 200, 1), channels=4):
    rng = np.random.default_rng(seed)
    return [rng.uniform(-1, 5.5, (length, channels)).astype(np.float32) for length in lengths]


def plain_loop(clouds, **options):
    return voxelize_packed(clouds, **SMALL, **options)


@pytest.mark.parametrize("seed", range(12))
def test_equals_a_plain_loop(seed):
    clouds = small_clouds(seed, channels=3 + seed % 4)
    clouds[2][::9, seed % 3] = [np.nan, np.inf, -np.inf, 3e38][seed % 4]
    limits = {"max_voxels": [None, 7][seed % 2], "max_points_per_voxel": [2, 9, None][seed % 3]}
    limits["mean"] = limits["max_points_per_voxel"] is None or seed > 7
    assert_same(perceptops.voxelize_packed(clouds, **SMALL, **limits), plain_loop(clouds, **limits))


@pytest.mark.parametrize("grid", [PILLARS, FINE, UNEVEN], ids=["pillars", "fine", "uneven"])
@pytest.mark.parametrize("max_voxels", [1000, 60000])
def test_equals_spconv_on_real_scans(torch, data, grid, max_voxels):
    utils = pytest.importorskip("spconv.pytorch.utils")
    spconv = utils.PointToVoxel(grid["voxel_size"], grid["point_cloud_range"], 4, max_voxels, 5)
    clouds = [
        np.fromfile(data / "lidar" / name, np.float32).reshape(-1, 4)
        for name in ("kitti_full_0.bin", "kitti_front_0.bin")
    ]
    clouds.append(np.fromfile(data / "lidar/nuscenes_0.bin", np.float32).reshape(-1, 5)[:, :4].copy())
    ours = perceptops.voxelize_packed(clouds, **grid, max_voxels=max_voxels, max_points_per_voxel=5)
    for sample, cloud in enumerate(clouds):
        rows = ours.coords[:, 0] == sample
        theirs = spconv(torch.from_numpy(cloud))
        assert_same([ours.voxels[rows], ours.coords[rows, 1:], ours.points_per_voxel[rows]], theirs)


def test_no_point_inside_gives_no_rows():
    for clouds in ([np.zeros((0, 5))], [np.full((3, 5), -9.0)] * 2):
        packed = perceptops.voxelize_packed(clouds, **SMALL, max_points_per_voxel=2)
        assert [x.shape for x in packed[:3]] == [(0, 2, 5), (0, 4), (0,)]
        assert packed.voxel_of_point.tolist() == [-1] * sum(map(len, clouds))
        assert perceptops.pillar_scatter(packed.voxels[:, 0], packed.coords, dense_shape=(3, 5)).shape == (
            0,
            5,
            3,
            5,
        )


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("kind", [np.float64, np.asfortranarray, Foreign, np.ndarray.tolist])
def test_any_kind_of_cloud(kind):
    clouds = small_clouds(lengths=(60, 200))
    assert_same(
        perceptops.voxelize_packed(map(kind, clouds), **SMALL, mean=True), plain_loop(clouds, mean=True)
    )


def test_an_array_is_one_cloud_or_several():
    clouds = small_clouds(lengths=(50, 50))
    assert_same(
        perceptops.voxelize_packed(np.stack(clouds), **SMALL, mean=True), plain_loop(clouds, mean=True)
    )
    assert_same(perceptops.voxelize_packed(clouds[0], **SMALL, mean=True), plain_loop(clouds[:1], mean=True))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("mean", [False, True])
def test_tensors_own_just_their_bytes(torch, device, mean):
    """A DataLoader's worker sends a tensor's whole storage."""
    clouds, options = small_clouds(), {"max_points_per_voxel": 3, "mean": mean}
    packed = perceptops.voxelize_packed([torch.from_numpy(x).to(device) for x in clouds], **SMALL, **options)
    assert_same([x.cpu() for x in packed], plain_loop(clouds, **options))
    assert [x.untyped_storage().nbytes() for x in packed] == [x.nbytes for x in packed]


def _collate(clouds):
    return perceptops.voxelize_packed(clouds, **SMALL, max_points_per_voxel=3)


def test_in_a_data_loaders_worker(torch):
    clouds = small_clouds()
    [packed] = torch.utils.data.DataLoader(
        list(map(torch.from_numpy, clouds)),
        batch_size=4,
        num_workers=1,
        collate_fn=_collate,
        multiprocessing_context="spawn",
    )
    assert_same(packed, plain_loop(clouds, max_points_per_voxel=3))
    assert [x.untyped_storage().nbytes() for x in packed] == [x.nbytes for x in packed]


def test_a_gradient_is_refused_and_not_dropped(torch):
    packed = _collate([torch.from_numpy(x).requires_grad_() for x in small_clouds()])
    with pytest.raises(RuntimeError, match="has no gradient"):
        packed.voxels.sum().backward()


def test_inside_a_compiled_function(torch):
    compiled = torch.compile(_collate, backend="aot_eager")
    for seed in range(3):
        clouds = small_clouds(seed)
        assert_same(compiled(list(map(torch.from_numpy, clouds))), plain_loop(clouds, max_points_per_voxel=3))


@pytest.mark.parametrize(
    ("clouds", "options", "message"),
    [
        ([], {}, "clouds: expected at least one cloud"),
        (
            [np.ones((2, 4)), np.ones((2, 5))],
            {},
            r"clouds\[1\]: expected shape \[M,4\] like the first, got \[2,5\]",
        ),
        ([np.ones((2, 2), np.float32)], {}, r"clouds\[0\]: expected shape \[M,C\]"),
        ([np.ones((2, 4), complex)], {}, r"clouds\[0\]: expected real numbers"),
        (small_clouds(), {"max_voxels": 0}, "max_voxels: expected at least 1, or None"),
        (small_clouds(), {"max_points_per_voxel": -1}, "max_points_per_voxel: expected at least 1, or None"),
        (small_clouds(), {"mean": False}, "max_points_per_voxel: expected a number unless mean is set"),
        (small_clouds(), {"voxel_size": [1, 0, 1]}, "voxel_size: expected positive sizes"),
    ],
)
def test_errors_name_the_function_and_the_cause(clouds, options, message):
    with pytest.raises((ValueError, TypeError), match=f"^voxelize_packed: {message}"):
        perceptops.voxelize_packed(clouds, **{**SMALL, "mean": True, **options})


def test_voxelize_points_here_for_a_ragged_list(torch):
    for clouds in (
        small_clouds(),
        list(map(torch.from_numpy, small_clouds())),
        [x.tolist() for x in small_clouds()],
    ):
        with pytest.raises(ValueError, match=r"different lengths\. Pass them to voxelize_packed"):
            perceptops.voxelize(clouds, **SMALL, max_voxels=9, max_points_per_voxel=2)


def test_packed_and_padded_pillars_make_the_same_maps():
    grid = {"point_cloud_range": [0, 0, 0, 5, 3, 2], "voxel_size": [1, 1, 2], "max_points_per_voxel": 2}
    clouds = small_clouds(lengths=(60, 0, 200, 0))
    singles = [perceptops.voxelize(cloud, **grid, max_voxels=15, num_features=4) for cloud in clouds]
    maps = [
        perceptops.pillar_scatter(x.features[:, 0], x.coords, x.count, dense_shape=(3, 5)) for x in singles
    ]
    assert maps[0].shape == (4, 3, 5)
    assert maps[0].any()
    packed = perceptops.voxelize_packed(clouds, **grid)
    rows = packed.voxels[:, 0], packed.coords
    assert_same([perceptops.pillar_scatter(*rows, dense_shape=(3, 5), batch_size=4)], [np.stack(maps)])
    assert_same([perceptops.pillar_scatter(*map(Foreign, rows), dense_shape=(3, 5))], [np.stack(maps[:3])])


def test_packed_rows_with_a_count_do_not_pass_in_silence():
    packed = _collate(small_clouds())
    features, coords = packed.voxels[:, 0], packed.coords
    with pytest.warns(UserWarning, match="they all land on one map"):
        perceptops.pillar_scatter(features[None], coords[None], [len(coords)], dense_shape=(3, 5))
    with pytest.raises(ValueError, match="leave it out and pass batch_size"):
        perceptops.pillar_scatter(features, coords, np.bincount(coords[:, 0]), dense_shape=(3, 5))
    with pytest.raises(ValueError, match="expected a count with them"):
        perceptops.pillar_scatter(features[None], coords[None], dense_shape=(3, 5))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("compiled", [False, True])
def test_the_gradient_of_packed_pillars(torch, device, compiled):
    coords = torch.tensor(
        [[1, 0, 0, 1], [0, 0, 0, 1], [1, 0, 0, 1], [2, 0, 0, 0], [0, 0, 1, 0], [-1, 0, 0, 0]], device=device
    )
    features = torch.ones(6, 1, device=device, requires_grad=True)

    def scatter(features):
        return perceptops.pillar_scatter(features, coords, dense_shape=(1, 2), batch_size=2)

    maps = (torch.compile(scatter, fullgraph=True, backend="aot_eager") if compiled else scatter)(features)
    maps.backward(torch.tensor([1.0, 2, 3, 4], device=device).view_as(maps))
    assert features.grad.flatten().tolist() == [0, 2, 4, 0, 0, 0]
