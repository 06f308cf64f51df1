"""Finds, reads and writes pictures."""

import struct
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import (
    Image,
    ImageFile,
    ImageOps,
    MpoImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    UnidentifiedImageError,
)

from perceptops._io.atomic import atomic_path
from perceptops._io.errors import Unsettled

Image.init()
# Pillow recognises these, but reads them only through another program, or not at all.
_FORMATS = [name for name in Image.ID if name not in ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")]
PICTURE_SUFFIXES = tuple(
    suffix
    for suffix, name in Image.registered_extensions().items()
    if name in (*_FORMATS, "MPO") and suffix != ".pcd"  # That is far more often a point cloud.
)

_SUBFILE_TYPE = 254
_REDUCED_OR_MASK = 0b101
_MP_ENTRIES = 0xB002
_FILTER_UP = 2
_EIGHT_BIT_RGB = bytes([8, 2, 0, 0, 0])


def picture_stems(head: Path) -> list[str]:
    """What a head's picture may be called, likeliest first: yolox_street, then street."""
    words = head.stem.split("_")
    return ["_".join(words[first:]) for first in range(len(words))]


def picture_of(head: Path, image: Path | None) -> Path | None:
    """The picture named, or the head's own in the folder named, or else its namesake beside it."""
    if image and not image.is_dir():
        return image
    folder, stems = (image, picture_stems(head)) if image else (head.parent, [head.stem])
    names = (
        stem + suffix for stem in stems for known in PICTURE_SUFFIXES for suffix in (known, known.upper())
    )
    found = next((folder / name for name in names if (folder / name).is_file()), None)
    if image and not found:
        raise Unsettled(f"{image} holds no picture named {head.stem}", "pass another `image`")
    return found


def is_picture(path: Path) -> bool:
    """Whether Pillow opens the file, whatever its name."""
    try:
        with Image.open(path, formats=_FORMATS):
            return True
    except Image.DecompressionBombError:
        return True  # Reading it gives the reason.
    except (OSError, ValueError):
        return False


def _open(path: Path) -> ImageFile.ImageFile:
    try:
        return Image.open(path, formats=_FORMATS)
    except UnidentifiedImageError as error:
        raise ValueError(f"{path}: the file is damaged, or no kind of picture that can be read") from error
    except Image.DecompressionBombError as error:
        raise ValueError(f"{path}: {error}") from error


def _is_page(frame: Image.Image) -> bool:
    """Files also keep thumbnails, gain maps, masks and layers as frames."""
    if isinstance(frame, TiffImagePlugin.TiffImageFile):
        return not frame.tag_v2.get(_SUBFILE_TYPE, 0) & _REDUCED_OR_MASK
    if isinstance(frame, MpoImagePlugin.MpoImageFile) and frame.mpinfo:
        return "Multi-Frame" in frame.mpinfo[_MP_ENTRIES][frame.tell()]["Attribute"]["MPType"]
    return frame.format != "PSD"


def as_rgb(image: Image.Image, name: object = "the picture", stored_as: str | None = None) -> Image.Image:
    """With 8 bits a channel."""
    if image.mode.startswith("I;16") or (image.mode, stored_as or image.format) == ("I", "PPM"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))  # Pillow would clip these at 255.
    if image.mode in ("I", "F"):
        raise ValueError(f"{name}: 32-bit pixels have no known range: save it with 8 or 16 bits")
    return image if image.mode == "RGB" else image.convert("RGB")


def _upright_rgb(frame: Image.Image, path: Path) -> Image.Image:
    return as_rgb(ImageOps.exif_transpose(frame), path, frame.format)


def read_pages(path: Path) -> Iterator[Image.Image]:
    """Each page of a picture, or each frame of an animation: upright, in 8-bit RGB."""
    with _open(path) as stored:
        yield _upright_rgb(stored, path)
        for number in range(1, getattr(stored, "n_frames", 1)):
            stored.seek(number)
            if _is_page(stored):
                yield _upright_rgb(stored, path)


def open_picture(path: Path) -> Image.Image:
    """The one page of a picture."""
    first, *others = islice(read_pages(path), 2)
    if others:
        raise ValueError(f"{path}: the file has several pages, where one picture is expected")
    return first


def save_picture(image: Image.Image, path: Path) -> None:
    """Writes an RGB picture as PNG, each row less the one above it.

    Pillow tries every filter on every row, which alone takes longer than a small detector.
    """
    pixels = np.asarray(image).reshape(image.height, 3 * image.width)
    rows = np.full((image.height, 1 + 3 * image.width), _FILTER_UP, np.uint8)
    rows[0, 1:] = pixels[0]
    np.subtract(pixels[1:], pixels[:-1], out=rows[1:, 1:])
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        PngImagePlugin.putchunk(file, b"IHDR", struct.pack(">II", *image.size), _EIGHT_BIT_RGB)
        PngImagePlugin.putchunk(file, b"IDAT", packer.compress(rows.data), packer.flush())
        PngImagePlugin.putchunk(file, b"IEND")
