"""`optimize` believes nothing that a runtime does not check, and its time grows with the nodes."""

import itertools

import numpy as np
import pytest

import perceptops
from attention_graphs import Layer, op_types
from onnx_models import assert_outputs, onnx, parsed, run_model

RNG = np.random.default_rng(0)
ONE_LEVEL = """g (float[{maps}] x, float[{grid}] grid, float[{weights}] w) => (float[?,4,?] y)
    <int64[1] last = {{-1}}>
    {{ s = GridSample(x, grid) t = Mul(s, w) y = ReduceSum<keepdims = 0>(t, last) }}"""


def uniform(**shapes):
    return {name: RNG.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}


def rewritten(model, old):
    optimized, report = perceptops.onnx.optimize(model, device="cuda")
    assert old not in op_types(optimized), report
    return optimized


@pytest.mark.parametrize(
    "source",
    [
        """q = QuantizeLinear(s, c, z) r = com.microsoft.QLinearSigmoid(q, c, z, c, z)
            d = DequantizeLinear(r, c, z)""",
        "d = com.microsoft.Trilu(s)",
        """d = Loop(once, , s) <body = turn (int64 at, bool go, float[1,1,10] held) =>
            (bool more, float[1,1,10] next) { more = Identity(go) next = Abs(held) }>""",
    ],
    ids=["quantised", "an unknown node", "a loop"],
)
def test_a_stale_shape_loses_no_box(source):
    text = """g (float[1,a,4] x, float[1,1,a] s) => (int64[?,3] y)
        <int64[1] k = {100}, float[1] t = {0.5}, float c = {0.004}, uint8 z = {0}, int64 once = {1},
        float[1,1,10] d>"""
    model = parsed(text + f"{{ {source} y = NonMaxSuppression(x, d, k, t) }}", "com.microsoft")
    feeds = {"x": np.float32(np.arange(50)[None, :, None] * 10 + [0, 0, 5, 5])} | uniform(s=(1, 1, 50))
    (rows,) = run_model(rewritten(model, "NonMaxSuppression"), feeds)
    assert sorted(rows[:, 2]) == list(range(50))


def test_a_stale_shape_fixes_no_k():
    model = parsed(
        """g (float[n,n] x) => (float[?,?] v) <float[9000,9000] y>
        { y = com.microsoft.Trilu(x) k = Shape<start = 1>(y) v, i = TopK(y, k) }""",
        "com.microsoft",
    )
    assert perceptops.onnx.optimize(model)[1].left[0].text == "its k is not a constant"


@pytest.mark.parametrize(
    ("images", "queries", "weighed"),
    [
        (2, 6, (2, 6)),
        (2, 6, (1, 6)),
        (2, 6, (2, 1)),
        (1, 1, (3, 5)),
        (2, 0, (2, 0)),
        (2, 0, (1, 1)),
        (0, 6, (0, 6)),
    ],
    ids=str,
)
def test_extents_of_one_name_may_differ_or_be_zero(images, queries, weighed):
    model = parsed(ONE_LEVEL.format(maps="n,4,n,n", grid="n,n,3,2", weights="n,1,n,3"))
    feeds = uniform(x=(images, 4, 8, 16), grid=(images, queries, 3, 2), w=(weighed[0], 1, weighed[1], 3))
    honest = parsed(ONE_LEVEL.format(maps="?,4,?,?", grid="?,?,3,2", weights="?,1,?,3"))
    assert_outputs(run_model(rewritten(model, "GridSample"), feeds), run_model(honest, feeds))


@pytest.mark.parametrize("layer", [Layer(batch="n"), Layer(batch="n", value="maps", reference="boxes")])
@pytest.mark.parametrize("shared", ["reference", "offsets"])
def test_an_input_that_all_images_share(layer, shared):
    model, feeds = layer.model(), layer.feeds(3)
    for value in model.graph.input:  # The runtime itself would trust the names when it shares buffers.
        value.type.tensor_type.shape.dim[0].Clear()
    optimized = rewritten(model, "GridSample")
    assert "PerceptopsFusedDeformableAttention" in op_types(optimized)
    feeds[shared] = feeds[shared][:1]
    assert_outputs(run_model(optimized, feeds), run_model(model, feeds))


@pytest.mark.parametrize(
    "k",
    [
        "n = Shape(c) k = Min(n, one)",
        "first = Slice(c, zero, one) k = Shape(first)",
        "last = Slice(c, back, far) k = Shape(last)",
        "n = Shape(c) any = Greater(n, zero) k = Where(any, one, zero)",
        "n = Shape(c) none = Equal(n, zero) k = Where(none, zero, one)",
    ],
)
@pytest.mark.parametrize("source", ["m = Greater(x, t) c = Compress(x, m)", "c = Neg(x)"])
def test_the_best_of_nothing(source, k):
    model = parsed(f"""g (float[n] x) => (float[?] v, int64[?] i)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] back = {{-1}}, int64[1] far = {{9999999999}},
        float t = {{0.5}}> {{ {source} {k} v, i = TopK(c, k) }}""")
    optimized, _ = perceptops.onnx.optimize(model)
    for x in ([], [0.1], [0.7, 0.9]):
        feeds = {"x": np.float32(x)}
        assert_outputs(run_model(optimized, feeds), run_model(model, feeds))


