"""Runs a detector's file on pictures."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from PIL import Image

from perceptops._detection.computed import Computed
from perceptops._detection.describe import describe
from perceptops._detection.head import Output, Size, Stated
from perceptops._detection.makers import notes_of, preparation_beside
from perceptops._detection.placement import Placement
from perceptops._detection.preparation import PRESETS, Fit, Preparation, Preprocess, prepare
from perceptops._detection.signatures import outputs_of, picture_input
from perceptops._io.errors import Unsettled
from perceptops._runtime.session import open_session, run_session
from perceptops.onnx._model import files
from perceptops.onnx._model.graphs import describe_value, extents_of, real_inputs

_MASK = "pixel_mask"  # Of transformers: 1 where the input holds the picture.
_SIZES = "orig_target_sizes"  # Of RT-DETR's and D-FINE's own exporters: the unit of the boxes.


def _preparation(path: Path, preset: Preprocess | None, of_metadata: Preparation | None) -> Preparation:
    if preset:
        named = PRESETS[preset]
        return replace(named, size=named.size or of_metadata.size) if of_metadata else named
    if found := of_metadata or preparation_beside(path):
        return found
    raise Unsettled(
        f"{path} has no metadata or preprocessor_config.json that says how to prepare a picture",
        f"pass `preset` with one of {', '.join(known.value for known in Preprocess)}",
    )


def _typed(array: NDArray[Any], value: ir.Value) -> NDArray[Any]:
    """In the input's type, and repeated to fill a batch of fixed size."""
    batch = (extents_of(value) or [None])[0]
    typed = array.astype((value.dtype or ir.DataType.FLOAT).numpy())
    return np.repeat(typed[None], batch if isinstance(batch, int) else 1, axis=0)


def _mask(placement: Placement, value: ir.Value) -> NDArray[Any]:
    """Some exports fix the mask's size, whatever the picture's."""
    (left, top), (width, height) = placement.start, placement.extent
    mask = Image.new("L", placement.input_size)
    mask.paste(1, (int(left), int(top), int(left + width), int(top + height)))
    match extents_of(value):
        case [_, int(rows), int(columns)]:
            mask = mask.resize((columns, rows), Image.Resampling.NEAREST)
    return np.asarray(mask)


class Detector:
    def __init__(self, path: Path, stated: Stated, preset: Preprocess | None, *, cuda: bool | None) -> None:
        model = files.load(path)
        self.sources = files.sources_of(model)
        self.notes = notes_of(model.metadata_props, path)
        inputs, picture = real_inputs(model.graph), picture_input(model.graph)
        self._others = [value for value in inputs if picture and value is not picture.value]
        if picture is None or any(value.name not in (_MASK, _SIZES) for value in self._others):
            raise ValueError(
                f"expected a model that takes a batch of pictures, but {path} takes "
                + "; ".join(map(describe_value, inputs))
            )
        if picture.size and stated.input_size not in (None, picture.size):
            raise Unsettled("the model's input is {}x{}".format(*picture.size), "leave out `input_size`")
        self._picture = picture
        self._fixed: Size | None = picture.size or stated.input_size
        self._has_mask = any(value.name == _MASK for value in self._others)
        self.preparation = _preparation(path, preset, self.notes.preparation)
        if self.preparation.fit is Fit.EDGES and self._fixed:  # Only a mask tells such a model of padding.
            self.preparation = replace(self.preparation, fit=Fit.CORNER if self._has_mask else Fit.STRETCH)
        if picture.value.dtype and picture.value.dtype.is_integer():  # Such a model scales for itself.
            self.preparation = replace(self.preparation, scale=1, mean=(0,), std=(1,))
        self.stated = stated.over(self.notes.stated)
        self._outputs = outputs_of(model)
        self._session = open_session(model, cuda=cuda, is_as_loaded=True)

    @property
    def provider(self) -> str:
        return str(self._session.get_providers()[0])

    def compute(self, picture: Image.Image) -> Computed:
        picture = picture.convert("L") if self._picture.channels == 1 else picture
        pixels, placement = prepare(picture, self.preparation, self._fixed, has_mask=self._has_mask)
        given = {self._picture.value: pixels if self._picture.channels_last else pixels.transpose(2, 0, 1)}
        for value in self._others:
            given[value] = _mask(placement, value) if value.name == _MASK else np.array(placement.input_size)
        arrays = run_session(
            self._session, {str(value.name): _typed(array, value) for value, array in given.items()}
        )
        if (batch := len(_typed(np.empty(0), self._picture.value))) > 1:
            arrays = {
                name: array[:1] if array.shape[:1] == (batch,) else array for name, array in arrays.items()
            }
        outputs = {
            name: Output(
                array.shape, array, self._outputs[name].spans or [[]] * array.ndim, array.dtype.kind != "f"
            )
            for name, array in arrays.items()
        }
        head = describe(outputs, replace(self.stated, input_size=placement.input_size))
        return Computed(head, arrays, placement)
