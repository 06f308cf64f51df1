"""`accelerate` on layers that it has never seen, which sample in the forms of the original code bases."""

import functools

import pytest

import perceptops.torch
from swapped_models import accelerated, assert_served
from torch_support import DEVICES, exporters, needs_onnxruntime, run_exported, torch

SIZES = [(6, 5), (3, 4), (2, 2)]
STRETCH = torch.tensor(2.0)


def by_level(levels, sizes, places, weights, counts, method="default"):
    """The levels are [N,M,D,h*w], and the places [N,Q,M,T,2]."""
    total = 0
    for maps, size, grid, share in zip(
        levels, sizes, places.split(counts, 3), weights.split(counts, 3), strict=False
    ):
        maps = maps.reshape(-1, maps.shape[2], *size)
        mode = "bilinear" if method == "default" else "nearest"
        grid = 2 * grid.transpose(1, 2).flatten(0, 1) - 1
        samples = torch.nn.functional.grid_sample(maps, grid, mode, align_corners=False)
        total = total + (samples * share.transpose(1, 2).flatten(0, 1)[:, None]).sum(3)
    return total.reshape(places.shape[0], -1, places.shape[1]).transpose(1, 2)


def pixels_last(value, sizes, places, weights, grid_sample=by_level):
    levels = value.split([height * width for height, width in sizes], 3)
    return grid_sample(levels, sizes, places.flatten(3, 4), weights, [places.shape[4]] * len(sizes))


def pixels_first(value, sizes, places, weights):
    grid_sample = pixels_last
    return grid_sample(value.permute(0, 2, 3, 1), sizes, places, weights.flatten(3))


def with_a_variable(value, sizes, places, weights):
    grid_sample = pixels_first
    return grid_sample(value, sizes, places * (STRETCH - 1), weights)


def with_an_option(value, sizes, places, weights, factors=(STRETCH,)):
    grid_sample = pixels_first
    return grid_sample(value, sizes, places * (factors[0] - 1), weights)


def passing_on(method):
    @functools.wraps(method)
    def wrapper(*given):
        return method(*given)

    return wrapper


class Layer(torch.nn.Module):
    def __init__(self, core=None):
        super().__init__()
        torch.manual_seed(0)
        self.sampling_offsets, self.attention_weights = torch.nn.Linear(16, 48), torch.nn.Linear(16, 24)
        self.value_proj, self.core = torch.nn.Linear(16, 16), core

    def parts(self, query, source):
        rows = *query.shape[:2], 2, 12
        places = 0.5 + self.sampling_offsets(query).view(*rows, 2).clamp(-0.7, 0.7)
        return self.value_proj(source).unflatten(2, (2, 8)), places, self.attention_weights(query).view(rows)


class InAnAttribute(Layer):
    def forward(self, query, source):
        value, places, weights = self.parts(query, source)
        return self.core(value, SIZES, places.unflatten(3, (3, 4)), weights.unflatten(3, (3, 4)))


class InAFunction(Layer):
    @passing_on
    def forward(self, query, source):
        value, places, weights = self.parts(query, source)
        return pixels_last(value.permute(0, 2, 3, 1), SIZES, places.unflatten(3, (3, 4)) * STRETCH, weights)


class WithUnevenPoints(Layer):
    def forward(self, query, source, **options):
        value, places, weights = self.parts(query, source)
        levels = value.permute(0, 2, 3, 1).split([30, 12, 4], 3)
        return self.core(levels, SIZES, places, weights, [3, 6, 3], **options)


LAYERS = {
    "attribute": lambda: InAnAttribute(pixels_first),
    "function": InAFunction,
    "uneven": lambda: WithUnevenPoints(functools.partial(by_level, method="default")),
}


def inputs(device="cpu"):
    return torch.randn(2, 5, 16, device=device), torch.randn(2, 46, 16, device=device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("form", LAYERS)
def test_only_the_sampling_is_replaced(form, device):
    given = inputs(device)
    assert_served(LAYERS[form]().to(device), 1, lambda layer: [layer(*given)], "deformable_attention")


@pytest.mark.parametrize("form", LAYERS)
def test_it_compiles_whole(form):
    original, given, graphs = LAYERS[form](), inputs(), []
    backend = lambda graph, _: graphs.append(graph.code) or graph  # noqa: E731
    compiled = torch.compile(accelerated(original, 1), fullgraph=True, backend=backend)
    torch.testing.assert_close(compiled(*given), original(*given))
    assert "perceptops.deformable_attention" in graphs[0]


@exporters
def test_uneven_points_export_as_the_stock_node(dynamo, tmp_path):
    needs_onnxruntime()
    original, given, path = LAYERS["uneven"]().eval(), inputs(), tmp_path / "layer.onnx"
    torch.onnx.export(accelerated(original, 1), given, str(path), dynamo=dynamo)
    assert b"MultiscaleDeformableAttnPlugin_TRT" in path.read_bytes()
    (output,) = run_exported(str(path), [x.numpy() for x in given])
    torch.testing.assert_close(torch.from_numpy(output), original(*given))


@pytest.mark.parametrize("tool", ["compile", "export", "onnx"])
def test_the_trial_can_come_while_the_model_is_traced(tool, monkeypatch, tmp_path):
    """As for a model that has just been read from a pickle."""
    original, given = InAFunction().eval(), inputs()
    swapped = accelerated(original, 1)
    monkeypatch.setattr("perceptops.torch._proof._PROOFS", {})
    if tool == "onnx":
        needs_onnxruntime()
        torch.onnx.export(swapped, given, str(tmp_path / "layer.onnx"), dynamo=False)
        assert b"_TRT" in (tmp_path / "layer.onnx").read_bytes()
        return
    torch.compiler.reset()
    program = torch.export.export(swapped, given, strict=tool == "compile")
    assert "perceptops.deformable_attention" in program.graph_module.code
    torch.testing.assert_close(program.module()(*given), original(*given))


def test_the_forward_pass_sees_its_modules_variables_change(monkeypatch):
    original, given = InAFunction(), inputs()
    swapped = accelerated(original, 1)
    monkeypatch.setitem(globals(), "STRETCH", 0.5)
    torch.testing.assert_close(swapped(*given), original(*given))


def test_an_option_that_was_not_tried_goes_to_the_function():
    original, given = LAYERS["uneven"](), inputs()
    swapped = accelerated(original, 1)
    with pytest.warns(UserWarning, match="runs its own code"):
        assert torch.equal(swapped(*given, method="discrete"), original(*given, method="discrete"))


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (InAnAttribute(with_a_variable), "reads the variable `STRETCH`"),
        (InAnAttribute(with_an_option), "options holds state"),
        (WithUnevenPoints(functools.partial(by_level, method="discrete")), "`by_level` does more or other"),
    ],
)
def test_a_function_that_is_not_plain_sampling_is_declined(layer, reason):
    with pytest.warns(UserWarning, match=reason):
        assert perceptops.torch.accelerate(layer) == 0
