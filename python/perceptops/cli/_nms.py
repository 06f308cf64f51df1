"""`perceptops nms`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from perceptops._detection.head import BoxFormat
from perceptops._detection.saved import read_saved
from perceptops._detection.saving import save_images
from perceptops._io.folders import result_stems
from perceptops._io.heads import HEAD_SUFFIXES
from perceptops._io.pictures import open_picture, picture_of
from perceptops._io.text import read_labels
from perceptops.cli._batch import Batch
from perceptops.cli._detect_files import summary_of
from perceptops.cli._errors import with_flags
from perceptops.cli._heads import limits_by, stated_by
from perceptops.cli._options import (
    DEFAULT_OUTPUT,
    AgnosticOption,
    BackgroundOption,
    BestClassOption,
    BoxesOption,
    BoxFormatOption,
    BoxUnitOption,
    InputSizeOption,
    IouOption,
    KeypointShapeOption,
    LabelsOption,
    LayoutOption,
    MaxBoxesOption,
    NumClassesOption,
    OutputFolder,
    ScoreOption,
    ScoresOption,
    SigmoidOption,
    TaskOption,
)


def nms(
    context: Context,
    files: Annotated[
        list[Path],
        Argument(help="A detector's outputs as .npy or .npz files, or folders of them."),
    ],
    output: OutputFolder = DEFAULT_OUTPUT,
    image: Annotated[
        Path | None, Option(help="The picture to draw on, or a folder of pictures named like the heads.")
    ] = None,
    labels: LabelsOption = None,
    score_threshold: ScoreOption = 0.25,
    iou_threshold: IouOption = 0.45,
    max_output_boxes: MaxBoxesOption = 100,
    background_class: BackgroundOption = None,
    class_agnostic: AgnosticOption = False,
    sigmoid: SigmoidOption = False,
    box_format: BoxFormatOption = BoxFormat.CORNERS,
    box_unit: BoxUnitOption = None,
    layout: LayoutOption = None,
    input_size: InputSizeOption = None,
    picture: Annotated[bool, Option(help="Also draw the detections.")] = True,
    task: TaskOption = None,
    num_classes: NumClassesOption = None,
    keypoint_shape: KeypointShapeOption = None,
    best_class_only: BestClassOption = None,
    boxes: BoxesOption = None,
    scores: ScoresOption = None,
) -> None:
    """Turn a detector's output into detections.

    Writes NAME.detections.json and NAME.detections.png for each file.
    """
    stated, limits = stated_by(context), limits_by(context)
    names = read_labels(labels) if labels else None
    batch = Batch(files, HEAD_SUFFIXES)
    stems = result_stems(batch.files, output)

    def job(path: Path) -> str:
        source = picture_of(path, image)
        backdrop = open_picture(source) if source else None
        head = read_saved(path, stated, backdrop.size if backdrop else None)
        images = [(backdrop, found) for found in head.detections(limits, names)]
        saved = save_images(stems[path], images, draws=picture)
        return summary_of(saved, limits.max_output_boxes, [f"read as {with_flags(str(head.head))}"])

    batch.run(job)
    batch.exit_if_failed()
