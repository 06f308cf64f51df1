"""NumPy's own formats, never unpickled."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAGIC = (b"\x93NUMPY", b"PK\x03\x04", b"PK\x05\x06")  # An array, an archive, an empty archive.


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays of a .npz file by name, or the one of a .npy file under the file's stem."""
    with path.open("rb") as file:
        if not file.read(8).startswith(_MAGIC):
            raise ValueError("not a NumPy .npy or .npz file: write it with numpy.save or numpy.savez")
        file.seek(0)
        try:
            loaded = np.load(file, allow_pickle=False)
            members = {path.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            if "allow_pickle" in str(error):
                raise ValueError(
                    "holds pickled Python objects, which are never loaded: save arrays of numbers instead"
                ) from error
            raise ValueError(f"the file is cut off or damaged ({error})") from error
    arrays = {name: member for name, member in members.items() if isinstance(member, np.ndarray)}
    if not arrays:
        raise ValueError("holds no NumPy array: write it with numpy.save or numpy.savez")
    return arrays


def expect_numbers(name: str, array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind not in "fiu":
        raise ValueError(f"{name} holds {array.dtype}, where real numbers are expected")
    return array
