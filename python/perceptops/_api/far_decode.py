"""Decoding a head whose range lies far from the origin."""

from functools import partial
from typing import Any

from perceptops._api.far_boxes import MOST_SIZES
from perceptops._call import Library, call, gather, library_of


def decode_if_far(heads: list[Any], attributes: dict[str, Any]) -> list[Any] | None:
    """`decode_boxes_3d` in float64, or None if float32 holds the anchors' places or an attribute is bad."""
    if _is_around_the_origin(attributes["point_cloud_range"], attributes["anchor_bottom_height"]):
        return None
    heads = gather("decode_boxes_3d", heads)
    library = library_of(heads[0])
    bounds = library.numbers_in(attributes, "point_cloud_range")
    bottoms = library.numbers_in(attributes, "anchor_bottom_height")
    if len(bounds) != 6 or not bottoms or heads[0].ndim != 4:
        return None
    x1, y1, _, x2, y2, _ = bounds
    reach = max(abs(x1), abs(y1), abs(x2), abs(y2))
    longest = max([0, *(abs(length) for length in library.numbers_in(attributes, "anchors")[::4])])
    is_far = reach > MOST_SIZES * (min(longest, 1) or 1) or max(map(abs, bottoms)) > MOST_SIZES
    if not is_far or _is_around_the_origin(bounds, bottoms):
        return None
    library.check_before_copy("decode_boxes_3d", attributes, [x.shape for x in heads])
    return library.compute(partial(_decode, attributes, bounds, bottoms), heads)


def _is_around_the_origin(bounds: Any, bottoms: Any) -> bool:
    """A quick test of lists, which the usual call passes."""
    if type(bounds) not in (list, tuple) or type(bottoms) not in (list, tuple):
        return False
    try:
        x1, y1, _, x2, y2, _ = bounds
        most = min(MOST_SIZES, 4 * max(x2 - x1, y2 - y1)) if type(x1) in (int, float) else -1
        is_near: bool = -most <= x1 <= x2 <= most and -most <= y1 <= y2 <= most
        return is_near and abs(bottoms[0]) <= MOST_SIZES
    except (TypeError, ValueError, IndexError):
        return False


def _decode(
    attributes: dict[str, Any], bounds: Any, bottoms: Any, library: Library, heads: list[Any]
) -> list[Any]:
    """One call gives each box's offset from its cell. Another, without deltas, numbers the cell from 1."""
    logits, deltas, directions = heads
    _, height, width, _ = logits.shape
    xp = library.xp
    local = {
        **attributes,
        "point_cloud_range": [0] * 6,
        "anchor_bottom_height": [z - bottoms[0] for z in bottoms],
    }
    offsets, count = call("decode_boxes_3d", heads, local)
    numbered = {**local, "point_cloud_range": [1, 1, 0, int(width), int(height), 0]}
    cells = call("decode_boxes_3d", [logits, xp.zeros_like(deltas), directions], numbered)[0][..., :2]
    offsets, cells = library.convert(offsets, "float64"), library.convert(cells, "float64")
    places = [
        first + (cells[..., axis] - 1) * ((last - first) / max(size - 1, 1)) + offsets[..., axis]
        for axis, first, last, size in ((0, bounds[0], bounds[3], width), (1, bounds[1], bounds[4], height))
    ]
    centres = xp.where(cells[..., :1] > 0, xp.stack([*places, bottoms[0] + offsets[..., 2]], -1), 0)
    return [xp.concatenate([centres, offsets[..., 3:]], -1), count]
