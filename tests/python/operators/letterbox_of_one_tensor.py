"""Letterbox as its node sees it."""

from operators import letterbox

sample = letterbox.sample
