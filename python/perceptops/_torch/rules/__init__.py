"""Each operator's gradient and export. An internal operator becomes a private op by having a rule."""

from ..._operators import OPERATORS
from ..rule import Rule
from . import attention, concat, nms, pillar_scatter, rotated, topk, voxelize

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
