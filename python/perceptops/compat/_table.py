"""The modules whose imports we answer. A file of ours is imported only then, as it needs torch."""

from typing import NamedTuple


class StandIn(NamedTuple):
    title: str
    """How the user is told. Stand-ins with one title share one line."""
    source: str | None = None
    """The file whose `__all__` is served. Every other name imports, and raises when it is called."""
    can_be_forced: bool = False
    only_for: str | None = None
    """It is offered only once this package is imported, so that others still see it as missing."""


_OPENPCDET = "OpenPCDet's extensions"

STAND_INS = {
    "MultiScaleDeformableAttention": StandIn("the attention extension", "_attention", can_be_forced=True),
    "groundingdino._C": StandIn("Grounding DINO's extension", "_attention", can_be_forced=True),
    "mmcv._ext": StandIn("mmcv's extension", "_mmcv", can_be_forced=True),
    "pcdet.ops.iou3d_nms.iou3d_nms_cuda": StandIn(_OPENPCDET, "_iou3d_nms", can_be_forced=True),
    "pcdet.ops.roiaware_pool3d.roiaware_pool3d_cuda": StandIn(_OPENPCDET, "_roiaware", can_be_forced=True),
    "pcdet.ops.roipoint_pool3d.roipoint_pool3d_cuda": StandIn(_OPENPCDET),
    "pcdet.ops.pointnet2.pointnet2_batch.pointnet2_batch_cuda": StandIn(_OPENPCDET),
    "pcdet.ops.pointnet2.pointnet2_stack.pointnet2_stack_cuda": StandIn(_OPENPCDET),
    "pcdet.ops.bev_pool.bev_pool_ext": StandIn(_OPENPCDET),
    "pcdet.ops.ingroup_inds.ingroup_inds_cuda": StandIn(_OPENPCDET),
    "pcdet.version": StandIn(_OPENPCDET, "_pcdet_version"),
    "spconv": StandIn("spconv's voxel generator", "_spconv", only_for="pcdet"),
}

# Python modules that load as they are, and are then handed to the `mend` of a file of ours.
MENDS = {
    "mmcv.ops.diff_iou_rotated": "_mmcv.diff_iou",
    "torchvision.ops.misc": "_torchvision",
}
