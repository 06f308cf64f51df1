"""Installs the stand-ins in a child process, whose parent has put this folder on PYTHONPATH."""

import importlib
import importlib.util
import sys
from pathlib import Path

# Only one module can have this name, so the one that it hides is run from here.
sys.path.remove(str(Path(__file__).parent))
_ours = sys.modules.pop(__name__)
if importlib.util.find_spec(__name__):
    importlib.import_module(__name__)
else:
    sys.modules[__name__] = _ours

try:
    from perceptops.compat import install
except ImportError:
    pass  # the child is a Python of another environment
else:
    install()
