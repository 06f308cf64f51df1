"""Finds, reads and writes pictures."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from perceptops._io.atomic import atomic_path
from perceptops._io.errors import Unsettled

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff")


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


def open_picture(path: Path) -> Image.Image:
    """Upright, in 8-bit RGB."""
    try:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
    except UnidentifiedImageError as error:
        raise ValueError(f"{path}: the file is damaged, or no kind of picture that can be read") from error
    if image.mode.startswith("I;16"):  # Pillow would clip these at 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise ValueError(f"{path}: 32-bit pixels have no known range: save it with 8 or 16 bits")
    return image.convert("RGB")


def save_picture(image: Image.Image, path: Path) -> None:
    with atomic_path(path) as scratch:
        image.save(scratch)
