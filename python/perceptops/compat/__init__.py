"""Stands in for the compiled extensions of Deformable DETR, Grounding DINO, mmcv and OpenPCDet.

Importing it changes nothing. Call `install`, or start a program with `python -m perceptops.compat`.
"""

from perceptops.compat._imports import install

__all__ = ["install"]
