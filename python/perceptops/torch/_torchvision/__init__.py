"""What comes after the networks of torchvision's detectors. Pickled models name its classes."""

from torch import nn
from torchvision.models import detection

from perceptops.torch._swapping import Report, Swapped, doubt_about, swap
from perceptops.torch._torchvision.anchors import Anchors
from perceptops.torch._torchvision.masks import Transform
from perceptops.torch._torchvision.one_stage import Fcos, RetinaNet, Ssd
from perceptops.torch._torchvision.stage import Stage
from perceptops.torch._torchvision.two_stage import Proposals, RoiHeads

STAGES: dict[type, type[Stage]] = {
    detection.anchor_utils.AnchorGenerator: Anchors,
    detection.rpn.RegionProposalNetwork: Proposals,
    detection.roi_heads.RoIHeads: RoiHeads,
    detection.transform.GeneralizedRCNNTransform: Transform,
    detection.RetinaNet: RetinaNet,
    detection.FCOS: Fcos,
    detection.ssd.SSD: Ssd,
}


def serve(model: nn.Module, report: Report) -> None:
    has_masks = any(
        isinstance(part, detection.roi_heads.RoIHeads) and part.has_mask() for part in model.modules()
    )
    for module in model.modules():
        stage = next((ours for theirs, ours in STAGES.items() if isinstance(module, theirs)), None)
        if not stage or isinstance(module, Swapped) or (stage is Transform and not has_masks):
            continue
        if doubt := doubt_about(module, stage._known):
            report.decline(module, stage._work, doubt)
        else:
            swap(module, stage)
            report.swapped += 1
