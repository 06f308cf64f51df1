"""The adapter for torch. Importing it defines `torch.ops.perceptops`."""

from perceptops._call.torch.registration import register

_registry = register()  # the ops last as long as this does
