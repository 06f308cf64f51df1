"""`perceptops detect`."""

from pathlib import Path
from typing import Annotated

from tqdm import tqdm
from typer import Argument, Context, Option

from perceptops._detection.head import Head, Layout
from perceptops._detection.preparation import Preprocess
from perceptops._detection.selection import Limits
from perceptops._io.atomic import refuse_to_replace
from perceptops._io.errors import Unsettled
from perceptops._io.folders import result_stems
from perceptops._io.pictures import PICTURE_SUFFIXES, open_picture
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
    Device,
    KeypointShapeOption,
    LabelsOption,
    LayoutOption,
    ModelArgument,
    NumClassesOption,
    OutputFolder,
    ScoresOption,
    TaskOption,
)


def _makers_limits(head: Head, is_ultralytics: bool) -> Limits:
    """The defaults of the code that the model came with."""
    if is_ultralytics:
        return Limits(0.25, 0.7, 300, best_class_only=True)
    return Limits(0.5 if head.layout.is_detr else 0.25, 0.45, 100, best_class_only=head.layout.is_yolo)


def _rule(head: Head, limits: Limits) -> str:
    suppresses = not (head.layout.is_detr or head.layout is Layout.FINISHED)
    overlap = f", IoU {limits.iou_threshold:g}" * suppresses
    return f"score {limits.score_threshold:g}{overlap}, at most {limits.max_output_boxes}"


def detect(
    context: Context,
    model: ModelArgument,
    pictures: Annotated[list[Path], Argument(help="Pictures, or folders of them.")],
    output: OutputFolder = DEFAULT_OUTPUT,
    preset: Annotated[
        Preprocess | None,
        Option(help="How to prepare a picture. Default: by the metadata, or a preprocessor_config.json."),
    ] = None,
    labels: LabelsOption = None,
    score_threshold: Annotated[
        float | None, Option(min=0, help="The least score of a detection. Default: 0.25; 0.5 for a DETR.")
    ] = None,
    iou_threshold: Annotated[
        float | None,
        Option(
            min=0, help="A box removes weaker ones that overlap it this much. Default: 0.45; Ultralytics 0.7."
        ),
    ] = None,
    max_output_boxes: Annotated[
        int | None, Option(min=1, help="The most detections in a picture. Default: 100; Ultralytics 300.")
    ] = None,
    background_class: BackgroundOption = None,
    class_agnostic: AgnosticOption = False,
    best_class_only: BestClassOption = None,
    layout: LayoutOption = None,
    task: TaskOption = None,
    num_classes: NumClassesOption = None,
    keypoint_shape: KeypointShapeOption = None,
    boxes: BoxesOption = None,
    scores: ScoresOption = None,
    box_format: Annotated[BoxFormat, Option(help="What the boxes output holds.")] = BoxFormat.CORNERS,
    sigmoid: Annotated[bool, Option("--sigmoid", help="The scores are logits.")] = False,
    input_size: Annotated[
        tuple[int, int] | None, Option(min=1, metavar="WIDTH HEIGHT", help="For a model that takes any size.")
    ] = None,
    device: Annotated[Device, Option(help="auto takes CUDA where ONNX Runtime has it.")] = Device.AUTO,
    picture: Annotated[bool, Option(help="Also draw the detections.")] = True,
) -> None:
    """Find objects in pictures with an ONNX detector.

    Writes NAME.detections.json and NAME.detections.png for each picture.
    """
    from perceptops._detection.detector import Detector

    if preset is Preprocess.ULTRAFACE and background_class is None:
        context.params["background_class"] = 0
    detector = Detector(
        model, stated_by(context), preset, cuda=None if device is Device.AUTO else device is Device.CUDA
    )
    names = dict(enumerate(read_labels(labels))) if labels else detector.notes.names
    print(f"{model}: on the {detector.provider}; pictures are {detector.preparation}")
    batch = Batch(pictures, PICTURE_SUFFIXES)
    stems = result_stems(batch.files, output)
    readings = [""]

    def job(path: Path) -> str:
        for suffix in ("json", "png"):
            refuse_to_replace(Path(f"{stems[path]}.detections.{suffix}"), detector.sources)
        opened = open_picture(path)
        computed = detector.compute(opened)
        limits = limits_by(context, _makers_limits(computed.head, detector.notes.is_ultralytics))
        if (
            reading := f"read as {with_flags(str(computed.head))}; {_rule(computed.head, limits)}"
        ) != readings[-1]:
            readings.append(reading)
            tqdm.write(f"{model}: {reading}")
        return save_detections(stems[path], computed.detections(limits), limits, names, opened, draws=picture)

    # What is open about the model is so for every picture.
    batch.run(job, fatal=(Unsettled,))
    batch.exit_if_failed()
