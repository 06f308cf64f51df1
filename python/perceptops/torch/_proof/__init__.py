"""Shows that other people's code computes what ours does, for as long as nobody changes it."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from perceptops.torch._proof.reach import Reach


class Proof(NamedTuple):
    reach: Reach
    """The code that it is about."""
    doubt: str | None
    """Why it failed."""
    replacement: Any = None
    """What to call instead, where the proof makes that."""


Prover = Callable[[Any], Proof]

_PROOFS: dict[tuple[Prover, Any], Proof] = {}


def proved(prover: Prover, subject: Any) -> Proof:
    """The proof about a class or a function as it is now. It is quick unless the code has been patched."""
    last = _PROOFS.get((prover, subject))
    if last and last.reach.is_unchanged():
        return last
    proof = _PROOFS[prover, subject] = prover(subject)
    if last and proof.doubt and not last.doubt:
        warnings.warn(f"accelerate: {subject} now runs its own code: {proof.doubt}.", stacklevel=2)
    return proof
