"""The description of a detector's head, which `nms`, `convert --nms` and `Detector` share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

Size = tuple[int, int]  # Width, height.
Role = Literal[
    "rows",  # Each box together with its scores.
    "boxes",
    "scores",
    "classes",
    "count",
    "anchors",  # What the boxes are offsets from.
    "indices",  # The anchor that each detection came from.
    "extras",  # Each detection's keypoints or mask coefficients.
    "anchor_extras",  # The same for each anchor.
    "prototypes",  # Maps whose weighted sums are the masks' logits.
    "masks",  # A map of logits for each anchor.
    "mask_probabilities",
]
MAP_ROLES: tuple[Role, ...] = ("prototypes", "masks", "mask_probabilities")
# Exporters keep 100 or 300 detections, and 1,000 for crowds.
MOST_FINISHED = 1000


class Layout(str, Enum):
    YOLOX = "yolox"  # Offsets from a cell and log sizes, objectness, classes.
    YOLOX_DECODED = "yolox-decoded"  # Centre and size, objectness, classes.
    YOLOV5 = "yolov5"  # The same, with three anchors to a cell.
    YOLOV8 = "yolov8"  # Centre and size, classes.
    YOLOV7 = "yolov7"  # As YOLOv5, but a lone class scores by its objectness.
    DEEPSTREAM = "deepstream"  # Corners, a score, a class's number.
    FINISHED = "finished"  # The same, after NMS or in no need of it.
    DETR = "detr"  # Centre and size as fractions; scores by a sigmoid.
    DETR_SOFTMAX = "detr-softmax"  # Logits for a softmax whose last class is "none".
    SEPARATE = "separate"  # Boxes in one output, the classes' scores in another.
    TENSORFLOW = "tensorflow"  # Finished, as fractions with y first.

    @property
    def has_objectness(self) -> bool:
        return self in (Layout.YOLOX, Layout.YOLOX_DECODED, Layout.YOLOV5, Layout.YOLOV7)

    @property
    def is_yolo(self) -> bool:
        return self.has_objectness or self is Layout.YOLOV8

    @property
    def is_finished(self) -> bool:
        return self in (Layout.FINISHED, Layout.TENSORFLOW)

    @property
    def is_labelled(self) -> bool:
        """Whether a box has one score and its class's number."""
        return self.is_finished or self is Layout.DEEPSTREAM

    @property
    def is_detr(self) -> bool:
        return self in (Layout.DETR, Layout.DETR_SOFTMAX)

    @property
    def first_class(self) -> int:
        """The column of a row at which the classes' scores, or the class's number, begin."""
        return 5 if self.has_objectness or self.is_labelled else 4

    @property
    def anchors_per_cell(self) -> int:
        return 3 if self in (Layout.YOLOV5, Layout.YOLOV7) else 1


class Task(str, Enum):
    DETECT = "detect"
    SEGMENT = "segment"  # A box's extra values weigh the prototypes of its mask.
    POSE = "pose"  # They are keypoints: x, y and perhaps a confidence.
    OBB = "obb"  # The one extra value is an angle.


class BoxFormat(str, Enum):
    CORNERS = "corners"
    CENTER = "center"


class BoxUnit(str, Enum):
    PIXELS = "pixels"
    FRACTIONS = "fractions"


class Origin(Enum):
    """What computes some values, as far as a model's graph shows."""

    SIGMOID = "a Sigmoid"
    SOFTMAX = "a Softmax"
    CLASS_NUMBER = "an ArgMax"
    LAYER = "a layer with no activation"
    OTHER = "other arithmetic"
    UNKNOWN = "an input or a constant"

    @property
    def is_probability(self) -> bool:
        return self in (Origin.SIGMOID, Origin.SOFTMAX)


class Span(NamedTuple):
    """Neighbouring columns of one origin."""

    origin: Origin
    width: int | None


