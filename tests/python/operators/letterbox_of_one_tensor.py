"""Letterbox as its node sees it."""

from operators import letterbox

sample = letterbox.sample

DEPLOYED = {
    "PerceptopsLetterbox": [
        ({"size": [640, 640], "resample": resample}, [("float16", [8, 1080, 1920, 3])]) for resample in (0, 1)
    ]
}
