"""torch.func's transforms give what a loop or an eager call gives, gradients included."""

import pytest

import perceptops
from sample_calls import NAMES, samples
from torch_support import DIFFERENTIABLE, as_tensors, torch


def of_first_input(name):
    """The sample as a function of its first input, and three values for that."""
    sample = samples()[name]
    first, *others = as_tensors(sample.inputs)
    return lambda x: sample(x, *others), torch.stack([first, first.flip(0), (first * 0.5).to(first.dtype)])


def loss_of(function):
    return lambda x: function(x)[0].square().sum()


def gradient(loss, x):
    leaf = x.clone().requires_grad_()
    return torch.autograd.grad(loss(leaf), leaf)[0]


@pytest.mark.parametrize("name", NAMES)
def test_vmap_equals_a_loop(name):
    function, items = of_first_input(name)
    expected = [torch.stack(parts) for parts in zip(*map(function, items), strict=True)]
    torch.testing.assert_close(torch.vmap(function, in_dims=1)(items.movedim(0, 1)), expected, rtol=0, atol=0)
    assert [x.shape for x in torch.vmap(function)(items[:0])] == [x[:0].shape for x in expected]


TRANSFORMS = {
    "vmap": lambda loss, items: gradient(lambda x: torch.vmap(loss)(x).sum(), items),
    "grad": lambda loss, items: torch.stack([torch.func.grad(loss)(x) for x in items]),
    "vmap of grad": lambda loss, items: torch.vmap(torch.func.grad(loss))(items),
    "grad of vmap": lambda loss, items: torch.func.grad(lambda x: torch.vmap(loss)(x).sum())(items),
    "functionalize": lambda loss, items: torch.stack(
        [gradient(torch.func.functionalize(loss), x) for x in items]
    ),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_transforms_keep_the_gradient(name, transform):
    function, items = of_first_input(name)
    loss = loss_of(function)
    expected = torch.stack([gradient(loss, x) for x in items])
    assert expected.any()
    torch.testing.assert_close(TRANSFORMS[transform](loss, items), expected)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms_never_hide_a_missing_gradient(transform):
    function, items = of_first_input("nms")
    with pytest.raises(RuntimeError, match="nms has no gradient"):
        TRANSFORMS[transform](lambda x: function(x)[1].sum(), items)


def test_nested_grad_gives_a_second_derivative():
    first = torch.func.grad(lambda x: perceptops.topk(x, 1).values.pow(3).sum())
    assert torch.func.grad(lambda x: first(x).sum())(torch.tensor([1.0, 2.0])).tolist() == [0, 12]
