"""What a user would run without perceptops, each written the fastest way that we know."""

from . import attention, concat, geometry, lidar, nms, pictures, pillars, topk, voxelize
from .peer import Peer

PEERS: dict[str, list[Peer]] = {
    "nms": nms.PEERS,
    "topk": topk.PEERS,
    "deformable_attention": attention.PEERS,
    "fused_deformable_attention": attention.FUSED_PEERS,
    "voxelize": voxelize.PEERS,
    "flatten_concat": concat.PEERS,
    "pillar_scatter": pillars.PEERS,
    **lidar.PEERS,
    **geometry.PEERS,
    **pictures.PEERS,
}