def test_a_branch_for_no_boxes_is_not_taken_for_dead():
    model = parsed("""g (float[n] x, float[9000] s) => (float[?] v) <int64 zero = {0}> {
        size = Size(x) none = Equal(size, zero)
        k = If(none) <then_branch = a () => (int64[1] few) { few = Constant<value = int64[1] {2}>() },
            else_branch = b () => (int64[1] many) { many = Constant<value = int64[1] {9}>() }>
        v, i = TopK(s, k) }""")
    assert run_model(perceptops.onnx.optimize(model)[0], uniform(x=(0,), s=(9000,)))[0].shape == (2,)


def test_what_a_branch_demands_does_not_hold_outside_it():
    """Only where the branch runs must the batch be 9."""
    model = parsed("""g (bool flag, float[n,4,5,5] x, float[9,2,2,2] grid, float[9000] s) => (float[?] v) {
        total = If(flag) <then_branch = a () => (float[1] some) {
            z = GridSample(x, grid) sum = ReduceSum(z)
            one = Constant<value = int64[1] {1}>() some = Reshape(sum, one)
        }, else_branch = b () => (float[1] none) { none = Constant<value = float[1] {0}>() }>
        t = Add(s, total) k = Shape<end = 1>(x) v, i = TopK(t, k) }""")
    feeds = uniform(x=(3, 4, 5, 5), grid=(9, 2, 2, 2), s=(9000,)) | {"flag": np.array(False)}
    assert run_model(perceptops.onnx.optimize(model)[0], feeds)[0].shape == (3,)


def pyramid(repeats):
    """EfficientDet's neck, in which each level's size depends on those of all the others."""
    lines, numbers = [], itertools.count()

    def add(node):
        lines.append(f"{(name := f'v{next(numbers)}')} = {node}")
        return name

    def down(x):
        return add(f"MaxPool<kernel_shape = [3,3], pads = [1,1,1,1], strides = [2,2]>({x})")

    maps = list(itertools.accumulate(range(3), lambda x, _: down(x), initial=down("x")))
    for _ in range(repeats):
        for level in (2, 1, 0):
            maps[level] = add(f"Add({maps[level]}, {add(f'Resize({maps[level + 1]}, , by)')})")
        for level in (1, 2, 3):
            maps[level] = add(f"Add({maps[level]}, {down(maps[level - 1])})")
    return " ".join(lines), maps[0]


def squares(repeats, step):
    """Each step multiplies a size by itself."""
    lines = ["s0 = Shape<start = 2>(x)"]
    lines += [f"a{at} = Add(s{at}, {step}) s{at + 1} = Mul(s{at}, a{at})" for at in range(repeats)]
    return " ".join([*lines, f"last = ConstantOfShape(s{repeats})"]), "last"


@pytest.mark.parametrize(
    "nodes", [pyramid(12), squares(40, "k"), squares(40, "zero")], ids=["a pyramid", "sums", "powers"]
)
def test_sizes_do_not_grow_with_the_depth_of_a_model(nodes):
    from perceptops.onnx._model import files
    from perceptops.onnx._shapes import Facts

    model = parsed(f"""g (float[b,1,h,w] x) => (float[b,5] v)
        <int64[1] k = {{5}}, int64[1] zero = {{0}}, float[4] by = {{1,1,2,2}}>
        {{ {nodes[0]} f = Flatten({nodes[1]}) v, i = TopK(f, k) }}""")
    loaded = files.from_proto(model)
    facts = Facts(loaded)
    known = [facts.of(node.outputs[0]) for node in loaded.graph]
    assert max(len(str((fact.shape, fact.contents))) for fact in known) < 10_000
    rewritten(model, "TopK")


def test_attention_on_a_deep_pyramid():
    nodes, maps = pyramid(4)
    model = parsed(f"""g (float[b,4,h,w] x, float[b,6,3,2] grid) => (float[b,4,6] y)
        <int64[1] last = {{-1}}, float[4] by = {{1,1,2,2}}, float[3] w = {{1,2,3}}>
        {{ {nodes} s = GridSample({maps}, grid) t = Mul(s, w) y = ReduceSum<keepdims = 0>(t, last) }}""")
    optimized, feeds = rewritten(model, "GridSample"), uniform(x=(2, 4, 32, 48), grid=(2, 6, 3, 2))
    onnx.checker.check_model(optimized)
    assert_outputs(run_model(optimized, feeds), run_model(model, feeds))
