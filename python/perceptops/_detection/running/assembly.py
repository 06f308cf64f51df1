"""Makes a model that has been read into one that takes bytes and gives finished detections, and opens it."""

import re
from contextlib import suppress

import onnx_ir as ir
import onnxruntime

from perceptops import _native
from perceptops._detection.decoding.candidates import mask_logits
from perceptops._detection.head import MAP_ROLES, Head, Size
from perceptops._detection.models.append_nms import finish, operand_of
from perceptops._detection.models.inlet import Inlet, extents_for
from perceptops._detection.models.signatures import PictureInput
from perceptops._detection.running.batch_masks import MASK_ARGUMENTS, add_mask_arguments
from perceptops._detection.running.gpu_runner import GpuRunner
from perceptops._detection.running.pipeline import Pipeline, Recipe
from perceptops._detection.running.runners import HostRunner, Runner
from perceptops.onnx._model.builder import Builder, FreshNames
from perceptops.onnx._model.graphs import remove_unused
from perceptops.onnx._optimize import optimize_in_place


def _keep_only(model: ir.Model, head: Head) -> None:
    """Leaves the outputs that have a role, with maps that are logits."""
    outputs = {value.name: value for value in model.graph.outputs}
    if name := head.outputs.get("mask_probabilities"):
        old, new = (
            outputs[name],
            mask_logits(operand_of(outputs[name]), Builder(model, FreshNames(model), "masks")),
        )
        old.name, new.name, new.type, new.shape, outputs[name] = new.name, name, old.type, old.shape, new
    model.graph.outputs.clear()
    model.graph.outputs.extend(outputs[name] for name in head.outputs.values())
    remove_unused(model)


def _gpu_index(device: str) -> int | None:
    if device == "auto":
        return 0 if "CUDAExecutionProvider" in onnxruntime.get_available_providers() else None
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise ValueError(f"device: expected cpu, cuda or a GPU such as cuda:1, got {device!r}")
    return None if device == "cpu" else int(device.partition(":")[2] or 0)


def _runner(model: ir.Model, head: Head, device: str, size: Size | None, batch_size: int | None) -> Runner:
    index, insists = _gpu_index(device), device != "auto"
    extents = extents_for(1, size) if size and batch_size in (None, 1) else {}
    if index is None:
        return HostRunner(model, extents)
    if _native.why_no_cuda():
        return HostRunner(model, extents, cuda=insists or None, index=index)
    maps = [*(name for role, name in head.outputs.items() if role in MAP_ROLES), *MASK_ARGUMENTS.values()]
    with suppress(*[] if insists else [RuntimeError]):  # The provider may lack its libraries.
        return GpuRunner(model, index, maps, has_one_size=size is not None)
    return HostRunner(model, extents)


def assemble(
    model: ir.Model,
    picture: PictureInput,
    recipe: Recipe,
    *,
    device: str,
    optimize: bool,
    batch_size: int | None,
) -> Pipeline:
    """Changes the model in place."""
    head, how = recipe.head, recipe.how
    if optimize:
        optimize_in_place(model, device="cpu" if _gpu_index(device) is None else "cuda")
    finished = head if head.layout.is_finished else finish(model, head, recipe.limits)[0]
    _keep_only(model, finished)
    inlet = Inlet(model, picture, how)
    if has_batch_masks := finished is not head and finished.outputs.keys() >= {"prototypes", "extras"}:
        add_mask_arguments(model, finished, inlet)
    size = None if how.stride else how.size
    runner = _runner(model, finished, device, size, batch_size)
    batch_size = batch_size or (None if isinstance(runner, GpuRunner) else 1)
    pipeline = Pipeline(recipe, finished, inlet, runner, has_batch_masks, picture.batch, batch_size)
    if size and isinstance(runner, GpuRunner):
        pipeline.warm_up(size)  # The graph is made before other threads are at work on the GPU.
    return pipeline
