"""The adapter for torch. Importing it defines `torch.ops.perceptops`."""

from .registration import register

_registry = register()  # the ops last as long as this does
