"""Which boxes hold which points."""

from typing import Any, Literal

from perceptops._api.records import as_rows, is_records
from perceptops._call import call, gather


def points_in_boxes(
    points: Any,
    boxes: Any,
    *,
    result: Literal["first", "by_box", "by_point"] = "first",
    origin: Literal["center", "bottom"] = "center",
    margin: float = 0.0,
    strict: bool = False,
    out: Any = None,
) -> Any:
    """Finds the first box that holds each point, faces included.

    A box with a size that is not positive, or with a NaN, holds nothing.

    Args:
        points: [M,C] or [B,M,C], x y z first; or a structured array with the fields x, y and z.
        boxes: [T,W] or [B,T,W], with rows that start (x, y, z, length, width, height, yaw).
        result: "first" gives [M], with -1 for a point in no box. "by_box" gives [T,M] and "by_point" [M,T],
            with 1 where the box holds the point and 0 elsewhere.
        origin: Where in a box its z lies.
        margin: Moves the four upright faces outwards.
        strict: A point on one of those four faces is outside.
        out: A tensor to write the result to.

    Returns:
        int32, with the axis B if the points have it.
    """
    if is_records(points):
        points = as_rows("points_in_boxes: points", points)
    inputs = gather("points_in_boxes", [points, boxes])
    if inputs[0].ndim not in (2, 3) or inputs[1].ndim != inputs[0].ndim:
        raise ValueError(
            "points_in_boxes: points and boxes: expected shapes [M,C] and [T,W], or [B,M,C] and [B,T,W], "
            f"got {list(inputs[0].shape)} and {list(inputs[1].shape)}"
        )
    attributes = {"margin": margin, "strict": strict, "origin": origin, "result": result}
    batchless = (0, 1) if inputs[0].ndim == 2 else ()
    return call("points_in_boxes", inputs, attributes, None if out is None else [out], batchless)[0]
