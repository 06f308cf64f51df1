"""What was written against a release, or stored with one, still works. Mend the code, never the record."""

import base64
import functools
import json
import pickle
import pkgutil

import pytest

import perceptops
from perceptops import _native
from release_guard import RECORD, released, seal
from release_guard.models import outputs_of
from release_guard.plugins import DATA_TYPES, RUNTIME_PHASE, Plugin
from release_guard.surface import DESCRIBERS, breaks, signature_of

WORKSPACE = "perceptops_workspace"


def each(*kinds):
    return pytest.mark.parametrize("entry", released(*kinds), ids=lambda entry: entry["name"])


def test_the_record_has_only_grown():
    lines = RECORD.read_text().splitlines()
    assert json.loads(lines[-1])["kind"] == "seal"
    for number, entry in enumerate(map(json.loads, lines)):
        if entry["kind"] == "seal":
            assert entry == seal(entry["name"], lines[:number])


@functools.cache
def surface(kind):
    if kind == "torch":
        pytest.importorskip("torch")
    return {entry["name"]: entry for entry in DESCRIBERS[kind]()}


@each(*DESCRIBERS)
def test_a_released_name_takes_and_gives_what_it_did(entry):
    assert breaks(entry, surface(entry["kind"]).get(entry["name"])) == []


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        (lambda x, k=1, extra=0, *, axis=-1, more=None: 0, None),
        (lambda x=0, k=1, axis=-1: 0, None),
        (lambda x, k=2, *, axis=-1: 0, "k had the default 1, and has 2"),
        (lambda x, extra=0, k=1, *, axis=-1: 0, "k had the position 1, and has 2"),
        (lambda x, *, k=1, axis=-1: 0, "k had the position 1, and has none"),
        (lambda x, /, k=1, *, axis=-1: 0, "x had the keyword True, and has none"),
        (lambda x, k=1, *, dim=-1: 0, "axis is gone"),
        (lambda x, k=1, *, axis=-1, more: 0, "more is now required"),
    ],
)
def test_the_guard_tells_an_addition_from_a_break(changed, complaint):
    old, new = ({"takes": signature_of(f), "gives": []} for f in (lambda x, k=1, *, axis=-1: 0, changed))
    assert breaks(old, new) == ([complaint] if complaint else [])


def test_only_what_the_manual_shows_is_pinned():
    assert "perceptops.cli.main" not in surface("python")
    assert surface("python")["perceptops.onnx.Report"]["takes"]["rewritten"] == {}


def assert_keeps(plugin, stored):
    attributes = {name: field for name, field in stored.items() if name.startswith("perceptops.")}
    assert {name: plugin.stored_fields().get(name) for name in attributes} == attributes


@pytest.mark.skipif(
    "no CUDA kernels" in _native.why_no_cuda(),
    reason="needs a build with CUDA kernels, to know their workspace",
)
@each("engine")
def test_a_released_engine_opens_whole(entry):
    """The library refuses an engine that reserved less than today's least workspace."""
    for version in entry["versions"]:
        for namespace in ("", "perceptops"):
            plugin = Plugin(entry["name"], entry["stored"], RUNTIME_PHASE, version, namespace)
            plugin.change_shapes(entry["inputs"])
            assert_keeps(plugin, entry["stored"])
            assert plugin.stored_fields()[WORKSPACE] == entry["stored"][WORKSPACE]


@each("engine")
def test_a_released_node_builds_with_the_same_defaults(entry):
    plugin = Plugin.built(entry["name"], entry["attributes"], entry["inputs"], entry["versions"][0])
    assert_keeps(plugin, entry["stored"])


def has_plugin_types(entry):
    """TensorRT gives a plugin neither uint8 nor bool."""
    return all(dtype in DATA_TYPES for dtype, _ in entry["inputs"] + entry["outputs"])


@pytest.mark.parametrize("entry", [*filter(has_plugin_types, released("model"))], ids=lambda x: x["name"])
def test_a_released_node_takes_its_types_in_tensorrt(entry):
    plugin = Plugin.built(entry["name"], entry["attributes"], entry["inputs"])
    assert plugin.supports(entry["inputs"], entry["outputs"])


@pytest.mark.parametrize("name", sorted({entry["name"] for entry in released("model")}))
def test_a_released_node_runs_in_onnxruntime(name):
    entries = [entry for entry in released("model") if entry["name"] == name]
    calls = [(entry, domain) for entry in entries for domain in entry["domains"]]
    assert outputs_of(calls) == [entry["outputs"] for entry, _ in calls]


def unpickled(entry):
    if entry["kind"] != "pickle":
        pytest.importorskip("torch")
    return pickle.loads(base64.b64decode(entry["base64"]))


@each("pickle", "torch pickle")
def test_a_pickle_finds_the_public_name(entry):
    assert unpickled(entry) is pkgutil.resolve_name(entry["name"])


@pytest.mark.parametrize(
    "name", [x["name"] for x in released("pickled name") if "ultralytics" not in x["name"]]
)
def test_a_pickled_model_finds_its_names(name):
    """Those that need Ultralytics are tried beside its models."""
    pytest.importorskip("torchvision")
    assert callable(pkgutil.resolve_name(name))


def test_a_pickled_model_keeps_its_attention():
    torch = pytest.importorskip("torch")
    layer = unpickled(released("pickled layer")[0])
    torch.manual_seed(0)
    value, shapes, starts = torch.randn(1, 12, 2, 4), torch.tensor([[3, 4]]), torch.tensor([0])
    locations, weights = torch.rand(1, 5, 2, 1, 3, 2), torch.rand(1, 5, 2, 1, 3)
    expected = perceptops.deformable_attention(value, shapes, starts, locations, weights).flatten(2)
    assert torch.equal(layer(value, shapes, [(3, 4)], starts, locations, weights, 64), expected)
