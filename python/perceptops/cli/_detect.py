"""`perceptops detect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from perceptops._detection.head import BoxFormat
from perceptops._detection.preparation import Fit, Preprocess, Resample
from perceptops.cli._detect_files import detect_files
from perceptops.cli._options import (
    DEFAULT_OUTPUT,
    AgnosticOption,
    BackgroundOption,
    BestClassOption,
    BoxesOption,
    BoxFormatOption,
    BoxUnitOption,
    Device,
    KeypointShapeOption,
    LabelsOption,
    LayoutOption,
    ModelArgument,
    NumClassesOption,
    OutputFolder,
    ScoresOption,
    SigmoidOption,
    TaskOption,
)

_ABOUT_FILES = ("pictures", "output", "picture", "coco", "annotations")
_OWN = "Default: that of the model's own code."
_Channels = tuple[float, float, float] | None


def detect(
    context: Context,
    model: ModelArgument,
    pictures: Annotated[list[Path], Argument(help="Pictures and videos, or folders of them.")],
    output: OutputFolder = DEFAULT_OUTPUT,
    picture: Annotated[bool, Option(help="Also draw the detections.")] = True,
    coco: Annotated[Path | None, Option(metavar="FILE", help="Also write COCO's results format.")] = None,
    annotations: Annotated[
        Path | None, Option(metavar="FILE", help="COCO annotations, which give --coco its ids.")
    ] = None,
    device: Annotated[Device, Option(help="auto takes CUDA where ONNX Runtime has it.")] = Device.AUTO,
    labels: LabelsOption = None,
    score_threshold: Annotated[
        float | None, Option(min=0, help=f"The least score of a detection. {_OWN}")
    ] = None,
    iou_threshold: Annotated[
        float | None, Option(min=0, help=f"A box removes weaker ones that overlap it this much. {_OWN}")
    ] = None,
    max_output_boxes: Annotated[
        int | None, Option(min=1, help=f"The most detections in a picture. {_OWN}")
    ] = None,
    background_class: BackgroundOption = None,
    class_agnostic: AgnosticOption = False,
    best_class_only: BestClassOption = None,
    preset: Annotated[
        Preprocess | None,
        Option(help="How to prepare a picture, where neither the model nor a file beside it says so."),
    ] = None,
    input_size: Annotated[
        tuple[int, int] | None, Option(min=1, metavar="WIDTH HEIGHT", help="For a model that takes any size.")
    ] = None,
    fit: Annotated[Fit | None, Option(help="Where a picture lies in the input, and its padding.")] = None,
    fill: Annotated[int | None, Option(min=0, max=255, help="The padding's byte.")] = None,
    resample: Annotated[Resample | None, Option(help="Whose bilinear filter resizes a picture.")] = None,
    swap_channels: Annotated[
        bool | None,
        Option("--swap-channels/--no-swap-channels", help="The model takes BGR.", show_default=False),
    ] = None,
    mean: Annotated[
        _Channels, Option(metavar="A B C", help="A value is (byte - mean) / std, in the model's channels.")
    ] = None,
    std: Annotated[
        _Channels, Option(metavar="A B C", help="See --mean. For values in 0 to 1, it is 255.")
    ] = None,
    layout: LayoutOption = None,
    task: TaskOption = None,
    num_classes: NumClassesOption = None,
    keypoint_shape: KeypointShapeOption = None,
    boxes: BoxesOption = None,
    scores: ScoresOption = None,
    box_format: BoxFormatOption = BoxFormat.CORNERS,
    box_unit: BoxUnitOption = None,
    sigmoid: SigmoidOption = False,
    optimize: Annotated[
        bool, Option(help="Rewrite the model in memory, as perceptops optimize does.")
    ] = True,
    batch_size: Annotated[
        int | None, Option(min=1, help="The frames of a video in one run. Default: up to 16 on a GPU.")
    ] = None,
) -> None:
    """Find objects in pictures and videos with an ONNX detector.

    Writes NAME.detections.json and a drawing for each picture, and NAME.detections.jsonl and a drawn video
    for each video.
    """
    from perceptops import Detector

    flags = {
        name: value for name, value in context.params.items() if name not in _ABOUT_FILES and value != ()
    }
    flags["input_size"] = input_size and input_size[::-1]  # In Python a size is (height, width).
    flags["device"] = device.value
    detector = Detector(**flags)
    print(f"{model}: {detector}")
    detect_files(detector, pictures, output, draw=picture, coco=coco, annotations=annotations)
