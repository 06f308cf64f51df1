"""A YOLO's masks for a whole batch, straight from the network's outputs.

The model moves the boxes into the pictures itself, so on a GPU the masks' kernels are enqueued while the
network still runs.
"""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

from perceptops._api.masks import mask_runs
from perceptops._call.tensor import Tensor
from perceptops._detection.decoding.finished import Arrays
from perceptops._detection.decoding.masks import window_on
from perceptops._detection.decoding.placement import to_picture
from perceptops._detection.head import Head
from perceptops._detection.models.inlet import Inlet, Port
from perceptops._detection.preparation import Placement
from perceptops._detection.running.runners import Batch
from perceptops.onnx._model.builder import Builder, FreshNames

# The outputs for these arguments of `mask_runs`.
MASK_ARGUMENTS = {name: f"perceptops/mask_{name}" for name in ("boxes", "coefficients", "count")}


def add_mask_arguments(model: ir.Model, head: Head, inlet: Inlet) -> None:
    """`head` is that of our NMS node, with prototypes and each detection's coefficients."""
    builder = Builder(model, FreshNames(model), "masks")
    outputs = {value.name: value for value in model.graph.outputs}
    boxes, coefficients, count = (outputs[head.outputs[role]] for role in ("boxes", "extras", "count"))
    move = inlet.add(
        "perceptops/to_picture",
        Port((2, 4), "float32"),
        lambda placement: to_picture(placement, head.box_unit)[:2],
    )
    scaled = builder.add("Mul", [boxes, builder.slice(move, 1, 0, 1)])
    values = [
        builder.add("Sub", [scaled, builder.slice(move, 1, 1, 2)]),
        builder.add("Identity", [coefficients]),
        builder.add("Reshape", [count, builder.integers(-1)]),
    ]
    for value, like, name in zip(values, (boxes, coefficients, count), MASK_ARGUMENTS.values(), strict=True):
        value.name, value.type = name, like.type
    model.graph.outputs.extend(values)


def _rows(array: Any, first: int, count: int) -> Any:
    return array.rows(first, count) if isinstance(array, Tensor) else array[first : first + count]


class BatchRuns:
    """Making it waits for the network, but not for the runs themselves."""

    def __init__(self, batch: Batch, head: Head, arrays: Arrays, placements: Sequence[Placement]) -> None:
        self._batch = batch
        self._images: list[tuple[NDArray[Any], NDArray[Any]]] = []
        maps, most = arrays[head.outputs["prototypes"]], arrays[MASK_ARGUMENTS["boxes"]].shape[1]
        for placement, alike in groupby(placements):
            first, count = len(self._images), len(list(alike))
            arguments = {name: _rows(arrays[output], first, count) for name, output in MASK_ARGUMENTS.items()}
            runs = mask_runs(
                _rows(maps, first, count),
                placement.picture[::-1],
                window=window_on(maps, placement),
                **arguments,
            )
            counts, starts = (batch.fetch(f"{name}/{first}", array) for name, array in runs._asdict().items())
            self._images += [(counts, starts[image * most :]) for image in range(count)]

    def of(self, image: int, detections: int) -> list[NDArray[Any]]:
        if image == 0:
            self._batch.wait()
        counts, starts = self._images[image]
        first, *_ = edges = starts[: detections + 1].tolist()
        own = counts[first : edges[-1]].copy()
        return [own[start - first : end - first] for start, end in pairwise(edges)]
