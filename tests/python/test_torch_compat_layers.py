"""The stand-ins' functions that have a gradient, against autograd over plain forms."""

import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, conv2d, one_hot
from torch.testing import assert_close

from perceptops.compat import _attention, _mmcv
from perceptops.torch import MultiScaleDeformableAttnFunction
from torch_support import DEVICES

pytestmark = pytest.mark.parametrize("device", DEVICES)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def torchvision():
    return pytest.importorskip("torchvision")


def by_autograd(function, *inputs):
    """The output, a gradient for it, and the inputs' gradients."""
    leaves = [x.clone().requires_grad_() for x in inputs]
    output = function(*leaves)
    gradient = torch.randn_like(output)
    return output.detach(), gradient, list(torch.autograd.grad(output, leaves, gradient))


def zeros_like(*tensors):
    return [torch.zeros_like(x) for x in tensors]


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float16, 3e-2), (torch.float32, 1e-4), (torch.float64, 1e-12)]
)
def test_attention(device, dtype, tolerance):
    tables = torch.tensor([[4, 3], [2, 2]], device=device), torch.tensor([0, 12], device=device)
    shapes = (2, 16, 2, 8), (2, 5, 2, 2, 3, 2), (2, 5, 2, 2, 3)
    value, locations, weights = inputs = [torch.rand(shape, device=device).to(dtype) for shape in shapes]
    output, gradient, wanted = by_autograd(
        lambda value, *samples: MultiScaleDeformableAttnFunction.apply(value, *tables, *samples),
        *(x.double() for x in inputs),
    )
    strided = gradient.to(dtype).mT.contiguous().mT
    five, passed = (value, *tables, locations, weights), zeros_like(*inputs)
    _mmcv.ms_deform_attn_backward(*five, strided, *passed, im2col_step=1)
    found = [
        _mmcv.ms_deform_attn_forward(*five, im2col_step=1),
        *_attention.ms_deform_attn_backward(*five, strided, 64),
    ]
    assert_close(
        found + passed, [x.to(dtype) for x in (output, *wanted, *wanted)], atol=tolerance, rtol=tolerance
    )


@pytest.mark.parametrize("gamma", [0, 1.5, 2])
@pytest.mark.parametrize("weighted", [False, True])
def test_focal_loss(device, gamma, weighted):
    logits = torch.randn(6, 3, device=device) * 8
    target = torch.arange(6, device=device) % (3 if weighted else 4)
    weight = torch.rand(3 if weighted else 0, device=device)

    def plain(x):
        hit = one_hot(target, 4)[:, :3].double()
        entropy = binary_cross_entropy_with_logits(x, hit, reduction="none")
        loss = (0.75 - 0.5 * hit) * (hit - x.sigmoid()).abs() ** gamma * entropy
        return loss * weight[target, None] if weighted else loss

    wanted, gradient, (wanted_gradient,) = by_autograd(plain, logits.double())
    loss, slope = zeros_like(logits, logits)
    _mmcv.sigmoid_focal_loss_forward(logits, target, weight, loss, gamma=gamma, alpha=0.25)
    _mmcv.sigmoid_focal_loss_backward(logits, target, weight, slope, gamma=gamma, alpha=0.25)
    assert_close([loss, (slope * gradient).float()], [wanted.float(), wanted_gradient.float()])
    if weighted:
        with pytest.raises(ValueError, match="weight: it has none for the background"):
            _mmcv.sigmoid_focal_loss_forward(logits, target + 1, weight, loss, gamma=gamma, alpha=0.25)


@pytest.mark.parametrize("reduction", ["max", "sum", "mean"])
@pytest.mark.parametrize("points", [0, 40])
def test_dynamic_scatter(device, reduction, points):
    feats = torch.randint(3, (points, 2), device=device).float()  # with ties
    coors = torch.randint(-1, 2, (points, 3), dtype=torch.int32, device=device) * 70000
    rows = coors.tolist()
    cells = sorted({tuple(row) for row in rows if min(row) >= 0})
    voxel_of_point = [cells.index(tuple(row)) if min(row) >= 0 else -1 for row in rows]
    members = [
        [point for point, of in enumerate(voxel_of_point) if of == voxel] for voxel in range(len(cells))
    ]
    reduce = {
        "max": lambda x: x.cpu().max(0).values.to(device),
        "sum": lambda x: x.sum(0),
        "mean": lambda x: x.mean(0),
    }
    wanted, gradient, (wanted_gradient,) = by_autograd(
        lambda x: torch.cat([x[:0], *(reduce[reduction](x[some])[None] for some in members)]), feats
    )
    reduced, voxel_coors, voxels, counts = _mmcv.dynamic_point_to_voxel_forward(feats, coors, reduction)
    assert list(map(tuple, voxel_coors.tolist())) == cells and voxels.tolist() == voxel_of_point
    assert counts.tolist() == list(map(len, members))
    _mmcv.dynamic_point_to_voxel_backward(
        found := feats + 1, gradient, feats, reduced, voxels, counts, reduction
    )
    assert_close([reduced, found], [wanted, wanted_gradient])


