"""`accelerate` on the real layers of Ultralytics and mmcv.

Both change their process when imported, so CI runs this file alone, with them in a folder of their own.
"""

import sys
from unittest import mock

import pytest

from other_libraries import imported
from swapped_models import accelerated, as_release_0_2_pickled, assert_served
from torch_support import DEVICES, torch

SIZES = [(6, 5), (3, 4), (2, 2)]


def randomised(layer):
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return layer


@pytest.fixture
def ultralytics():
    torch.manual_seed(0)
    return imported("ultralytics.nn.modules")


@pytest.fixture
def mmcv(monkeypatch):
    """Without its extension, which the layer calls only on a GPU."""
    monkeypatch.setitem(sys.modules, "mmcv._ext", mock.MagicMock())
    torch.manual_seed(0)
    return imported("mmcv.ops.multi_scale_deform_attn")


@pytest.mark.parametrize("device", DEVICES)
def test_the_head_of_ultralytics_rt_detr(ultralytics, device):
    head = randomised(ultralytics.RTDETRDecoder(5, (8, 8, 8), hd=32, nq=9, nh=2, ndl=2, d_ffn=32))
    maps = [torch.randn(2, 8, *size, device=device) for size in SIZES]
    assert_served(head.to(device).train(), 2, lambda model: list(model(maps)[:2]), "deformable_attention")


@pytest.mark.gpu
def test_a_layer_that_is_given_a_list_of_sizes_replays_from_a_graph(ultralytics):
    original = randomised(ultralytics.MSDeformAttn(32, 3, 2, 4)).cuda().requires_grad_(False)
    layer, graph = accelerated(original, 1), torch.cuda.CUDAGraph()
    inputs = [*(torch.rand(shape).cuda() for shape in ((2, 7, 32), (2, 7, 1, 4), (2, 46, 32))), SIZES]
    layer(*inputs)
    with torch.cuda.graph(graph):
        output = layer(*inputs)
    graph.replay()
    torch.testing.assert_close(output, original(*inputs))


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize(("columns", "all_arguments"), [(2, False), (4, True)])
def test_the_layer_of_mmcv(mmcv, batch_first, columns, all_arguments):
    layer = mmcv.MultiScaleDeformableAttention(32, 2, 3, batch_first=batch_first, value_proj_ratio=0.5)
    query, value, position, identity = torch.randn(4, *((2, 46) if batch_first else (46, 2)), 32)
    arguments = [query]
    named = {"reference_points": torch.rand(2, 46, 3, columns), "spatial_shapes": torch.tensor(SIZES)}
    if all_arguments:
        arguments += [None, value, identity, position, torch.rand(2, 46) < 0.3]
        named |= {"level_start_index": torch.tensor([0, 30, 42]), "attn_mask": None}
    assert_served(randomised(layer).train(), 1, lambda model: [model(*arguments, **named)])


@pytest.mark.parametrize("device", DEVICES)
def test_the_layer_of_the_original_grounding_dino(device):
    """The original samples on a GPU only with its extension, so the expected result is from the CPU."""
    reason = "needs a checkout of IDEA-Research/GroundingDINO on the path"
    module = pytest.importorskip("groundingdino.models.GroundingDINO.ms_deform_attn", reason=reason)
    original = randomised(module.MultiScaleDeformableAttention(32, 2, 3, batch_first=True))
    named = {
        "query": torch.randn(2, 46, 32),
        "reference_points": torch.rand(2, 46, 3, 2),
        "key_padding_mask": torch.rand(2, 46) < 0.3,
        "spatial_shapes": torch.tensor(SIZES),
    }
    assert_served(original, 1, lambda model: [model(**named)])
    output = accelerated(original, 1).to(device)(**{name: x.to(device) for name, x in named.items()})
    torch.testing.assert_close(output.cpu(), original(**named), rtol=1e-4, atol=1e-4)


def test_a_layer_of_ultralytics_opens_as_release_0_2_pickled_it(ultralytics):
    original = randomised(ultralytics.MSDeformAttn(32, 3, 2, 4))
    inputs = [*(torch.rand(shape) for shape in ((2, 7, 32), (2, 7, 1, 4), (2, 46, 32))), SIZES]
    torch.testing.assert_close(as_release_0_2_pickled(original, "Ultralytics")(*inputs), original(*inputs))
