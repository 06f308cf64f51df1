"""Both ONNX exporters write plugin nodes, and ONNX Runtime gives the module's results from the file."""

import pytest

import perceptops
import perceptops.torch
from operators import RANGE
from perceptops import _native
from sample_calls import assert_same, samples
from torch_support import DEVICES, as_tensors, exporters, needs_onnxruntime, run_exported, torch

onnx = pytest.importorskip("onnx")

pytestmark = exporters


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, tensors):
        return tuple(torch.utils._pytree.tree_leaves(self.function(*tensors)))


def export(function, arrays, path, dynamo, batched, device="cpu"):
    """Exports with a dynamic first axis on the `batched` inputs, and gives the plugin nodes by type."""
    needs_onnxruntime()
    names = [f"input{i}" for i in range(len(arrays))]
    if dynamo:
        axes = [{0: torch.export.Dim.DYNAMIC} if i in batched else None for i in range(len(arrays))]
        options = {"dynamic_shapes": (axes,)}
    else:
        options = {"dynamic_axes": {names[i]: {0: "batch"} for i in batched}}
    torch.onnx.export(
        Calls(function).eval(),
        (as_tensors(arrays, device),),
        path,
        input_names=names,
        dynamo=dynamo,
        **options,
    )
    onnx.checker.check_model(path)
    return [node for node in onnx.load(path).graph.node if node.domain == "TRT"]


def attributes_of(node):
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


@pytest.mark.parametrize("device", DEVICES)
def test_every_function_with_a_dynamic_batch(dynamo, device, tmp_path):
    def everything(*tensors):
        remaining = iter(tensors)
        return [call(*(next(remaining) for _ in call.inputs)) for call in calls.values()]

    def inputs_for(batch):
        return [x for name in calls for x in samples(batch, seed=batch)[name].inputs]

    with_nodes = {node.operator for node in _native.nodes()}
    calls = {name: call for name, call in samples().items() if name in with_nodes}
    path = tmp_path / "all.onnx"
    batched = [i for i, x in enumerate(inputs_for(3)) if len(x) == 3]
    nodes = export(everything, inputs_for(2), path, dynamo, batched, device)

    assert {node.op_type for node in nodes} >= {
        "EfficientIdxNMS_TRT",
        "TopkLastDim",
        "MultiscaleDeformableAttnPlugin_TRT",
        "PerceptopsFusedDeformableAttention",
        "VoxelGeneratorPlugin",
        "FlattenConcat_TRT",
        "PillarScatterPlugin",
        "DecodeBbox3DPlugin",
        "PerceptopsRotatedIoU",
        "PerceptopsRotatedNMS",
    }
    served = {node.name: node for node in _native.nodes()}
    for node in nodes:  # TensorRT wants every output, and warns of each absent attribute
        assert len(node.output) == len(served[node.op_type].outputs)
        # One that came later is left out at its default, so that earlier releases run the file too.
        wanted = {a.name for a in served[node.op_type].attributes if not a.added}
        assert set(attributes_of(node)) == {"plugin_version", *wanted}
    for batch in (1, 5):
        arrays = inputs_for(batch)
        assert_same(run_exported(path, arrays), [x for results in everything(*arrays) for x in results])


def test_unbatched_half_precision_and_unused_outputs(dynamo, tmp_path):
    def function(boxes, scores, points):
        detections = perceptops.nms(
            boxes, scores, anchors=boxes, sigmoid=True, box_format="center", background_class=0
        )
        voxels = perceptops.voxelize(
            points, point_cloud_range=RANGE, voxel_size=(1, 1, 2), max_voxels=9, max_points_per_voxel=2
        )
        return [*detections, voxels.features, voxels.count, perceptops.topk(scores, 2).indices]

    boxes, scores = (x[0].astype("float16") for x in samples()["nms"].inputs)
    points, path = samples()["voxelize"].inputs[0][0], tmp_path / "one.onnx"
    nodes = export(function, [boxes, scores, points], path, dynamo, [2])
    assert len(nodes) == 3
    assert [attributes_of(node)["type_id"] for node in nodes if node.op_type == "TopkLastDim"] == [1]
    assert_same(run_exported(path, [boxes, scores, points[:20]]), function(boxes, scores, points[:20]))


def test_ops_that_are_called_directly(dynamo, tmp_path):
    def function(boxes, scores, thresholds, *attention):
        ops = torch.ops.perceptops
        return [
            *ops.nms(boxes, scores, None, thresholds, 0.0, 0.0, 7, 0, -1, False, False, False),
            ops.deformable_attention(*attention, True),
        ]

    thresholds = torch.tensor([0.5, 0.3]).numpy()
    arrays = [*samples()["nms"].inputs, thresholds, *samples()["deformable_attention"].inputs]
    nodes = export(function, arrays, tmp_path / "ops.onnx", dynamo, [])
    assert {node.op_type for node in nodes} == {"PerceptopsNMS", "MMCVMultiScaleDeformableAttention"}
    assert_same(run_exported(tmp_path / "ops.onnx", arrays), function(*as_tensors(arrays)))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: perceptops.topk(x.double(), 1), "topk: x: cannot export float64"),
        (lambda x: perceptops.topk(x.long(), 1), "topk: x: cannot export int64"),
    ],
)
def test_what_no_node_can_carry_is_refused(function, message, dynamo, tmp_path):
    with pytest.raises(Exception, match=message):
        export(function, samples()["topk"].inputs, tmp_path / "refused.onnx", dynamo, batched=[])
