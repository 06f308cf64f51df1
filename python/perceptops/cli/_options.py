"""The arguments and flags that several commands share."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from perceptops._detection.head import BoxFormat, BoxUnit, Layout, Task
from perceptops.cli._grids import Preset


class Device(str, Enum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


class DecimalMark(str, Enum):
    POINT = "."
    COMMA = ","


ModelArgument = Annotated[Path, Argument(help="An ONNX file.")]
OutputFolder = Annotated[Path, Option("--output", "-o", help="The folder for the results.")]
DEFAULT_OUTPUT = Path("perceptops-results")

# Detections.
ScoreOption = Annotated[float, Option(min=0, help="The least score of a detection.")]
IouOption = Annotated[float, Option(min=0, help="A box removes weaker ones that overlap it this much.")]
MaxBoxesOption = Annotated[int, Option(min=1, help="The most detections in an image.")]
AgnosticOption = Annotated[
    bool, Option("--class-agnostic", help="Boxes of different classes remove each other too.")
]
BackgroundOption = Annotated[int | None, Option(min=0, help="A class that is never detected.")]
BestClassOption = Annotated[
    bool | None,
    Option(
        "--best-class-only/--every-class",
        help="An anchor offers only its best class, as in Ultralytics. "
        "Default: for masks, keypoints and rotated boxes, and for every YOLO in detect.",
        show_default=False,
    ),
]
LabelsOption = Annotated[Path | None, Option(help="A text file with a class name on each line.")]

# Heads.
LayoutOption = Annotated[
    Layout | None, Option(help="What the head holds, where its signature does not show it.")
]
TaskOption = Annotated[
    Task | None, Option(help="What follows a row's classes, where the head does not show it.")
]
NumClassesOption = Annotated[int | None, Option(min=1, help="How many of a row's values are classes.")]
KeypointShapeOption = Annotated[
    tuple[int, int] | None,
    Option(min=1, metavar="COUNT VALUES", help="A pose model's keypoints, such as 17 3."),
]
BoxesOption = Annotated[str | None, Option(metavar="NAME", help="The output that holds the boxes.")]
ScoresOption = Annotated[str | None, Option(metavar="NAME", help="The output that holds the scores.")]
BoxFormatOption = Annotated[BoxFormat, Option(help="What the boxes are, unless the layout says so.")]
BoxUnitOption = Annotated[
    BoxUnit | None, Option(help="Pixels of the model's input, or fractions of it. Default: by the layout.")
]
SigmoidOption = Annotated[bool, Option("--sigmoid", help="The scores are logits.")]
InputSizeOption = Annotated[
    tuple[int, int] | None,
    Option(min=1, metavar="WIDTH HEIGHT", help="The model's input, where the head does not show it."),
]

# Clouds.
PresetOption = Annotated[
    Preset | None,
    Option(help="The grid. Default: kitti or nuscenes for a .bin of 4 or 5 values a point, else fit."),
]
RangeOption = Annotated[
    tuple[float, float, float, float, float, float] | None,
    Option("--range", metavar="X0 Y0 Z0 X1 Y1 Z1", help="The grid's three minima, then its three maxima."),
]
MaxVoxelsOption = Annotated[int | None, Option(min=1, help="The most voxels to keep.")]
ColumnsOption = Annotated[
    int | None, Option(min=3, help="Values a point in .bin files. Default: told from the file.")
]
FieldsOption = Annotated[
    str, Option(metavar="A,B,C...", help="The fields to read, by name or by position from 1, x y z first.")
]
SkipLinesOption = Annotated[
    int | None, Option(min=0, help="Lines to pass over at the top of a text cloud. Default: told from it.")
]
DecimalMarkOption = Annotated[
    DecimalMark | None, Option(help="That of a text cloud; the other may then group thousands.")
]
