"""The one way from a function to its operator."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from perceptops._call.conversions import converted
from perceptops._call.gather import gather, library_of
from perceptops._call.library import Positions, first_of
from perceptops._call.numpy import NUMPY
from perceptops._call.targets import deliver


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
    # This test spares small NumPy calls a fifth of their time.
    is_numpy = type(inputs[0]) is type(inputs[-1]) is np.ndarray and out is None
    if is_numpy and (outputs := NUMPY.run_short(name, inputs, attributes, None, batchless, squeezed)):
        return outputs

    inputs = gather(name, inputs)
    library = library_of(first_of(inputs))
    targets = None if out is None else list(out)
    outputs = library.run_short(name, inputs, attributes, targets, batchless, squeezed)
    if not outputs and otherwise and (outputs := otherwise(inputs, attributes)) and targets is None:
        return outputs
    if not outputs:
        arrays = converted(library, name, inputs, attributes, batchless)
        if arrays is not inputs:
            outputs = library.run_short(name, arrays, attributes, targets, batchless, squeezed)
        outputs = outputs or library.run(name, arrays, attributes, targets, batchless, squeezed)
    return library.give(outputs) if targets is None else deliver(library, name, outputs, targets)
