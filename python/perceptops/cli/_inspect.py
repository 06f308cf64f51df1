"""`perceptops inspect`."""

from perceptops.cli._batch import counted
from perceptops.cli._options import ModelArgument


def inspect(model: ModelArgument) -> None:
    """List a model's plugin nodes, whether perceptops serves them, and what `optimize` would rewrite."""
    from perceptops.onnx import _optimize
    from perceptops.onnx._model import files, graphs, plugins
    from perceptops.onnx._passes import declared_types, topk

    loaded = files.load(model)
    for title, values in (("input", graphs.real_inputs(loaded.graph)), ("output", loaded.graph.outputs)):
        for value in values:
            print(f"{title}: {graphs.describe_value(value)}")

    found = plugins.plugins_of(loaded)
    served = len(plugins.served_plugins_of(loaded))
    print(f"{counted(len(found), 'plugin node')}, {served} served" if found else "no plugin nodes")
    for plugin in found:
        node = plugin.node
        print(f"  {plugin.title}")
        print(f'    domain "{node.domain}", version "{plugin.version}", namespace "{plugin.namespace}"')
        print(f"    {plugin.verdict()}")

    for title, fault in declared_types.mend_types(loaded):
        print(f"{title}: {fault}. ONNX Runtime refuses that; `perceptops optimize` and `convert` mend it")
    for large in topk.large_topks_of(loaded):
        if large.k is not None:
            print(
                f"{large.title} has k = {large.k}, past TensorRT's limit of {topk.TENSORRT_MAX_K}: "
                "see `perceptops convert --topk`"
            )

    report = _optimize.optimize_in_place(loaded)
    for verb, notes in (("rewrite", report.rewritten), ("leave", report.left)):
        for title, text in notes:
            print(f"`perceptops optimize` would {verb} {title}: {text}")
