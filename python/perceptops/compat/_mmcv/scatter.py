"""mmcv's dynamic scatter, in torch."""

import math

import torch
from torch import Tensor

from perceptops.compat._mmcv.arguments import widened

_REDUCTIONS = {"max": "amax", "sum": "sum", "mean": "mean"}


def dynamic_point_to_voxel_forward(feats: Tensor, coors: Tensor, reduce_type: str) -> list[Tensor]:
    """Gives the voxels' features and their rising coords, each point's voxel or -1, and the counts."""
    reduction = _reduction(reduce_type)
    inside = (coors >= 0).all(1).nonzero()[:, 0]
    cells = coors[inside]
    _, voxel, counts = torch.unique(_keys(cells), return_inverse=True, return_counts=True)

    voxel_coors = coors.new_empty(len(counts), coors.shape[1]).index_put_((voxel,), cells)
    kept = widened(feats.detach()[inside])
    reduced = kept.new_zeros(len(counts), kept.shape[1])
    reduced.scatter_reduce_(0, voxel[:, None].expand_as(kept), kept, reduction, include_self=False)
    voxel_of_point = coors.new_full((len(coors),), -1, dtype=torch.int32).index_put_((inside,), voxel.int())
    return [reduced.to(feats.dtype), voxel_coors, voxel_of_point, counts.int()]


def dynamic_point_to_voxel_backward(
    grad_feats: Tensor,
    grad_reduced_feats: Tensor,
    feats: Tensor,
    reduced_feats: Tensor,
    coors_idx: Tensor,
    reduce_count: Tensor,
    reduce_type: str,
) -> None:
    reduction = _reduction(reduce_type)
    inside = (coors_idx >= 0).nonzero()
    voxel = coors_idx[inside[:, 0]].long()
    gradient = grad_reduced_feats[voxel]
    if reduction == "mean":
        gradient = gradient / reduce_count[voxel, None]
    elif reduction == "amax":  # of equal points, the first takes the whole gradient
        largest = torch.where(feats[inside[:, 0]] == reduced_feats[voxel], inside, len(feats))
        first = largest.new_full(reduced_feats.shape, len(feats))
        first.scatter_reduce_(0, voxel[:, None].expand_as(largest), largest, "amin")
        gradient = torch.where(first[voxel] == inside, gradient, 0)
    grad_feats.zero_().index_put_((inside[:, 0],), gradient.to(grad_feats.dtype))


def _reduction(reduce_type: str) -> str:
    if reduce_type not in _REDUCTIONS:
        raise ValueError(
            f"dynamic_scatter: reduce_type: expected 'max', 'sum' or 'mean', got {reduce_type!r}"
        )
    return _REDUCTIONS[reduce_type]


def _keys(cells: Tensor) -> Tensor:
    """One number for each row, in the rows' order: torch sorts numbers far faster than rows."""
    keys = cells.new_zeros(len(cells), dtype=torch.int64)
    if len(cells):
        extents = [largest + 1 for largest in cells.amax(0).tolist()]
        if math.prod(extents) >= 2**63:
            raise ValueError(
                f"dynamic_scatter: coors: expected a grid below 2^63 cells, got one of {extents}"
            )
        for column, extent in zip(cells.T, extents, strict=True):
            keys = keys * extent + column
    return keys
