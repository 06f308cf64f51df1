"""mmcv's RoIAlign, by torchvision."""

from torch import Tensor

from perceptops.compat._mmcv.arguments import chosen, torchvision_ops, widened


def roi_align_forward(
    input: Tensor,
    rois: Tensor,
    output: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    _expect_mean(pool_mode)
    maps = widened(input.detach())
    bins = (spatial_scale, aligned_height, aligned_width)
    output.copy_(
        torchvision_ops().roi_align(maps, rois.detach().to(maps.dtype), *bins, sampling_ratio, aligned)
    )


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    grad_input: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    _expect_mean(pool_mode)
    gradient = widened(grad_output)
    sizes = (spatial_scale, aligned_height, aligned_width, *grad_input.shape)
    grad_input.copy_(
        torchvision_ops()._roi_align_backward(
            gradient, rois.to(gradient.dtype), *sizes, sampling_ratio, aligned
        )
    )


def _expect_mean(pool_mode: int) -> None:
    if chosen("roi_align: pool_mode", pool_mode, ("max", "avg")) == "max":
        raise NotImplementedError("roi_align: pool_mode: perceptops.compat serves 'avg', but not 'max'")
