"""The library shares the domain `trt.plugins` with a stand-in for ONNX Runtime's TensorRT provider."""

import os
import subprocess
import sys

import numpy as np
import pytest

from onnx_models import library_or_skip, one_node_model, open_session, ort

# It adds the domain, as the provider does. The numbers are places in ONNX Runtime's table of functions.
PROVIDER = b"""
typedef void* (*Function)(void*, void*);
enum { kApiVersion = 18, kCreateCustomOpDomain = 26, kAddCustomOpDomain = 28 };

void* RegisterCustomOps(void* options, Function* (**get_api)(unsigned)) {
  Function* api = (*get_api)(kApiVersion);
  void* domain;
  api[kCreateCustomOpDomain]("trt.plugins", &domain);
  return api[kAddCustomOpDomain](options, domain);
}
"""

SESSION = """
import ctypes, sys, onnxruntime
model, provider, *libraries = sys.argv[1:]
ctypes.CDLL(provider)
options = onnxruntime.SessionOptions()
for library in libraries:
    options.register_custom_ops_library(library)
onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
"""


def model_in(domain):
    attributes = {"k": 1, "is_largest": 1, "type_id": 0}
    return one_node_model("TopkLastDim", [np.ones((2, 3), np.float32)], attributes, domain=domain)[0]


@pytest.mark.parametrize(("provider_first", "domain"), [(True, "TRT"), (False, "trt.plugins")])
def test_the_domain_is_left_only_to_a_provider_that_holds_it(provider_first, domain, tmp_path):
    if provider_first and tuple(map(int, ort.__version__.split(".")[:2])) < (1, 23):
        pytest.skip(
            "this Python package shares no environment with the C API, through which the order arises"
        )
    provider, model = tmp_path / "libonnxruntime_providers_tensorrt.so", tmp_path / "model.onnx"
    compiler = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-x", "c", "-", "-o", provider]
    subprocess.run([*compiler, f"-Wl,-soname,{provider.name}"], input=PROVIDER, check=True)
    model.write_bytes(model_in(domain).SerializeToString())
    libraries = [provider] * provider_first + [library_or_skip()]
    done = subprocess.run([sys.executable, "-c", SESSION, model, provider, *libraries], capture_output=True)
    assert done.returncode == 0, done.stderr


def test_a_session_may_skip_domains():
    settings = {"perceptops.skip_domains": "trt.plugins, nvidia"}
    open_session(model_in("TRT"), settings=settings)
    for domain in ("trt.plugins", "nvidia"):
        with pytest.raises(Exception, match="not a registered function/op"):
            open_session(model_in(domain), settings=settings)
