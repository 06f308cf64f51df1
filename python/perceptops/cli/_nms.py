"""`perceptops nms`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from perceptops._detection.computed import read_saved
from perceptops._io.folders import result_stems
from perceptops._io.heads import HEAD_SUFFIXES
from perceptops._io.pictures import open_picture, picture_of
from perceptops._io.text import read_labels
from perceptops.cli._batch import Batch
from perceptops.cli._detections import save_detections
from perceptops.cli._errors import with_flags
from perceptops.cli._heads import limits_by, stated_by
from perceptops.cli._options import (
    DEFAULT_OUTPUT,
    AgnosticOption,
    BackgroundOption,
    BestClassOption,
    BoxesOption,
    BoxFormat,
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
    sigmoid: Annotated[bool, Option("--sigmoid", help="The scores are logits.")] = False,
    box_format: Annotated[
        BoxFormat, Option(help="What the boxes are, unless the head is a YOLO's.")
    ] = BoxFormat.CORNERS,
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
    names = dict(enumerate(read_labels(labels) if labels else ()))
    batch = Batch(files, HEAD_SUFFIXES)
    stems = result_stems(batch.files, output)

    def job(path: Path) -> str:
        source = picture_of(path, image)
        backdrop = open_picture(source) if source else None
        computed = read_saved(path, stated, backdrop.size if backdrop else None)
        reading = f"read as {with_flags(str(computed.head))}"
        return save_detections(
            stems[path],
            computed.detections(limits),
            limits,
            names,
            backdrop,
            draws=picture,
            remarks=[reading],
        )

    batch.run(job)
    batch.exit_if_failed()
