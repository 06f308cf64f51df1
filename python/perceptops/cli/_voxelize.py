"""`perceptops voxelize`."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

import perceptops
from perceptops._io.atomic import atomic_path
from perceptops._io.clouds import CLOUD_SUFFIXES, read_cloud
from perceptops._io.folders import result_stems
from perceptops._io.pictures import save_picture
from perceptops.cli._batch import Batch
from perceptops.cli._grids import choose_grid, default_preset, summarize
from perceptops.cli._options import (
    DEFAULT_OUTPUT,
    ColumnsOption,
    DecimalMarkOption,
    FieldsOption,
    MaxVoxelsOption,
    OutputFolder,
    PresetOption,
    RangeOption,
    SkipLinesOption,
)
from perceptops.cli._pictures import draw_pillars


def voxelize(
    files: Annotated[list[Path], Argument(help=f"Clouds ({', '.join(CLOUD_SUFFIXES)}), or folders of them.")],
    output: OutputFolder = DEFAULT_OUTPUT,
    preset: PresetOption = None,
    point_cloud_range: RangeOption = None,
    voxel_size: Annotated[
        tuple[float, float, float] | None, Option(metavar="X Y Z", help="The size of a cell.")
    ] = None,
    max_voxels: MaxVoxelsOption = None,
    max_points_per_voxel: Annotated[
        int | None, Option(min=1, help="The most points to keep in each.")
    ] = None,
    num_features: Annotated[
        int | None, Option(min=1, help="Features a point. Default: its values and 6 offsets.")
    ] = None,
    columns: ColumnsOption = None,
    fields: FieldsOption = "",
    picture: Annotated[bool, Option(help="Also draw the voxels from above.")] = True,
    skip_lines: SkipLinesOption = None,
    decimal_mark: DecimalMarkOption = None,
) -> None:
    """Turn point clouds into pillars or voxels.

    Writes NAME.voxels.npz and NAME.voxels.png for each file.
    """
    batch = Batch(files, CLOUD_SUFFIXES)
    stems = result_stems(batch.files, output)

    def job(path: Path) -> str:
        cloud = read_cloud(
            path, columns=columns, fields=fields, skip_lines=skip_lines, decimal_mark=decimal_mark
        )
        points = cloud.points
        grid = choose_grid(
            preset or default_preset(path, points),
            points,
            point_cloud_range=point_cloud_range,
            voxel_size=voxel_size,
            max_voxels=max_voxels,
            max_points_per_voxel=max_points_per_voxel,
        )
        arguments = grid.arguments()
        # No cloud fills more voxels than it has points, and the padding is not stored.
        arguments["max_voxels"] = min(grid.max_voxels, len(points))
        local, offsets = grid.localize(points)
        voxels = perceptops.voxelize(local, num_features=num_features, **arguments)
        count = int(voxels.count)
        summary = summarize(grid, cloud, offsets, count)
        coords, points_per_voxel = voxels.coords[:count], voxels.points_per_voxel[:count]
        result = Path(f"{stems[path]}.voxels.npz")
        with atomic_path(result) as scratch:
            np.savez_compressed(
                scratch,
                features=voxels.features[:count],
                coords=coords,
                points_per_voxel=points_per_voxel,
                point_cloud_range=arguments["point_cloud_range"],
                voxel_size=grid.voxel_size,
                origin=grid.origin,
                fields=cloud.names,
                field_offsets=offsets,
            )
        if picture:
            save_picture(draw_pillars(grid, coords, points_per_voxel), result.with_suffix(".png"))
        return f"{summary} -> {result}"

    batch.run(job)
    batch.exit_if_failed()
