"""Detections in COCO's results format, with the ids of an annotations file."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perceptops._detection.found import Found
from perceptops._detection.saving import numbers
from perceptops._io.atomic import atomic_path
from perceptops._io.errors import Unsettled

_DIGITS = 7  # Of five bits each: enough for any count of pixels.
_KEPT_KEYS = ("images", "categories", "id", "file_name", "coco_url", "name", "height", "width")


class _Image(NamedTuple):
    id: int | str
    parts: tuple[str, ...] = ()  # Of its file's name.
    size: tuple[int, int] | None = None


def compress(counts: NDArray[Any]) -> str:
    """COCO's text for run lengths. From the fourth on, each is taken less the one two before it."""
    values = counts.astype(np.int64)
    values[3:] -= counts[1:-2]
    rest = values[:, None] >> 5 * np.arange(_DIGITS)
    goes_on = (rest < -16) | (rest > 15)
    is_written = np.hstack([np.ones((len(values), 1), bool), goes_on[:, :-1]])
    return str(((rest & 31) + 32 * goes_on + 48)[is_written].astype(np.uint8).tobytes().decode())


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).lower()


def _read_annotations(path: Path) -> tuple[dict[str, list[_Image]], list[tuple[int, str]]]:
    """The images by the last part of their names, and the categories' ids and names by rising id."""
    images = defaultdict(list)
    try:
        # The outlines, which are most of the file, are dropped as they are parsed.
        content = json.loads(
            path.read_bytes(),
            object_hook=lambda entry: {key: entry[key] for key in _KEPT_KEYS if key in entry},
        )
        for image in content["images"]:
            name = (
                image["coco_url"] if "coco_url" in image and "file_name" not in image else image["file_name"]
            )
            parts = PurePosixPath(name.replace("\\", "/")).parts
            size = (int(image["height"]), int(image["width"])) if "height" in image else None
            images[parts[-1]].append(_Image(image["id"], parts, size))
        return images, sorted((entry["id"], str(entry["name"])) for entry in content["categories"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path}: the file is damaged, or not COCO's annotations ({cause})") from error


def _category_ids(
    categories: Sequence[tuple[int, str]], names: Mapping[int, str], num_classes: int | None
) -> tuple[dict[int, int], str]:
    """Each class's category, and how that was told."""
    wanted = {_plain(name) for name in names.values()}
    by_name: dict[str, int] = {}
    for number, name in categories:
        if by_name.setdefault(_plain(name), number) != number and _plain(name) in wanted:
            raise ValueError(f"two categories of the annotations are named {name}")
    named = {index: by_name[_plain(name)] for index, name in names.items() if _plain(name) in by_name}
    if not names:
        if num_classes == len(categories):
            return dict(enumerate(number for number, _ in categories)), "in order"
        raise Unsettled("the model does not name its classes, so they fit no category", "pass `labels`")
    unmatched = [name for _, name in categories if _plain(name) not in wanted]
    if unmatched and (nameless := [name for index, name in names.items() if index not in named]):
        raise Unsettled(
            f"no category is named {nameless[0]}, and no class {unmatched[0]}",
            "pass `labels` that spell the classes as the annotations do",
        )
    return named, "by their names"


class CocoResults:
    """Collects the detections of pictures, from any threads, and then saves them in the pictures' order."""

    def __init__(
        self,
        pictures: Sequence[Path],
        annotations: Path | None,
        names: Mapping[int, str],
        num_classes: int | None,
    ) -> None:
        self._listed, self._categories, self._rule = None, None, "as class numbers"
        if annotations:
            self._listed, categories = _read_annotations(annotations)
            self._categories, self._rule = _category_ids(categories, names, num_classes)
        self._images = {path: self._image_of(path) for path in pictures}
        owners: dict[int | str, Path] = {}
        for path, image in self._images.items():
            if owners.setdefault(image.id, path) != path:
                raise ValueError(f"{owners[image.id]} and {path} would both have the image_id {image.id}")
        self._entries: dict[Path, list[str]] = {}
        self._left_out: dict[Path, int] = {}

    def _image_of(self, path: Path) -> _Image:
        if self._listed is None:
            if not re.fullmatch("[0-9]+", path.stem):
                raise Unsettled(
                    f"the name of {path} is no number, so it gives no image_id", "pass `annotations`"
                )
            return _Image(int(path.stem))
        found = self._listed.get(path.name, [])
        for depth, part in enumerate(reversed(path.absolute().parts), 1):
            if len(found) > 1:
                found = [image for image in found if image.parts[-depth:][:1] == (part,)] or found
        if len(found) != 1:
            raise ValueError(f"the annotations list {len(found) or 'no'} pictures named like {path}")
        return found[0]

    def add(self, path: Path, found: Found) -> None:
        image = self._images[path]
        if image.size and found.size and image.size != found.size:
            sizes = ["{1}x{0}".format(*size) for size in (found.size, image.size)]
            raise ValueError(f"the upright picture is {sizes[0]}, but the annotations say {sizes[1]}")
        entries = []
        boxes = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]])
        for row, index in enumerate(found.classes.tolist()):
            category = index if self._categories is None else self._categories.get(index)
            if category is None:
                continue
            entry = {"image_id": image.id, "category_id": category}
            fields: dict[str, Any] = {"bbox": numbers(boxes[row]), "score": numbers(found.scores[row])}
            if found.runs is not None:
                fields["segmentation"] = {"size": found.size, "counts": compress(found.runs[row])}
            if found.keypoints is not None:
                points = found.keypoints[row]
                fields["keypoints"] = numbers(
                    np.pad(points, [(0, 0), (0, 3 - points.shape[1])], constant_values=1).ravel()
                )
            entries.append(json.dumps(entry | fields))
        self._entries[path], self._left_out[path] = entries, len(found) - len(entries)

    def save(self, path: Path) -> str:
        """Writes the file, and says what it holds."""
        entries = [entry for picture in self._images for entry in self._entries.get(picture, ())]
        with atomic_path(path) as scratch:
            scratch.write_text("[\n" + ",\n".join(entries) + "\n]\n")
        left_out = sum(self._left_out.values())
        return f"COCO results: {len(entries):,}, with categories {self._rule}" + (
            f"; {left_out:,} more are of classes that the annotations lack" if left_out else ""
        )
