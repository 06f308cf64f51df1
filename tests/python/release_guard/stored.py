"""Makes what users store with a release: engines' plugin fields, models' nodes, and pickles."""

import base64
import itertools
import pickle
from importlib import import_module

import numpy as np

from perceptops import _native
from sample_calls import FILES, node_sample

from .models import outputs_of
from .plugins import Plugin
from .surface import public_names


def _profiles(node):
    for batch, size in ((1, 50), (8, 3000)):
        arrays, attributes = node_sample(node.name, np.random.default_rng(0), batch=batch, size=size)
        # A plugin gets its pictures in float16, since TensorRT gives it no uint8.
        inputs = [(array.dtype.name.replace("uint8", "float16"), list(array.shape)) for array in arrays]
        yield attributes, inputs
    required = {spec.name for spec in node.attributes if not spec.optional}
    for amendments, inputs in getattr(FILES[node.operator], "DEPLOYED", {}).get(node.name, []):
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


def pickled_names():
    """What the pickle of an accelerated model names. The swapped classes add nothing to a module's state."""
    from perceptops.torch import _models, _swapping
    from perceptops.torch._attention.sampler import sampler_or_itself

    def descendants(kind):
        return [each for child in kind.__subclasses__() for each in (child, *descendants(child))]

    for server in _models._SERVERS.values():
        import_module(server)
    # A base class that serves no module by itself is never named.
    kinds = [x for x in descendants(_swapping.Swapped) if hasattr(x, "_known") or not x.__subclasses__()]
    for item in (_swapping.blank, sampler_or_itself, *kinds):
        yield {"kind": "pickled name", "name": f"{item.__module__}:{item.__name__}"}
