"""The part of TensorRT's Python API that `perceptops check-tensorrt` uses, with ONNX Runtime inside.

It finds a plugin as TensorRT does: first in the builder's or the runtime's registry, then in the global one.
"""

from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime

import perceptops.onnxruntime


class TensorRT:
    __version__ = "stand-in"

    def __init__(self, copy):
        """`copy(to, source, size)` moves bytes between the host and the device."""
        self.copy = copy
        self.global_owner = None
        self.local_shadows_global = True
        self.enqueued = 0
        self.profile = 0
        self.unbuildable = None
        self.tamper = lambda node, outputs: None
        self.namespaces = []
        self.Logger = type("Logger", (), {"ERROR": 1, "__init__": lambda self, severity: None})
        self.Builder = lambda logger: Builder(self)
        self.Runtime = lambda logger: Runtime(self)

    def init_libnvinfer_plugins(self, logger, namespace):
        self.global_owner = self.global_owner or "stock"

    def OnnxParser(self, network, logger):
        def parse(data):
            network.model = onnx.load_from_string(data)
            onnx.checker.check_model(network.model)
            return True

        return SimpleNamespace(parse=parse)


class IPluginRegistry:
    loaded = False

    def load_library(self, path):
        self.loaded = path.endswith("/libperceptops_tensorrt.so")
        return object()


class _HasRegistry:
    def __init__(self, trt):
        self._trt = trt
        self._registry = IPluginRegistry()

    def get_plugin_registry(self):
        return self._registry

    def _owner(self, namespace):
        if self._registry.loaded and (namespace or self._trt.local_shadows_global):
            return "ours"
        return None if namespace and self._trt.global_owner == "stock" else self._trt.global_owner


class Builder(_HasRegistry):
    def create_network(self, flags):
        return SimpleNamespace()

    def create_optimization_profile(self):
        shapes = {}
        return SimpleNamespace(
            shapes=shapes, set_shape=lambda name, low, _, high: shapes.update({name: (low, high)})
        )

    def create_builder_config(self):
        profiles = []
        return SimpleNamespace(profiles=profiles, add_optimization_profile=profiles.append)

    def build_serialized_network(self, network, config):
        graph = network.model.graph
        (node,), profiles = graph.node, [profile.shapes for profile in config.profiles]
        dynamic = {x.name for x in graph.input if x.type.tensor_type.shape.dim[0].dim_param}
        assert all(set(profile) == dynamic for profile in profiles)
        namespace = onnx.helper.get_node_attr_value(node, "plugin_namespace").decode()
        self._trt.namespaces.append(namespace)
        if node.op_type == self._trt.unbuildable or not (owner := self._owner(namespace)):
            return None
        return SimpleNamespace(model=network.model, owner=owner, namespace=namespace, profiles=profiles)


class Runtime(_HasRegistry):
    def deserialize_cuda_engine(self, plan):
        return ICudaEngine(self._trt, plan) if self._owner(plan.namespace) == plan.owner else None


class ICudaEngine:
    def __init__(self, trt, plan):
        self._trt, self._plan = trt, plan
        self.num_optimization_profiles = len(plan.profiles)

    def create_execution_context(self):
        return IExecutionContext(self._trt, self._plan)


class IExecutionContext:
    def __init__(self, trt, plan):
        self._trt, self._plan = trt, plan
        self._inputs, self._addresses = {}, {}
        options = onnxruntime.SessionOptions()
        options.register_custom_ops_library(perceptops.onnxruntime.library_path())
        self._session = onnxruntime.InferenceSession(
            plan.model.SerializeToString(), options, ["CPUExecutionProvider"]
        )

    def set_optimization_profile_async(self, index, stream):
        self._trt.profile = index
        return index < len(self._plan.profiles)

    def set_input_shape(self, name, shape):
        (declared,) = (x for x in self._plan.model.graph.input if x.name == name)
        self._inputs[name] = np.zeros(
            shape, onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
        )
        low, high = self._plan.profiles[self._trt.profile].get(name, (shape, shape))
        return low <= shape <= high

    def get_tensor_shape(self, name):
        return self._session.run([name], self._inputs)[0].shape

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        for name, array in self._inputs.items():
            self._trt.copy(array.ctypes.data, self._addresses[name], array.nbytes)
        outputs = self._session.run(None, self._inputs)
        self._trt.tamper(self._plan.model.graph.node[0].op_type, outputs)
        for declared, array in zip(self._session.get_outputs(), outputs, strict=True):
            self._trt.copy(self._addresses[declared.name], array.ctypes.data, array.nbytes)
        self._trt.enqueued += self._plan.owner == "ours"
        return True
