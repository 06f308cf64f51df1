"""Deformable attention spelled out in GridSample nodes, as exporters do it and in other ways."""

from dataclasses import dataclass

import numpy as np

from onnx_models import helper, make_model, onnx

HEADS, CHANNELS, QUERIES = 2, 3, 5


class Graph:
    """`graph.Add(a, b)` adds a node and gives its output. An operand that is no name becomes a constant."""

    def __init__(self, dtype):
        self.dtype, self.nodes, self.constants = dtype, [], {}

    def name_of(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.array(operand)
        name = f"c{len(self.constants)}"
        self.constants[name] = array.astype(self.dtype if array.dtype.kind == "f" else np.int64)
        return name

    def __getattr__(self, op_type):
        def add(*inputs, parts=0, **attributes):
            outputs = [f"v{len(self.nodes)}_{part}" for part in range(parts or 1)]
            self.nodes.append(
                helper.make_node(op_type, list(map(self.name_of, inputs)), outputs, **attributes)
            )
            return outputs if parts else outputs[0]

        return add


@dataclass
class Layer:
    sizes: tuple = ((4, 6), (3, 2), (1, 1))
    points: tuple = (2, 2, 2)
    reference: str = "points"  # Or "boxes", or "given" for locations that are an input.
    value: str = "cut first"  # Or "moved first", or "maps" for an input of any size for each level.
    join: str = "concat"  # Or "stack", "interleave", or "weigh first".
    total: str = "sum"  # Or "matmul", "two sums", or an Einsum's equation.
    softmax_axis: int = -1
    stretch: float = 1.0
    batch: object = 2
    dtype: type = np.float32
    sampler: tuple = ()

    def shapes(self, batch, sizes):
        samples = (batch, QUERIES, HEADS, sum(self.points))
        if self.value == "maps":
            shapes = {f"map{i}": (batch, HEADS * CHANNELS, *size) for i, size in enumerate(sizes)}
        else:
            shapes = {"value": (batch, sum(h * w for h, w in sizes), HEADS * CHANNELS)}
        width = {"points": (len(sizes), 2), "boxes": (1, 4)}.get(self.reference)
        shapes |= {"reference": (batch, QUERIES, *width)} if width else {}
        return shapes | {"offsets": (*samples, 2), "logits": samples}

    def feeds(self, batch=2, sizes=None):
        rng = np.random.default_rng(0)
        shapes = self.shapes(batch, sizes or self.sizes)
        return {name: rng.uniform(-0.2, 1.2, shape).astype(self.dtype) for name, shape in shapes.items()}

    def model(self):
        g = Graph(self.dtype)
        maps, sizes = self._maps(g)
        grid = g.Sub(g.Mul(2.0, self._locations(g, sizes)), 1.0)
        grid = g.Reshape(g.Transpose(grid, perm=[0, 2, 1, 3, 4]), [-1, QUERIES, sum(self.points), 2])
        grids = g.Split(grid, self.points, axis=2, parts=len(maps))
        samples = [g.GridSample(*pair, **dict(self.sampler)) for pair in zip(maps, grids, strict=True)]
        total = g.Reshape(self._total(g, samples), [-1, HEADS * CHANNELS, QUERIES])
        g.Relu(g.Transpose(total, perm=[0, 2, 1]))
        free = [(f"h{level}", f"w{level}") for level in range(len(maps))]
        shapes = self.shapes(self.batch, free if self.value == "maps" else self.sizes)
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        inputs = [helper.make_tensor_value_info(name, kind, shape) for name, shape in shapes.items()]
        output = helper.make_tensor_value_info(g.nodes[-1].output[0], kind, [self.batch, QUERIES, None])
        return make_model(g.nodes, inputs, [output], constants=g.constants, opset=17)

    def _maps(self, g):
        areas, levels = [h * w for h, w in self.sizes], range(len(self.sizes))
        if self.value == "maps":
            sizes = [g.Shape(f"map{level}", start=2) for level in levels]
            return [g.Reshape(f"map{i}", g.Concat([-1, CHANNELS], sizes[i], axis=0)) for i in levels], sizes
        if self.value == "cut first":
            ends = np.cumsum(areas)
            parts = [g.Slice("value", [ends[i] - areas[i]], [ends[i]], [1]) for i in levels]
            parts = [g.Transpose(part, perm=[0, 2, 1]) for part in parts]
        else:
            parts = g.Split(g.Transpose("value", perm=[0, 2, 1]), areas, axis=-1, parts=len(areas))
        return [g.Reshape(parts[i], [-1, CHANNELS, *self.sizes[i]]) for i in levels], self.sizes

    def _locations(self, g, sizes):
        if self.reference == "given":
            return "offsets"
        reference = g.Unsqueeze("reference", [2])
        if self.reference == "boxes":
            centre, size = g.Split(reference, axis=-1, parts=2)
            share = np.repeat(np.divide(1, self.points), self.points)[:, None]
            return g.Add(g.Mul(g.Mul(size, g.Mul("offsets", share)), 0.5 * self.stretch), centre)
        level = np.repeat(np.arange(len(sizes)), self.points)
        table = g.Gather(g.Gather(g.Reshape(g.Concat(*sizes, axis=0), [-1, 2]), [1, 0], axis=1), level)
        step = g.Div(g.Mul("offsets", self.stretch), g.CastLike(table, "offsets"))
        return g.Add(g.Gather(reference, level, axis=3), step)

    def _total(self, g, samples):
        weights = g.Transpose(g.Softmax("logits", axis=self.softmax_axis), perm=[0, 2, 1, 3])
        weights = g.Reshape(weights, [-1, 1, QUERIES, sum(self.points)])
        if self.join == "weigh first":
            parts = g.Split(weights, self.points, axis=3, parts=len(samples))
            return g.ReduceSum(g.Concat(*map(g.Mul, parts, samples), axis=3), [3])
        if self.join == "concat":
            joined = g.Concat(*samples, axis=-1)
        else:
            axis = 3 if self.join == "stack" else 4
            joined = g.Concat(*(g.Unsqueeze(one, [axis]) for one in samples), axis=axis)
            joined = g.Reshape(joined, [0, 0, 0, -1])
        if self.total == "matmul":
            by_query = g.MatMul(
                g.Transpose(joined, perm=[0, 2, 1, 3]), g.Transpose(weights, perm=[0, 2, 3, 1])
            )
            return g.Transpose(by_query, perm=[0, 2, 1, 3])
        if "->" in self.total:
            return g.Einsum(joined, g.Squeeze(weights, [1]), equation=self.total)
        terms = g.Mul(joined, weights)
        if self.total == "two sums":
            terms = g.ReduceSum(g.Reshape(terms, [0, 0, 0, len(samples), -1]), [4], keepdims=0)
        return g.ReduceSum(terms, [-1], keepdims=0)


def op_types(model):
    """Of every node, in subgraphs and functions too."""
    bodies, found = [model.graph, *model.functions], []
    for body in bodies:
        found += [node.op_type for node in body.node]
        bodies += [a.g for node in body.node for a in node.attribute if a.type == onnx.AttributeProto.GRAPH]
    return found
