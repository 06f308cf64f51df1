"""Makes what users store with a release: engines' plugin fields, models' nodes, and pickles."""

import base64
import itertools
import pickle

import numpy as np

from perceptops import _native
from sample_calls import node_sample

from .models import outputs_of
from .plugins import Plugin
from .surface import public_names

KITTI = {"point_cloud_range": [0.0, -39.68, -3.0, 69.12, 39.68, 1.0], "voxel_size": [0.16, 0.16, 4.0]}
NUSCENES = {"point_cloud_range": [-54.0, -54.0, -5.0, 54.0, 54.0, 3.0], "voxel_size": [0.075, 0.075, 0.2]}


def _head(dtype, batch, anchors, classes, *box_classes):
    return [(dtype, [batch, anchors, *box_classes, 4]), (dtype, [batch, anchors, classes])]


def _sampling(dtype, batch, pixels, queries, levels):
    samples = [batch, queries, 8, levels, 4]
    levels = [("int32", [levels, 2]), ("int32", [levels])]
    return [(dtype, [batch, pixels, 8, 32]), *levels, (dtype, [*samples, 2]), (dtype, samples)]


def _cloud(batch, points, columns):
    return [("float32", [batch, points, columns]), ("int32", [batch])]


# Profiles of real models' sizes, since the workspace depends on them. The attributes amend the node's sample.
DEPLOYED = {
    "EfficientNMS_TRT": [
        ({"max_output_boxes": 100}, _head("float32", 1, 8400, 80)),
        ({"max_output_boxes": 300}, _head("float16", 32, 25200, 80)),
        ({"max_output_boxes": 100}, _head("float32", 2, 1000, 80, 80)),
        ({"max_output_boxes": 1000, "class_agnostic": 1}, _head("float32", 2, 268569, 1)),
        ({"max_output_boxes": 20000, "max_candidates": 0}, _head("float32", 1, 100000, 1)),
        (
            {"max_output_boxes": 100, "score_activation": 1, "box_coding": 1},
            [*_head("float32", 8, 49104, 90), ("float32", [1, 49104, 4])],
        ),
    ],
    "PerceptopsNMS": [
        ({"max_output_boxes": 300}, [*_head("bfloat16", 8, 8400, 80), ("float32", [2])]),
        ({"max_output_boxes": 5000}, [*_head("float32", 1, 33600, 15), ("float32", [2])]),
    ],
    "PerceptopsHeadNMS": [
        ({"max_output_boxes": 300, "best_class_only": best}, [("float16", [32, 84, 8400]), ("float32", [2])])
        for best in (0, 1)
    ],
    "PerceptopsOnnxNMS": [
        ({"max_output_boxes_per_class": most}, [("float32", [2, 8400, 4]), ("float32", [2, 80, 8400])])
        for most in (0, 200)
    ],
    "BatchedNMSDynamic_TRT": [
        (
            {"shareLocation": 1, "numClasses": 80, "topK": 1000, "keepTopK": 200},
            _head("float16", 8, 25200, 80, 1),
        )
    ],
    "PerceptopsRotatedNMS": [
        (
            {"max_output_boxes": 500, "max_candidates": 4096},
            [("float32", [4, 321408, 9]), ("float32", [4, 321408, 1])],
        ),
        (
            {"max_output_boxes": 300, "greedy": 0, "overlap": 2},
            [("float16", [8, 21504, 5]), ("float16", [8, 21504, 15])],
        ),
    ],
    "TopkLastDim": [
        ({"k": 8, "axis": -1}, [("bfloat16", [4096, 256])]),
        ({"k": 300, "axis": -1}, [("float32", [8, 24000])]),
        ({"k": 50, "axis": -1}, [("float16", [64, 151936])]),
        ({"k": 5000, "axis": -1}, [("float32", [2, 268569])]),
        ({"k": 100000, "axis": -1}, [("int32", [1, 4000000])]),
        ({"k": 2048, "axis": 1}, [("float32", [4, 65536, 8])]),
    ],
    "MultiscaleDeformableAttnPlugin_TRT": [
        ({}, _sampling("float32", 2, 22223, 22223, 4)),
        ({}, _sampling("float16", 1, 22223, 22223, 4)),
        ({}, _sampling("float16", 8, 8400, 300, 3)),
    ],
    "MMCVMultiScaleDeformableAttention": [({}, _sampling("float16", 6, 30825, 10000, 4))],
    "PerceptopsFusedDeformableAttention": [
        (
            {},
            [
                *_sampling("float16", 2, 22223, 22223, 4)[:3],
                *(("float16", [2, 22223, *rest]) for rest in ([4, 2], [8, 16, 2], [8, 16])),
            ],
        )
    ],
    "VoxelGeneratorPlugin": [
        (KITTI | {"max_voxels": 40000, "max_num_points_per_voxel": 32}, _cloud(1, 204800, 4)),
        (KITTI | {"max_voxels": 12000, "max_num_points_per_voxel": 100}, _cloud(8, 25000, 4)),
        (NUSCENES | {"max_voxels": 160000, "max_num_points_per_voxel": 10}, _cloud(4, 300000, 5)),
    ],
    "PillarScatterPlugin": [
        (
            {"dense_shape": [496, 432]},
            [(dtype, [batch, 40000, 64]), ("int32", [batch, 40000, 4]), ("int32", [batch])],
        )
        for dtype, batch in (("float32", 1), ("float16", 8))
    ],
    "DecodeBbox3DPlugin": [
        ({}, [("float32", [batch, 248, 216, width]) for width in (8, 28, 8)]) for batch in (1, 8)
    ],
}


