"""Which detections are kept."""

from dataclasses import dataclass
from typing import Any

from perceptops._detection.head import Head, Layout, Task

_NO_OVERLAP = 2.0  # No IoU reaches this, which leaves a threshold and a top-k.


@dataclass(frozen=True)
class Limits:
    score_threshold: float = 0.25
    iou_threshold: float = 0.45
    max_output_boxes: int | None = 100  # None: as many as the model has rows.
    background_class: int | None = None
    class_agnostic: bool = False
    best_class_only: bool | None = None  # None: for a YOLO with extra values, as in Ultralytics.

    def __post_init__(self) -> None:
        for name, least in (("score_threshold", 0), ("iou_threshold", 0), ("max_output_boxes", 1)):
            if (value := getattr(self, name)) is not None and not value >= least:
                raise ValueError(f"{name}: expected at least {least}, got {value}")

    def for_nms(self, head: Head) -> dict[str, Any]:
        """The arguments of `nms`, or for rotated boxes of `nms_rotated`."""
        layout, best_only = head.layout, self.best_class_only
        if best_only is None:
            best_only = layout.is_yolo and head.task is not Task.DETECT
        best_only = (best_only or layout is Layout.DETR_SOFTMAX) and not layout.is_labelled
        # Ultralytics, which keeps each anchor's best class, also compares with >.
        arguments = vars(self) | {"best_class_only": best_only, "strict": best_only}
        if layout.is_detr:
            arguments["iou_threshold"] = _NO_OVERLAP
        return arguments | {"overlap": "probiou", "greedy": False} if head.task is Task.OBB else arguments

    def described(self, head: Head) -> str:
        words = [f"score {self.score_threshold:g}"]
        words += [f"IoU {self.iou_threshold:g}"] * (not (head.layout.is_detr or head.layout.is_finished))
        return ", ".join(words + [f"at most {self.max_output_boxes}"] * bool(self.max_output_boxes))
