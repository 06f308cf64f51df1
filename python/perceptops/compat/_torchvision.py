"""Deformable DETR reads torchvision 0.10 to 0.49 as older than 0.5, and imports a name that is long gone."""

from types import ModuleType, SimpleNamespace


def mend(misc: ModuleType) -> None:
    vars(misc).setdefault("_NewEmptyTensorOp", SimpleNamespace(apply=lambda x, shape: x.new_empty(shape)))
