"""The one way from a function to its operator."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from perceptops._call.conversions import converted
from perceptops._call.gather import gather, is_torch_tensor, library_of
from perceptops._call.library import Positions, first_of
from perceptops._call.numpy import NUMPY
from perceptops._call.targets import deliver, unwritten


def call(
    name: str,
    inputs: list[Any],
    attributes: dict[str, Any],
    out: Sequence[Any] | None = None,
    batchless: Positions = (),
    squeezed: Positions = (),
    otherwise: Callable[[list[Any], dict[str, Any]], list[Any] | None] | None = None,
) -> list[Any]:
    """Runs an operator of the table where its inputs live, and gives its outputs in the inputs' library.

    The short way is one trip into C++. It declines whatever it cannot read in place, whatever torch wants to
    see, and every mistake. The long way copies, goes through torch's dispatcher, and words the errors.

    Args:
        inputs: The caller's objects, in the order of the operator's inputs. An optional one may be None, or
            be left off the end.
        out: For each output, None or the caller's tensor to write it to.
        batchless: The inputs that lack their batch axis. If the first is one, the outputs lose theirs.
        squeezed: The outputs that lose a last axis of length one.
        otherwise: Gets the gathered inputs and the attributes of a call that the short way has declined,
            before any input is rounded. It gives the call's results by other means, or None for the long way.
    """
    targets = None if out is None else list(out)
    # A small call takes a microsecond or two, so the usual ones are tried before the inputs are gathered.
    if type(inputs[0]) is type(inputs[-1]) is np.ndarray:
        is_tried, outputs = True, NUMPY.run_short(name, inputs, attributes, targets, batchless, squeezed)
    elif is_torch_tensor(inputs[0]):
        import perceptops._call.torch.library

        run_short = perceptops._call.torch.library.TorchLibrary.run_short
        is_tried, outputs = True, run_short(name, inputs, attributes, targets, batchless, squeezed)
    else:
        is_tried, outputs = False, None
    if outputs and (targets is None or not unwritten(name, outputs, targets)):
        return outputs

    gathered = gather(name, inputs)
    library = library_of(first_of(gathered))
    # torch.compile closes the short way, and in older releases cannot tell whether two lists are one.
    if not outputs and library.has_short_way() and (gathered is not inputs or not is_tried):
        outputs = library.run_short(name, gathered, attributes, targets, batchless, squeezed)
    if not outputs and otherwise is not None:
        outputs = otherwise(gathered, attributes)
        if outputs and targets is None:
            return outputs
    if not outputs:
        arrays = converted(library, name, gathered, attributes, batchless)
        arrays = library.readable(name, arrays, attributes, batchless)
        if library.has_short_way() and arrays is not gathered:
            outputs = library.run_short(name, arrays, attributes, targets, batchless, squeezed)
        outputs = outputs or library.run(name, arrays, attributes, targets, batchless, squeezed)
    return library.give(outputs) if targets is None else deliver(library, name, outputs, targets)
