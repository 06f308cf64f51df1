"""Each operator's gradient and export. An internal operator becomes a private op by having a rule."""

from perceptops._call.torch.rule import Rule
from perceptops._call.torch.rules import attention, concat, nms, pillar_scatter, rotated, topk, voxelize
from perceptops._operators import OPERATORS

RULES = {
    **{name: Rule() for name, operator in OPERATORS.items() if not operator.internal},
    **attention.RULES,
    **concat.RULES,
    **nms.RULES,
    **pillar_scatter.RULES,
    **rotated.RULES,
    **topk.RULES,
    **voxelize.RULES,
}
