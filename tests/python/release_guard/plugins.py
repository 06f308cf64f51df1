"""Drives the TensorRT library as a builder and a runtime do, to see what an engine stores.

The layouts and virtual slots are those of src/hosts/tensorrt/own_abi.h. A field is its type and its values.
"""

import ctypes
from ctypes import POINTER, byref, c_bool, c_char_p, c_float, c_int32, c_int64, c_void_p

import perceptops.tensorrt

DATA_TYPES = {"float32": 0, "float16": 1, "int32": 3, "bfloat16": 7, "int64": 8}
FIELD_TYPES = {"float32": (1, c_float), "int32": (5, c_int32), "int64": (10, c_int64)}
BUILD_PHASE, RUNTIME_PHASE = 0, 1
BUILD_CAPABILITY, RUNTIME_CAPABILITY = 1, 2


class Dims(ctypes.Structure):
    _fields_ = (("rank", c_int32), ("extents", c_int64 * 8))


class Tensor(ctypes.Structure):
    _fields_ = (("dims", Dims), ("type", c_int32), ("format", c_int32), ("scale", c_float))


class DynamicTensor(ctypes.Structure):
    _fields_ = (("tensor", Tensor), ("min", Dims), ("max", Dims), ("opt", Dims))


class Field(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("data", c_void_p), ("type", c_int32), ("length", c_int32))


class Fields(ctypes.Structure):
    _fields_ = (("count", c_int32), ("fields", POINTER(Field)))


def _virtual(instance, slot, result, *arguments):
    function = ctypes.cast(instance, POINTER(POINTER(c_void_p)))[0][slot]
    return ctypes.CFUNCTYPE(result)(function)(c_void_p(instance), *arguments)


def _creators():
    """By name, version and namespace."""
    library = ctypes.CDLL(perceptops.tensorrt.library_path())
    library.getCreators.restype = POINTER(c_void_p)
    count = c_int32()
    found = library.getCreators(byref(count))
    return {
        tuple(_virtual(creator, slot, c_char_p).decode() for slot in (6, 7, 8)): creator
        for creator in found[: count.value]
    }


def creators():
    """Each one's identity, and the types of the fields that it lists."""
    kinds = {number: kind for kind, (number, _) in FIELD_TYPES.items()}
    for identity, creator in _creators().items():
        listed = _virtual(creator, 5, POINTER(Fields))[0]
        yield identity, {x.name.decode(): kinds[x.type] for x in listed.fields[: listed.count]}


def _tensors(inputs):
    return [Tensor(Dims(len(shape), tuple(shape)), DATA_TYPES[dtype], 0, 1) for dtype, shape in inputs]


def _as_field(value):
    values = value if isinstance(value, list) else [value]
    return ["float32" if isinstance(values[0], float) else "int32", values]


class Plugin:
    """Raises RuntimeError where the library refuses. The library writes its reason to stderr."""

    def __init__(self, node, fields, phase, version="1", namespace=""):
        arrays = [(FIELD_TYPES[kind][1] * len(values))(*values) for kind, values in fields.values()]
        views = [
            Field(name.encode(), ctypes.addressof(array), FIELD_TYPES[kind][0], len(array))
            for (name, (kind, _)), array in zip(fields.items(), arrays, strict=True)
        ]
        given = Fields(len(views), (Field * len(views))(*views))
        plugin = _virtual(_creators()[node, version, namespace], 4, c_void_p, b"layer", byref(given), phase)
        if not plugin:
            raise RuntimeError(f"{node}: createPlugin failed")
        self._build = _virtual(plugin, 4, c_void_p, BUILD_CAPABILITY)
        self._runtime = _virtual(plugin, 4, c_void_p, RUNTIME_CAPABILITY)
        self._output_count = _virtual(self._build, 8, c_int32)

    @classmethod
    def built(cls, node, attributes, inputs, version="1"):
        """From a model's node, for a profile whose largest inputs have these types and shapes."""
        plugin = cls(node, {name: _as_field(x) for name, x in attributes.items()}, BUILD_PHASE, version)
        tensors = [DynamicTensor(x, x.dims, x.dims, x.dims) for x in _tensors(inputs)]
        plugin._tell("configurePlugin", plugin._build, 4, tensors)
        return plugin

    def supports(self, inputs, outputs):
        tensors = [DynamicTensor(x, x.dims, x.dims, x.dims) for x in _tensors(inputs + outputs)]
        given = (DynamicTensor * len(tensors))(*tensors)
        return all(
            _virtual(self._build, 7, c_bool, position, given, len(inputs), len(outputs))
            for position in range(len(tensors))
        )

    def change_shapes(self, inputs):
        self._tell("onShapeChange", self._runtime, 5, _tensors(inputs))

    def stored_fields(self):
        stored = _virtual(self._runtime, 8, POINTER(Fields))[0]
        kinds = {number: (kind, element) for kind, (number, element) in FIELD_TYPES.items()}
        return {
            x.name.decode(): [kinds[x.type][0], ctypes.cast(x.data, POINTER(kinds[x.type][1]))[: x.length]]
            for x in stored.fields[: stored.count]
        }

    def _tell(self, method, capability, slot, inputs):
        tensor = type(inputs[0])
        outputs = (tensor * self._output_count)()
        if _virtual(
            capability, slot, c_int32, (tensor * len(inputs))(*inputs), len(inputs), outputs, len(outputs)
        ):
            raise RuntimeError(f"{method} failed")
