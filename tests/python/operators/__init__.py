"""One file for each operator, under the operator's name.

`sample_calls` finds them, and the tests of every array library and host loop over them. A file defines:

- `sample(rng, batch, size, dtype)`, which gives a valid call: NumPy arrays in the order of the operator's
  inputs, and attributes by the operator's names. `dtype` is for the inputs that may have 16 bits.
- `reference(...)`, if there is a public function of that name. It has the function's signature and results,
  in plain NumPy. Whatever feeds a comparison is float32. The rest is float64, rounded once at the end.
- `function(*inputs, **attributes)`, only if the public function does not take a sample as it is. It makes
  that call, and `reference` then has this signature.
- `DEPLOYED`, if a node's workspace depends on its sizes. For each node it lists calls of real models: changes
  to the sample's attributes, and the inputs' types and shapes. The release guard records their workspace.
- `TOLERANCE`, only if floats may differ from the reference's by more than 5e-5.
"""

import numpy as np

RANGE = [0.0, -4.0, -3.0, 8.0, 4.0, 1.0]


def quiet(function):
    """NaNs and infinities are ordinary input."""
    return np.errstate(all="ignore")(function)


def logistic(x):
    return 1 / (1 + np.exp(-x.astype(np.float64)))
