"""Each operator's gradient and export, found in this folder's modules by the name `RULES`.

A public operator without a rule has no gradient and exports to its node. An internal one becomes a private op
by having a rule.
"""

from importlib import import_module
from pkgutil import iter_modules

from perceptops._call.torch.rule import Rule
from perceptops._operators import OPERATORS

RULES = {name: Rule() for name, operator in OPERATORS.items() if not operator.internal}
for _module in iter_modules(__path__):
    RULES.update(import_module(f"{__name__}.{_module.name}").RULES)
