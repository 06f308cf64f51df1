"""mmcv's sigmoid focal loss, in torch. A target that is no class, such as C, is the background."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from perceptops.compat._mmcv.arguments import widened


def sigmoid_focal_loss_forward(
    input: Tensor, target: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    _, logit, factor = _terms(input, target, weight, gamma, alpha)
    output.copy_(-factor * logsigmoid(logit))


def sigmoid_focal_loss_backward(
    input: Tensor, target: Tensor, weight: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    is_target, logit, factor = _terms(input, target, weight, gamma, alpha)
    slope = factor * (gamma * logit.sigmoid() * logsigmoid(logit) - (-logit).sigmoid())
    grad_input.copy_(torch.where(is_target, slope, -slope))


def _terms(
    logits: Tensor, target: Tensor, weight: Tensor, gamma: float, alpha: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Where the targets are, the logit of the right answer, and what its log-probability is scaled by."""
    logits, classes = widened(logits.detach()), logits.shape[1]
    is_target = target[:, None] == torch.arange(classes, device=target.device)
    logit = torch.where(is_target, logits, -logits)
    focus = (-logit).sigmoid() ** gamma
    factor = torch.where(is_target, alpha * focus, (1 - alpha) * focus)
    if weight.numel():
        if not is_target.any(1).all():  # mmcv reads past the end of the weights there
            raise ValueError(
                "sigmoid_focal_loss: weight: it has none for the background, so with it every target must "
                f"be a class from 0 to {classes - 1}"
            )
        factor *= weight.detach()[target, None]
    return is_target, logit, factor
