"""Each operator's gradient and export, found in this folder's modules by the name `RULES`.

An operator without a rule has no gradient, and exports to its node. One that serves only nodes is no op.
"""

from importlib import import_module
from pkgutil import iter_modules

from perceptops._call.torch.rule import Rule
from perceptops._operators import NODES, OPERATORS

_WITH_NODES = {node.operator for node in NODES.values()}

RULES = {name: Rule() for name, row in OPERATORS.items() if not (row.internal and name in _WITH_NODES)}
for _module in iter_modules(__path__):
    RULES.update(import_module(f"{__name__}.{_module.name}").RULES)
