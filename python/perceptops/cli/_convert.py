"""`perceptops convert`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Context, Option

from perceptops._detection.head import BoxFormat
from perceptops.cli._errors import with_flags
from perceptops.cli._heads import limits_by, stated_by
from perceptops.cli._options import (
    AgnosticOption,
    BackgroundOption,
    BestClassOption,
    BoxesOption,
    BoxFormatOption,
    InputSizeOption,
    IouOption,
    KeypointShapeOption,
    LayoutOption,
    MaxBoxesOption,
    ModelArgument,
    NumClassesOption,
    ScoreOption,
    ScoresOption,
    SigmoidOption,
    TaskOption,
)

_NOT_FOR_NMS = {"model", "output", "namespace", "topk", "nms"}


def convert(
    context: Context,
    model: ModelArgument,
    output: Annotated[Path, Argument(help="The ONNX file to write.")],
    namespace: Annotated[
        bool, Option("--namespace", help="Make TensorRT take our plugins, whatever else is loaded.")
    ] = False,
    topk: Annotated[
        bool, Option("--topk", help="Swap in our top-k where k is past TensorRT's limit.")
    ] = False,
    nms: Annotated[
        bool, Option("--nms", help="Append NMS to a raw detector, as the options below say.")
    ] = False,
    layout: LayoutOption = None,
    boxes: BoxesOption = None,
    scores: ScoresOption = None,
    box_format: BoxFormatOption = BoxFormat.CORNERS,
    sigmoid: SigmoidOption = False,
    score_threshold: ScoreOption = 0.25,
    iou_threshold: IouOption = 0.45,
    max_output_boxes: MaxBoxesOption = 100,
    background_class: BackgroundOption = None,
    class_agnostic: AgnosticOption = False,
    indices: Annotated[bool, Option("--indices", help="Also give each detection's anchor.")] = False,
    task: TaskOption = None,
    num_classes: NumClassesOption = None,
    keypoint_shape: KeypointShapeOption = None,
    best_class_only: BestClassOption = None,
    input_size: InputSizeOption = None,
) -> None:
    """Write a changed copy of an ONNX model. External weights are copied to OUTPUT.data."""
    if not (namespace or topk or nms):
        raise BadParameter("say what to change: --namespace, --topk or --nms")
    for option in context.command.params:
        if not nms and option.name not in _NOT_FOR_NMS and context.params[str(option.name)] != option.default:
            raise BadParameter(f"{option.opts[0]} needs --nms")

    from perceptops._detection.models.append_nms import append_nms
    from perceptops._runtime.jobs import convert_file

    def append(loaded: Any) -> list[str]:
        head, done = append_nms(loaded, stated_by(context), limits_by(context), indices=indices, path=model)
        return [f"read as {with_flags(str(head))}", done]

    print(
        *convert_file(model, output, topk=topk, namespace=namespace, edit=append if nms else None), sep="\n"
    )
