"""The description of a detector's head, which `nms`, `convert --nms` and `detect` share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

Size = tuple[int, int]  # Width, height.
# What an output is to a head. "rows" holds each box together with its scores.
Role = Literal["rows", "boxes", "scores", "classes", "anchors", "count", "extras", "prototypes"]


class Layout(str, Enum):
    YOLOX = "yolox"  # Offsets from a cell and log sizes, objectness, classes.
    YOLOX_DECODED = "yolox-decoded"  # Centre and size, objectness, classes.
    YOLOV5 = "yolov5"  # The same, with three anchors to a cell.
    YOLOV8 = "yolov8"  # Centre and size, classes.
    YOLOV7 = "yolov7"  # As YOLOv5, but a lone class scores by its objectness.
    DEEPSTREAM = "deepstream"  # Corners, a score, a class's number.
    FINISHED = "finished"  # The same, after NMS or in no need of it.
    DETR = "detr"  # Logits for a sigmoid; centre and size as fractions.
    DETR_SOFTMAX = "detr-softmax"  # Logits for a softmax whose last class is "none".
    SEPARATE = "separate"  # Boxes in one output, the classes' scores in another.

    @property
    def has_objectness(self) -> bool:
        return self in (Layout.YOLOX, Layout.YOLOX_DECODED, Layout.YOLOV5, Layout.YOLOV7)

    @property
    def is_yolo(self) -> bool:
        return self.has_objectness or self is Layout.YOLOV8

    @property
    def is_labelled(self) -> bool:
        """Whether a box has one score and its class's number."""
        return self in (Layout.DEEPSTREAM, Layout.FINISHED)

    @property
    def is_detr(self) -> bool:
        return self in (Layout.DETR, Layout.DETR_SOFTMAX)

    @property
    def first_class(self) -> int:
        """The column of a row at which the classes' scores, or the class's number, begin."""
        return 4 if self is Layout.YOLOV8 else 5

    @property
    def anchors_per_cell(self) -> int:
        return 3 if self in (Layout.YOLOV5, Layout.YOLOV7) else 1


class Task(str, Enum):
    DETECT = "detect"
    SEGMENT = "segment"  # A box's extra values weigh the prototypes of its mask.
    POSE = "pose"  # They are keypoints: x, y and perhaps a confidence.
    OBB = "obb"  # The one extra value is an angle.


class Origin(Enum):
    """What computes some values, as far as a model's graph shows."""

    PROBABILITY = "a Sigmoid or Softmax"
    CLASS_NUMBER = "an ArgMax"
    LAYER = "a layer with no activation"
    OTHER = "other arithmetic"
    UNKNOWN = "an input or a constant"


class Span(NamedTuple):
    """Neighbouring columns of one origin."""

    origin: Origin
    width: int | None


@dataclass(frozen=True)
class Output:
    """What is known of an output: a saved or computed one has `values`, and one of a model has `spans`."""

    shape: Sequence[int | str | None]
    values: NDArray[Any] | None = None
    spans: Sequence[Sequence[Span]] = ()  # Along each axis.
    is_integer: bool = False

    def extent(self, axis: int) -> int | None:
        return extent if isinstance(extent := self.shape[axis], int) else None

    def spans_along(self, axis: int) -> Sequence[Span]:
        return self.spans[axis] if self.spans else ()


@dataclass(frozen=True)
class Stated:
    """What the caller or a model's metadata says of a head. The rest is told from the head, or refused."""

    layout: Layout | None = None
    task: Task | None = None
    num_classes: int | None = None
    keypoint_shape: tuple[int, int] | None = None
    input_size: Size | None = None
    boxes: str | None = None
    scores: str | None = None
    centered: bool = False
    sigmoid: bool = False
    background_class: int | None = None
    named_classes: int | None = None  # How many the metadata names.
    detr_layout: Layout | None = None  # By a config beside the model, which counts only if that is a DETR.

    def over(self, other: "Stated") -> "Stated":
        """Takes from the other what this one leaves open."""
        own = {one.name: getattr(self, one.name) for one in fields(self)}
        said: dict[str, Any] = {
            name: value for name, value in own.items() if value is not None and value is not False
        }
        return replace(other, **said)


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
    fractions: bool = False  # Boxes are fractions of the input.
    input_size: Size | None = None
    doubts: Sequence[str] = field(default=())  # They name arguments in backquotes, as a remedy does.

    def __str__(self) -> str:
        """Such as "yolov8 pose head of 1 class and 17 keypoints, input 640x640"."""
        task = "" if self.task is Task.DETECT else f" {self.task.value}"
        kind = {Layout.SEPARATE: "boxes and scores", Layout.FINISHED: f"finished{task} detections"}
        parts = [f"{self.classes} class{'es' * (self.classes != 1)}"] * (self.classes is not None)
        if self.keypoint_shape:
            parts.append(f"{self.keypoint_shape[0]} keypoints")
        if self.task is Task.SEGMENT:
            parts.append(f"{self.extras} mask coefficients")
        words = [
            kind.get(self.layout, f"{self.layout.value}{task} head")
            + " of " * bool(parts)
            + " and ".join(parts)
        ]
        words += ["centres and sizes"] * (self.centered and not (self.layout.is_yolo or self.layout.is_detr))
        words += ["boxes as fractions"] * self.fractions
        words.append("input {}x{}".format(*self.input_size) if self.input_size else "input size unknown")
        return ", ".join([*words, *self.doubts])
