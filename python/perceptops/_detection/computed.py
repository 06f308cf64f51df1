"""A head with its values, as a file or a model gives them, and its detections."""

from pathlib import Path
from typing import NamedTuple

from perceptops._detection.describe import describe
from perceptops._detection.head import Head, Output, Size, Stated
from perceptops._detection.placement import Found, Placement, place, usual_placement
from perceptops._detection.selection import Arrays, Call, Limits, candidates_of, directly, select
from perceptops._io.heads import read_head


class Computed(NamedTuple):
    head: Head
    arrays: Arrays
    placement: Placement | None

    def detections(self, limits: Limits, call: Call = directly) -> list[Found]:
        """For each image of the batch."""
        head, arrays, placement = self
        prototypes = arrays[head.outputs["prototypes"]] if "prototypes" in head.outputs else None
        return [
            place(head, kept, placement, None if prototypes is None else prototypes[image])
            for image, kept in enumerate(select(head, candidates_of(head, arrays), limits, call))
        ]


def read_saved(path: Path, stated: Stated, picture: Size | None) -> Computed:
    """Given the picture's size, a raw head's boxes go into its pixels, and else into the model input's."""
    arrays = read_head(path)
    outputs = {
        name: Output(array.shape, array, is_integer=array.dtype.kind != "f" and len(arrays) > 2)
        for name, array in arrays.items()
    }
    head = describe(outputs, stated, needs_size=picture is not None)
    return Computed(head, arrays, usual_placement(head, picture))
