"""Heads of a 128x96 YOLOv8 with two classes and three planted boxes, of which NMS keeps two."""

import numpy as np

SIZE = (128, 96)
CELLS = np.float32([(x, y, step) for step in (8, 16, 32) for y, x in np.ndindex(96 // step, 128 // step)])
KEPT = [40, 200]
# Anchor 41 repeats anchor 40, whose second class counts only if every class does.
PLANTED = {40: (40, 40, 32, 16, 0.9, 0.5), 41: (41, 40, 32, 16, 0.8, 0), 200: (96, 56, 16, 32, 0, 0.7)}
CORNERS = np.float32([[24, 32, 56, 48], [88, 40, 104, 72]])
ANGLE = -0.5


def extras(task):
    """Those of every anchor, [A,E]."""
    centres = (CELLS[:, :2] + 0.5) * CELLS[:, 2:]
    if task == "pose":
        return np.hstack([np.c_[centres + step, np.full(len(CELLS), 0.75)] for step in range(5)])
    if task == "segment":
        weights = np.random.default_rng(0).normal(size=(len(CELLS), 32))
        weights[KEPT, :2] = [(1, 0), (0, 1)]
        return weights
    return np.full((len(CELLS), int(task == "obb")), ANGLE)


def prototypes():
    """The first is set left of x = 40, and the second below y = 56."""
    maps = np.zeros((1, 32, 24, 32), np.float32)
    maps[0, 0], maps[0, 1] = np.where(np.arange(32) < 10, 1, -1), np.where(np.arange(24) < 14, -1, 1)[:, None]
    return maps


def head(task):
    """[1,4+2+E,A]"""
    rows = np.c_[
        (CELLS[:, :2] + 0.5) * CELLS[:, 2:], CELLS[:, 2:], CELLS[:, 2:], np.full((len(CELLS), 2), 0.01)
    ]
    rows[list(PLANTED)] = list(PLANTED.values())
    return np.hstack([rows, extras(task)]).T[None].astype(np.float32)


def mask_of(record):
    """Decodes COCO's run lengths."""
    counts, (height, width) = record["mask"]["counts"], record["mask"]["size"]
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(width, height).T


def assert_planted(found, task, scale=1, shift=(0, 0)):
    """The records of a picture in which a pixel of the input lies at pixel * scale + shift."""

    def moved(points):
        return np.reshape(points, (-1, 2)) * scale + shift

    assert [(each["class"], each["score"]) for each in found] == [(0, 0.9), (1, 0.7)]
    if task == "obb":
        expected = [[*moved(PLANTED[at][:2])[0], *np.multiply(PLANTED[at][2:4], scale), ANGLE] for at in KEPT]
        np.testing.assert_allclose([each["rotated_box"] for each in found], expected)
        return
    np.testing.assert_allclose([each["box"] for each in found], moved(CORNERS).reshape(2, 4))
    for each, anchor, inside in zip(found, KEPT, ([24, 32, 40, 48], [88, 56, 104, 72]), strict=True):
        if task == "pose":
            planted, keypoints = extras(task)[anchor].reshape(5, 3), np.array(each["keypoints"])
            np.testing.assert_allclose(keypoints, np.c_[moved(planted[:, :2]), planted[:, 2]])
        if task == "segment":
            left, top, right, bottom = moved(inside).ravel().astype(int)
            expected = np.zeros(each["mask"]["size"], bool)
            expected[top:bottom, left:right] = True
            np.testing.assert_array_equal(mask_of(each), expected)