def _profiles(node):
    for batch, size in ((1, 50), (8, 3000)):
        arrays, attributes = node_sample(node.name, np.random.default_rng(0), batch=batch, size=size)
        inputs = [(array.dtype.name, list(array.shape)) for array in arrays]
        yield attributes, inputs
    required = {spec.name for spec in node.attributes if not spec.optional}
    for amendments, inputs in DEPLOYED.get(node.name, []):
        yield {name: value for name, value in attributes.items() if name in required} | amendments, inputs


def engines():
    for node in _native.nodes():
        for attributes, inputs in _profiles(node):
            yield {
                "kind": "engine",
                "name": node.name,
                "versions": list(node.versions),
                "attributes": attributes,
                "inputs": inputs,
                "stored": Plugin.built(node.name, attributes, inputs, node.versions[0]).stored_fields(),
            }


def _typed_inputs(node, arrays):
    """Every mix of types that the node takes, with its optional inputs and without."""
    shapes = [list(array.shape) for array in arrays]
    ports = [*node.inputs, *node.inputs[-1:] * len(arrays)][: len(arrays)]
    if node.operator == "nms" and len(ports) < len(node.inputs):
        yield from _typed_inputs(node, [*arrays, arrays[0][:1]])  # the anchors
    choices = [[*port.types, *([] if port.like is None else [port.like])] for port in ports]
    mixes = {
        tuple(mix[x] if isinstance(x, int) else x for x in mix)
        for mix in itertools.product(*choices)
        if not ports[-1].repeated or len(set(mix)) == 1
    }
    for mix in sorted(mixes):
        yield [[dtype, shape] for dtype, shape in zip(mix, shapes, strict=True)]


def models():
    """With the required attributes alone."""
    for node in _native.nodes():
        arrays, attributes = node_sample(node.name, np.random.default_rng(0), size=5)
        attributes |= {"k": 2} if "k" in attributes else {}  # the default axis is short
        optional = {spec.name for spec in node.attributes if spec.optional}
        entry = {
            "kind": "model",
            "name": node.name,
            "domains": list(_native.onnx_domains()),
            "attributes": {name: value for name, value in attributes.items() if name not in optional},
        }
        required = [port for port in node.outputs if not port.optional]
        entries = [entry | {"inputs": x, "outputs": required} for x in _typed_inputs(node, arrays)]
        for entry, outputs in zip(entries, outputs_of([(x, "TRT") for x in entries]), strict=True):
            yield entry | {"outputs": outputs}


def _pickled(kind, name, item):
    return {"kind": kind, "name": name, "base64": base64.b64encode(pickle.dumps(item, protocol=2)).decode()}


def pickles():
    """A pickled model may hold any public function or result, and `accelerate`'s layers."""
    from perceptops.torch._models import DeformableAttention

    for module, kind in (("perceptops", "pickle"), ("perceptops.torch", "torch pickle")):
        for name, item in public_names(module).items():
            if callable(item):
                yield _pickled(kind, name, item)
    yield _pickled("pickled layer", "DeformableAttention", DeformableAttention())