@pytest.mark.parametrize("aligned", [False, True])
def test_roi_align(device, torchvision, aligned):
    maps = torch.randn(2, 3, 6, 9, device=device)
    rois = torch.tensor([[1, 1.5, 2, 14, 9], [0, -3, 0, 5, 20]], device=device)
    wanted, gradient, gradients = by_autograd(
        lambda x: torchvision.ops.roi_align(x, rois, (2, 3), 0.5, 0, aligned), maps
    )
    options = {
        "aligned_height": 2,
        "aligned_width": 3,
        "spatial_scale": 0.5,
        "sampling_ratio": 0,
        "aligned": aligned,
    }
    output, grad_input = zeros_like(wanted, maps)
    _mmcv.roi_align_forward(maps, rois, output, None, None, pool_mode=1, **options)
    _mmcv.roi_align_backward(gradient, rois, None, None, grad_input, pool_mode=1, **options)
    assert_close([output, grad_input], [wanted, *gradients])
    with pytest.raises(NotImplementedError, match="roi_align: pool_mode"):
        _mmcv.roi_align_forward(maps, rois, output, None, None, pool_mode=0, **options)


# No two of these are equal, so that any mix-up of the axes shows.
WINDOW = {"stride": (2, 1), "padding": (1, 3), "dilation": (1, 2)}


def convolution_inputs(device):
    x, weight, bias = (torch.randn(shape, device=device) for shape in ((2, 4, 5, 6), (6, 2, 3, 2), 6))
    size = conv2d(x, weight, groups=2, **WINDOW).shape[2:]
    return x, torch.randn(2, 48, *size, device=device), weight, bias, torch.rand(2, 24, *size, device=device)


def test_deformable_convolution(device, torchvision):
    x, offset, weight, *_ = convolution_inputs(device)
    wanted, gradient, gradients = by_autograd(
        lambda *a: torchvision.ops.deform_conv2d(*a, **WINDOW), x, offset, weight
    )
    options = {"kH": 3, "kW": 2, "dH": 2, "dW": 1, "padH": 1, "padW": 3, "dilationH": 1, "dilationW": 2}
    options |= {"group": 2, "deformable_group": 4, "im2col_step": 2}
    output, of_x, of_offset, of_weight = zeros_like(wanted, x, offset, weight)
    _mmcv.deform_conv_forward(x, weight, offset, output, None, None, **options)
    _mmcv.deform_conv_backward_input(x, offset, gradient, of_x, of_offset, weight, None, **options)
    _mmcv.deform_conv_backward_parameters(x, offset, gradient, of_weight, None, None, scale=0.5, **options)
    assert_close([output, of_x, of_offset, of_weight * 2], [wanted, *gradients], atol=1e-4, rtol=1e-4)


@pytest.mark.usefixtures("torchvision")
def test_a_sample_on_the_padding_gives_its_offset_no_gradient(device):
    x, offset = torch.ones(1, 1, 1, 1, device=device), torch.zeros(1, 18, 1, 1, device=device)
    options = dict.fromkeys(
        ("dH", "dW", "padH", "padW", "dilationH", "dilationW", "group", "deformable_group"), 1
    )
    of_x, of_offset = zeros_like(x, offset)
    _mmcv.deform_conv_backward_input(x, offset, x, of_x, of_offset, x.expand(1, 1, 3, 3), None, **options)
    assert of_offset.flatten().tolist() == [0] * 8 + [-1, -1] + [0] * 8


@pytest.mark.parametrize("larger", [False, True], ids=["fitting maps", "DyHead's larger maps"])
def test_modulated_convolution(device, torchvision, larger):
    x, offset, weight, bias, mask = inputs = convolution_inputs(device)
    wanted, gradient, gradients = by_autograd(
        lambda *a: torchvision.ops.deform_conv2d(*a[:4], **WINDOW, mask=a[4]), *inputs
    )

    def enlarged(maps):
        return torch.cat([maps, torch.zeros_like(maps)], 1).view(*maps.shape[:2], -1, maps.shape[3])

    if larger:
        offset, mask, gradients[1], gradients[4] = map(enlarged, (offset, mask, gradients[1], gradients[4]))
    options = {
        "kernel_h": 3,
        "kernel_w": 2,
        "stride_h": 2,
        "stride_w": 1,
        "pad_h": 1,
        "pad_w": 3,
        "dilation_h": 1,
    }
    options |= {"dilation_w": 2, "group": 2, "deformable_group": 4, "with_bias": True}
    output, of_x, of_offset, of_weight, of_bias, of_mask = found = zeros_like(wanted, *gradients)
    given = (x, weight, bias, None, offset, mask)
    _mmcv.modulated_deform_conv_forward(*given, output, None, **options)
    _mmcv.modulated_deform_conv_backward(
        *given, None, of_x, of_weight, of_bias, of_offset, of_mask, gradient, **options
    )
    assert_close(found, [wanted, *gradients], atol=1e-4, rtol=1e-4)
    with pytest.raises(ValueError, match="offset: expected shape"):
        _mmcv.modulated_deform_conv_forward(*given[:4], offset[..., :1], mask, output, None, **options)
