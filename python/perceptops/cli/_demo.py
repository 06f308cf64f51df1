"""`perceptops demo`."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from typer import Argument, Context, Option

import perceptops
from perceptops import _native
from perceptops._call import tensor
from perceptops._detection.drawing import draw_detections
from perceptops._detection.heads.grids import fits_a_square
from perceptops._detection.limits import Limits
from perceptops._detection.saved import SavedHead, read_saved
from perceptops._io.clouds import CLOUD_SUFFIXES, Cloud, read_cloud
from perceptops._io.heads import is_head
from perceptops._io.pictures import PICTURE_SUFFIXES, open_picture, picture_stems, save_picture
from perceptops.cli import _scene
from perceptops.cli._batch import Batch, counted
from perceptops.cli._errors import with_flags
from perceptops.cli._grids import PRESETS, Grid, Preset, choose_grid, default_preset, summarize
from perceptops.cli._heads import limits_by, stated_by
from perceptops.cli._options import (
    DEFAULT_OUTPUT,
    BackgroundOption,
    ColumnsOption,
    DecimalMarkOption,
    Device,
    FieldsOption,
    InputSizeOption,
    IouOption,
    KeypointShapeOption,
    LayoutOption,
    MaxVoxelsOption,
    OutputFolder,
    PresetOption,
    RangeOption,
    ScoreOption,
    SkipLinesOption,
    TaskOption,
)
from perceptops.cli._pictures import contact_sheet, draw_pillars

_TIMED_CALLS = 9
_MOST_PANELS = 8
_LISTED_DETECTIONS = 5


@dataclass
class _Demo:
    """Runs operators on one device, and collects what they gave."""

    on_gpu: bool
    limits: Limits
    reports: dict[str, list[str]] = field(default_factory=dict)
    panels: list[tuple[str, Image.Image]] = field(default_factory=list)

    def timed(self, operator: Callable[..., Any], *inputs: Any) -> tuple[list[NDArray[Any]], float]:
        """The outputs on the CPU, and the median seconds of a call whose inputs are already on the device."""
        if self.on_gpu:
            inputs = tuple(
                None if array is None else tensor.from_numpy(np.ascontiguousarray(array)) for array in inputs
            )
        seconds = []
        for _ in range(_TIMED_CALLS):
            outputs = None  # Their memory serves the next call.
            start = time.perf_counter()
            outputs = operator(*inputs)
            if self.on_gpu:
                tensor.synchronize()
            seconds.append(time.perf_counter() - start)
        several = outputs if isinstance(outputs, tuple) else (outputs,)
        return [np.asarray(output) for output in several], statistics.median(seconds)

    def report(self, operator: str, seconds: float, result: str, details: Sequence[str] = ()) -> None:
        lines = self.reports.setdefault(operator, [])
        lines.append(f"{operator:<21}{seconds * 1e3:8.3f} ms  {result}")
        lines.extend(" " * 36 + detail for detail in details)

    def detect(
        self, name: str, saved: SavedHead, picture: Image.Image | None, labels: Sequence[str] = ()
    ) -> None:
        scores = saved.scores()
        if not scores.size:
            raise ValueError("the head holds no scores")
        times = []

        def timing(operator: Callable[..., Any], *inputs: Any) -> list[NDArray[Any]]:
            outputs, seconds = self.timed(operator, *inputs)
            times.append(seconds)
            return outputs

        images = saved.detections(self.limits, call=timing)
        found = images[0]
        details = [
            f"{score:.2f} {labels[index] if labels else f'class {index}'} "
            f"at ({x0:.4g}, {y0:.4g}, {x1:.4g}, {y1:.4g})"
            for (x0, y0, x1, y1), score, index in zip(
                found.boxes[:_LISTED_DETECTIONS], found.scores, found.classes, strict=False
            )
        ]
        if len(found.scores) > _LISTED_DETECTIONS:
            details.append(f"and {len(found.scores) - _LISTED_DETECTIONS} more")
        details.append(f"read as {with_flags(str(saved.head))}")
        detections = counted(sum(len(image.scores) for image in images), "detection")
        self.report("nms", sum(times), f"{name}: {detections} from {counted(scores.size, 'score')}", details)
        if len(self.panels) < _MOST_PANELS:
            named = replace(found, labels=[labels[index] for index in found.classes]) if labels else found
            self.panels.append((f"{name}: {detections}", draw_detections(picture, named)))

        rows = scores.reshape(len(scores), -1)
        k = min(100, rows.shape[1])
        (best, _), seconds = self.timed(lambda x: perceptops.topk(x, k), rows)
        self.report(
            "topk", seconds, f"{name}: the best {k} scores run from {best[0, 0]:.3f} to {best[0, -1]:.3f}"
        )

    def voxelize(self, name: str, cloud: Cloud, grid: Grid) -> None:
        arguments = grid.arguments()
        local, offsets = grid.localize(cloud.points)
        (_, coords, counts, filled), seconds = self.timed(
            lambda points: perceptops.voxelize(points, **arguments), local[None]
        )
        count = int(counts[0])
        self.report("voxelize", seconds, f"{name}: {summarize(grid, cloud, offsets, count)}")
        if len(self.panels) < _MOST_PANELS:
            plan = draw_pillars(grid, coords[0, :count], filled[0, :count])
            self.panels.append((f"{name}: {counted(count, grid.unit)} from above", plan))

    def attend(self) -> None:
        """A Deformable DETR decoder layer's sizes."""
        random = np.random.default_rng(0)
        shapes = np.array([(100, 167), (50, 84), (25, 42), (13, 21)], np.int32)
        sizes = shapes.prod(axis=1, dtype=np.int32)
        value = random.random((1, sizes.sum(), 8, 32), np.float32)
        locations = random.random((1, 300, 8, 4, 4, 2), np.float32)
        weights = np.full(locations.shape[:-1], 1 / 16, np.float32)
        starts = np.cumsum(sizes, dtype=np.int32) - sizes
        (output,), seconds = self.timed(
            perceptops.deformable_attention, value, shapes, starts, locations, weights
        )
        result = f"built-in: 300 queries on 4 levels give {list(output.shape)}, mean {output.mean():.4f}"
        self.report("deformable_attention", seconds, result)

    def concatenate(self) -> None:
        """SSD300's class maps."""
        random = np.random.default_rng(0)
        maps = [random.random((1, 6 * 91, side, side), np.float32) for side in (19, 10, 5, 3, 2, 1)]
        (output,), seconds = self.timed(lambda *inputs: perceptops.flatten_concat(inputs), *maps)
        self.report("flatten_concat", seconds, f"built-in: {len(maps)} maps give {list(output.shape)}")