@dataclass(frozen=True)
class Output:
    """What is known of an output: a saved one has `values`, and one of a model has `spans`."""

    shape: Sequence[int | str | None]
    dtype: str
    values: NDArray[Any] | None = None
    spans: Sequence[Sequence[Span]] = ()  # Along each axis.

    @property
    def is_integer(self) -> bool:
        return "float" not in self.dtype

    def extent(self, axis: int) -> int | None:
        return extent if isinstance(extent := self.shape[axis], int) else None

    def spans_along(self, axis: int) -> Sequence[Span]:
        return self.spans[axis] if self.spans else ()

    def comes_from(self, origin: Origin) -> bool:
        return any(span.origin is origin for span in self.spans_along(-1))


def listed(outputs: Mapping[str, Output]) -> str:
    return "; ".join(
        f"{name} [{','.join(str(extent or '?') for extent in output.shape)}]"
        for name, output in outputs.items()
    )


@dataclass(frozen=True)
class Stated:
    """What the caller or a model's makers say of a head. Its signature must show the rest."""

    layout: Layout | None = None
    task: Task | None = None
    num_classes: int | None = None
    keypoint_shape: tuple[int, int] | None = None
    input_size: Size | None = None
    boxes: str | None = None
    scores: str | None = None
    box_format: BoxFormat | None = None
    box_unit: BoxUnit | None = None
    sigmoid: bool = False
    background_class: int | None = None
    channels_first: bool | None = None
    exporter: str | None = None

    def over(self, other: "Stated") -> "Stated":
        """Takes from the other what this one leaves open."""
        said: dict[str, Any] = {name: value for name, value in vars(self).items() if value is not None}
        said["sigmoid"] = self.sigmoid or other.sigmoid
        return replace(other, **said)


class Columns(NamedTuple):
    """Where a row of finished detections has its values."""

    box: int = 0
    score: int = 4
    number: int | None = 5
    image: int | None = None

    @property
    def width(self) -> int:
        return 5 + (self.number is not None) + (self.image is not None)


USUAL_COLUMNS = Columns()


@dataclass(frozen=True)
class Head:
    layout: Layout
    outputs: Mapping[Role, str]
    classes: int | None = None
    task: Task = Task.DETECT
    extras: int = 0  # The values of a row that follow its classes.
    keypoint_shape: tuple[int, int] | None = None
    channels_first: bool = False  # The rows, or separate scores, have the anchors last.
    centered: bool = False  # Boxes are centres and sizes.
    sigmoid: bool = False  # Scores are logits.
    box_unit: BoxUnit | None = None  # None: taken for pixels, unless the values contradict that.
    input_size: Size | None = None
    columns: Columns = USUAL_COLUMNS
    exporter: str | None = None
    unused: Sequence[str] = ()
    doubts: Sequence[str] = ()  # They name arguments in backquotes, as a remedy does.

    @property
    def main(self) -> str:
        """The output that holds the boxes."""
        return self.outputs["rows" if "rows" in self.outputs else "boxes"]

    def __str__(self) -> str:
        """Such as "yolov8 pose head of 1 class and 17 keypoints, input 640x640"."""
        task = "" if self.task is Task.DETECT else f" {self.task.value}"
        kind = "boxes and scores" if self.layout is Layout.SEPARATE else f"{self.layout.value}{task} head"
        kind = f"finished{task} detections" if self.layout.is_finished else kind
        parts = [f"{self.classes} class{'es' * (self.classes != 1)}"] * (self.classes is not None)
        if self.keypoint_shape:
            parts.append(f"{self.keypoint_shape[0]} keypoints")
        if self.task is Task.SEGMENT and self.extras:
            parts.append(f"{self.extras} mask coefficients")
        words = [kind + " of " * bool(parts) + " and ".join(parts)]
        words += ["centres and sizes"] * (self.centered and not (self.layout.is_yolo or self.layout.is_detr))
        words += ["boxes as fractions"] * (self.box_unit is BoxUnit.FRACTIONS)
        words += [f"as {self.exporter} exports it"] * bool(self.exporter)
        if self.input_size:
            words.append("input {}x{}".format(*self.input_size))
        words += [f"with {' and '.join(self.unused)} unused"] * bool(self.unused)
        return ", ".join([*words, *self.doubts])
