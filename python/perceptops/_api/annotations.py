"""Types that the functions' signatures share."""

from collections.abc import Sequence
from typing import Any, TypeVar

from numpy.typing import NDArray

Array = TypeVar("Array")
Numbers = Sequence[float] | NDArray[Any]