def _uses_gpu(device: Device) -> bool:
    obstacle = "--device is cpu" if device is Device.CPU else _native.why_no_cuda()
    if obstacle and device is Device.CUDA:
        raise RuntimeError(f"--device cuda cannot be used: {obstacle}")
    print(f"perceptops {perceptops.__version__} on the {f'CPU ({obstacle})' if obstacle else 'GPU'}\n")
    return not obstacle


def demo(
    context: Context,
    files: Annotated[
        list[Path] | None, Argument(help="Clouds, detector heads and their pictures, or folders of them.")
    ] = None,
    output: OutputFolder = DEFAULT_OUTPUT,
    device: Annotated[Device, Option(help="auto is the GPU if there is one.")] = Device.AUTO,
    score_threshold: ScoreOption = 0.25,
    iou_threshold: IouOption = 0.45,
    background_class: BackgroundOption = None,
    layout: LayoutOption = None,
    input_size: InputSizeOption = None,
    preset: PresetOption = None,
    point_cloud_range: RangeOption = None,
    max_voxels: MaxVoxelsOption = None,
    columns: ColumnsOption = None,
    fields: FieldsOption = "",
    skip_lines: SkipLinesOption = None,
    decimal_mark: DecimalMarkOption = None,
    task: TaskOption = None,
    keypoint_shape: KeypointShapeOption = None,
) -> None:
    """Run the five operators, time them and draw a picture.

    An operator that none of the files feeds runs on built-in input.
    """
    batch = Batch(files or [], CLOUD_SUFFIXES + PICTURE_SUFFIXES)
    pictures = batch.take(PICTURE_SUFFIXES)
    if pictures and not batch.files:
        raise ValueError(
            "a picture is only drawn on: pass its detector's head as well, or use perceptops detect"
        )
    run = _Demo(_uses_gpu(device), limits_by(context))

    def job(path: Path) -> None:
        if is_head(path, fits_a_square):
            own = [picture for stem in picture_stems(path) for picture in pictures if picture.stem == stem]
            picture = open_picture((own or pictures)[0]) if own or len(pictures) == 1 else None
            run.detect(
                path.name, read_saved(path, stated_by(context), picture.size if picture else None), picture
            )
        else:
            cloud = read_cloud(
                path, columns=columns, fields=fields, skip_lines=skip_lines, decimal_mark=decimal_mark
            )
            points = cloud.points
            chosen = preset or default_preset(path, points)
            grid = choose_grid(chosen, points, point_cloud_range=point_cloud_range, max_voxels=max_voxels)
            run.voxelize(path.name, cloud, grid)

    batch.run(job)
    if run.reports or not batch.failures:
        if "nms" not in run.reports:
            run.detect("built-in", _scene.detector(), _scene.camera(), _scene.LABELS)
        if "voxelize" not in run.reports:
            run.voxelize(
                "built-in", Cloud(_scene.lidar(), ["x", "y", "z", "intensity"], 4), PRESETS[Preset.KITTI]
            )
        run.attend()
        run.concatenate()
        print("\n".join(line for lines in run.reports.values() for line in lines))
        save_picture(contact_sheet(run.panels), output / "demo.png")
        print(f"\nA time is the median of {_TIMED_CALLS} calls from Python. Picture: {output / 'demo.png'}")
    batch.exit_if_failed()
