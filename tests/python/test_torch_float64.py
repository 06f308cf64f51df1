"""`MultiScaleDeformableAttnFunction` in float64, as research code checks its gradients."""

import pytest

from perceptops.torch import MultiScaleDeformableAttnFunction
from torch_support import DEVICES, attention_by_grid_sample, torch

attend = MultiScaleDeformableAttnFunction.apply


def inputs(device="cpu"):
    torch.manual_seed(0)
    value, locations, weights = (
        torch.rand(shape, dtype=torch.float64)
        for shape in ((2, 18, 2, 3), (2, 3, 2, 2, 2, 2), (2, 3, 2, 2, 2))
    )
    tensors = value, torch.tensor([[4, 3], [2, 3]]), torch.tensor([0, 12]), locations * 1.6 - 0.3, weights
    return [x.to(device).requires_grad_(x.is_floating_point()) for x in tensors]


@pytest.mark.parametrize("device", DEVICES)
def test_it_is_grid_sample_to_the_last_bits_and_passes_gradcheck(device):
    tensors = inputs(device)
    expected = attention_by_grid_sample(*tensors).flatten(2)
    torch.testing.assert_close(attend(*tensors), expected, rtol=1e-13, atol=1e-14)
    assert torch.autograd.gradcheck(attend, (*tensors, 2), nondet_tol=1e-12)


def test_a_location_that_is_not_finite_adds_nothing():
    value, shapes, starts, locations, weights = inputs()
    locations = locations.detach()
    locations[0, 0, ..., 0], locations[0, 1, ..., 1], locations[0, 2] = torch.nan, torch.inf, -1e300
    output = attend(value, shapes, starts, locations.requires_grad_(), weights)
    output.sum().backward()
    assert not output[0].any()
    assert not any(x.grad[0].any() for x in (value, locations, weights))


def test_a_bad_argument_is_named():
    value, shapes, starts, locations, weights = inputs()
    with pytest.raises(ValueError, match="attention_weights"):
        attend(value, shapes, starts, locations, weights[:, :1])
