"""Our operator in the place of a function that samples, with that function's arguments."""

import functools
import inspect
import math
import warnings
from typing import Any

from torch import Tensor

from perceptops._api import deformable_attention
from perceptops._call.torch.private import constant_when_compiled
from perceptops.torch._attention.levels import level_tables, table_of
from perceptops.torch._attention.trial import LAYOUTS, agrees, hidden_input
from perceptops.torch._proof import Proof, proved
from perceptops.torch._proof.reach import Reach, codes_in, instructions, is_basic, rebound
from perceptops.torch._swapping import is_for_a_kernel

# What a function's required arguments may mean, by their number. The trial shows whether they do.
_ROLES = {
    4: ("value", "shapes", "locations", "weights"),
    5: ("value", "shapes", "locations", "weights", "points"),
    8: ("self", "value", "shapes", "sizes", "starts", "locations", "weights", "step"),
}
_OPTIONAL_ROLES = {"value_spatial_shapes_hw": "sizes"}
_RANKS = ((6, 5), (6, 4), (5, 4))  # of the locations and the weights, with or without an axis for the levels


def calls_grid_sample(function: Any) -> bool:
    function = function.func if isinstance(function, functools.partial) else function
    codes = codes_in(function.__code__) if inspect.isfunction(function) else ()
    return any("grid_sample" in (*code.co_names, *code.co_varnames) for code in codes)


class Sampler:
    """A call in a form that has passed the trial runs our operator. Any other goes to the function."""

    def __init__(self, function: Any) -> None:
        self.function = function
        specs = inspect.signature(function).parameters
        self._names = tuple(specs)
        required = [name for name, spec in specs.items() if spec.default is spec.empty]
        self._roles = dict(zip(required, _ROLES.get(len(required), ()), strict=False))
        self._roles |= {name: role for name, role in _OPTIONAL_ROLES.items() if name in specs}
        self.options = {name: specs[name].default for name in specs.keys() - {*required, *self._roles}}
        self._layout = ""
        self._ranks: list[tuple[int, int]] = []

    def passes_trial(self) -> bool:
        def theirs(given: dict[str, Any]) -> Any:
            return self.function(**{name: given.get(role) for name, role in self._roles.items()})

        has_points = "points" in self._roles.values()
        for layout in LAYOUTS:
            self._layout = layout
            self._ranks = [x for x in _RANKS if agrees(theirs, self._attend, layout, x, has_points)]
            if self._ranks:
                return True
        return False

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        named = dict(zip(self._names, arguments, strict=False), **named)
        given: dict[str, Any] = {role: named.get(name) for name, role in self._roles.items()}
        options = [name for name in named if name not in self._roles]
        locations, weights = given["locations"], given["weights"]
        if any(name not in self.options or named[name] != self.options[name] for name in options):
            _say_untried(self.function)
        elif (
            (locations.ndim, weights.ndim) in self._ranks
            and is_for_a_kernel(weights)
            and _holds(self.function)
        ):
            return self._attend(given)
        return self.function(**named)

    def _attend(self, given: dict[str, Any]) -> Tensor:
        value = LAYOUTS[self._layout][1](given["value"])
        shapes, starts = level_tables(value, given.get("sizes"), given["shapes"], given.get("starts"))
        if (points := given.get("points")) and len({*points}) > 1:
            # A level that has more points than another is listed several times.
            share = math.gcd(*points)
            rows = table_of([level for level, n in enumerate(points) for _ in range(n // share)], value)
            shapes, starts = shapes[rows], starts[rows]
        axes = *given["weights"].shape[:3], shapes.shape[0], -1
        locations, weights = given["locations"].reshape(*axes, 2), given["weights"].reshape(axes)
        return deformable_attention(value, shapes, starts, locations, weights).flatten(2)

    def __reduce__(self) -> tuple[Any, ...]:
        return sampler_or_itself, (self.function,)


def sampler_or_itself(function: Any) -> Any:
    """Pickled models name this function. The code that they name may have changed, so it is checked again."""
    return proved(prove_sampler, function).replacement or function


@constant_when_compiled
def _holds(function: Any) -> bool:
    return not proved(prove_sampler, function).doubt


@constant_when_compiled
def _say_untried(function: Any) -> None:
    warnings.warn(
        f"accelerate: {function} runs its own code, since its options are not the default.", stacklevel=3
    )


def prove_sampler(function: Any) -> Proof:
    plain = function.func if isinstance(function, functools.partial) else function
    reach = Reach().follow(plain.__name__, plain)
    sampler = Sampler(function)
    if doubt := hidden_input(reach, sampler.options):
        return Proof(reach, doubt)
    if sampler.passes_trial():
        return Proof(reach, None, sampler)
    return Proof(reach, f"`{plain.__name__}` does more or other than plain deformable attention")


def prove_own_forward(original: Any) -> Proof:
    """The replacement is a copy of `forward` that calls a sampler, or is one if `forward` samples."""
    reach, forward = Reach().follow_method(original, "forward"), original.forward
    inner = inspect.unwrap(forward)
    steps = instructions(inner) if inspect.isfunction(inner) else []
    named = {x.argval: inner.__globals__.get(x.argval) for x in steps if x.opname == "LOAD_GLOBAL"}
    proofs = {
        name: proved(prove_sampler, x)
        for name, x in named.items()
        if calls_grid_sample(x) and not is_basic(x)
    }
    if any(step.opname == "STORE_GLOBAL" for step in steps):
        return Proof(reach, "its `forward` sets a global variable")
    if samplers := {name: proof.replacement for name, proof in proofs.items() if not proof.doubt}:
        return Proof(reach, None, rebound(forward, samplers))
    if proofs or calls_grid_sample(forward):
        proof = next(iter(proofs.values())) if proofs else proved(prove_sampler, forward)
        return proof._replace(reach=reach)
    return Proof(reach, "no function or child of it samples with `grid_sample`")
