"""Reads a model's file: its head, and how its makers prepare pictures and limit detections."""

from collections.abc import Mapping
from dataclasses import replace
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

import onnx_ir as ir

from perceptops._detection.head import BoxUnit, Head, Output, Size, Stated
from perceptops._detection.heads.describe import describe
from perceptops._detection.heads.exporters import exporter_named
from perceptops._detection.limits import Limits
from perceptops._detection.models.configs import notes_beside, preparation_beside
from perceptops._detection.models.metadata import Notes, notes_in
from perceptops._detection.models.origins import feeds_a_convolution
from perceptops._detection.models.signatures import (
    MASK,
    OTHER_INPUTS,
    PictureInput,
    outputs_of,
    picture_input,
    type_of,
)
from perceptops._detection.preparation import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    PRESETS,
    Fit,
    Preparation,
    Preprocess,
)
from perceptops._io.errors import Unsettled
from perceptops.onnx._model.graphs import describe_value, real_inputs

_USUAL_QUERIES = 300
# What a preset says of the head as well.
PRESET_HEADS: dict[Preprocess | None, Stated] = {
    Preprocess.ULTRAFACE: Stated(box_unit=BoxUnit.FRACTIONS, background_class=0)
}


class Reading(NamedTuple):
    head: Head
    notes: Notes
    picture: PictureInput | None
    inputs: Mapping[str, str]  # Their types, by name.
    outputs: Mapping[str, Output]

    @property
    def takes_batches(self) -> bool:
        """Whether an input of any batch size can be believed. It takes outputs with a batch axis."""
        return self.notes.batches and len(self.outputs[self.head.main].shape) > 2

    def limits(self, given: Mapping[str, Any]) -> Limits:
        """Those of the code that the model came with, where none is given."""
        head, exporter = self.head, exporter_named(self.head.exporter)
        limits = (
            Limits(0.5, max_output_boxes=None)
            if head.layout.is_detr
            else Limits(best_class_only=head.layout.is_yolo)
        )
        if exporter:
            limits = Limits(exporter.score_threshold, max_output_boxes=None)
        limits = replace(self.notes.limits or limits, **given)
        if limits.max_output_boxes is None and not head.layout.is_finished:
            return replace(limits, max_output_boxes=self.outputs[head.main].extent(-2) or _USUAL_QUERIES)
        return limits


def read_model(model: ir.Model, path: Path | None, stated: Stated) -> Reading:
    picture, outputs = picture_input(model.graph), outputs_of(model)
    inputs = {str(value.name): type_of(value) for value in real_inputs(model.graph)}
    if picture and picture.size and stated.input_size not in (None, picture.size):
        raise Unsettled("the model's input is {}x{}".format(*picture.size), "leave out `input_size`")
    size = (picture and picture.size) or stated.input_size
    notes = notes_in(model, outputs, size) or (notes_beside(path, outputs, inputs) if path else Notes())
    if stated.layout and stated.layout is not notes.stated.layout:  # The head is not what its makers wrote.
        notes = notes._replace(
            stated=replace(notes.stated, channels_first=None, box_format=None, exporter=None)
        )
    head = describe(outputs, replace(stated, input_size=size).over(notes.stated), inputs)
    # Other programs give the same three outputs. torchvision's models take one picture, and prepare it.
    if head.exporter == "torchvision" and (
        not picture or picture.has_batch or feeds_a_convolution(picture.value)
    ):
        head = replace(head, exporter=None, box_unit=stated.box_unit)
    return Reading(head, notes, picture, inputs, outputs)


def read_detector(model: ir.Model, path: Path, stated: Stated) -> tuple[Reading, PictureInput]:
    """For a model that is to be run on pictures."""
    picture, inputs = picture_input(model.graph), real_inputs(model.graph)
    if not picture or any(value is not picture.value and value.name not in OTHER_INPUTS for value in inputs):
        taken = "; ".join(map(describe_value, inputs))
        raise ValueError(f"this model is not served: expected one that takes a picture, but it takes {taken}")
    reading = read_model(model, path, stated)
    head = reading.head
    tells_images_apart = "count" in head.outputs or head.columns.image is not None
    if (picture.batch or 1) > 1 and len(reading.outputs[head.main].shape) < 3 and not tells_images_apart:
        raise ValueError(f"this model is not served: it takes a batch, but {head.main} has no batch axis")
    return reading, picture


def _makers_preparation(reading: Reading, model: ir.Model, path: Path) -> Preparation:
    exporter = exporter_named(reading.head.exporter)
    if how := reading.notes.preparation:
        return how
    if exporter and exporter.preparation:
        how = replace(exporter.preparation, source="the exporter's own recipe")
        if any("dinov3" in name for name in model.graph.initializers):  # DEIMv2's larger models.
            return replace(how, mean=IMAGENET_MEAN, std=IMAGENET_STD)
        return how
    if how := preparation_beside(path, reading.head.exporter):
        return how
    presets = ", ".join(known.value for known in Preprocess)
    raise Unsettled(
        f"nothing in or beside {path} says how to prepare a picture",
        f"pass `preset` with one of {presets}; or `fit`, `mean` and `std`",
    )


def _for_size(how: Preparation, size: Size | None, has_mask: bool) -> Preparation:
    if size and how.edges and how.fit is Fit.STRETCH and has_mask:  # Only a mask tells a DETR of padding.
        how = replace(how, fit=Fit.CORNER)
    if size:
        return how.with_size(size)
    if not (how.size or how.edges or how.keeps_size):
        raise Unsettled("the model takes pictures of any size", "pass `input_size`")
    return how


def _expect_amendments(given: Mapping[str, Any], reading: Reading) -> None:
    if given.keys() & {"mean", "std"} and reading.picture and "int" in type_of(reading.picture.value):
        raise Unsettled("the model takes integers, which it scales itself", "leave out `mean` and `std`")
    mean, std = given.get("mean", ()), given.get("std", ())
    if not all(map(isfinite, (*mean, *std))) or min(std, default=1) < 1:
        raise Unsettled(
            "a value is (byte - mean) / std, for bytes of 0 to 255", "pass `mean` and `std` in that unit"
        )
    if not 0 <= given.get("fill", 0) <= 255:
        raise ValueError(f"fill: expected a byte, got {given['fill']}")


def preparation_of(
    reading: Reading, model: ir.Model, path: Path, preset: Preprocess | None, given: Mapping[str, Any]
) -> Preparation:
    """By the preset, the model's makers or the arguments. The arguments also amend the others."""
    _expect_amendments(given, reading)
    if preset:
        how, noted = PRESETS[preset], reading.notes.preparation
        how = replace(how, size=how.size or noted.size) if noted and not how.keeps_size else how
    else:
        try:
            how = _makers_preparation(reading, model, path)
        except Unsettled:
            if not given.keys() >= {"fit", "std"}:
                raise
            how = Preparation("the arguments", given["fit"])
    how = _for_size(how, reading.head.input_size, MASK in reading.inputs)
    if given and how.source != "the arguments":
        how = replace(how, source=f"{how.source} and the arguments")
    return replace(how, **given)
