"""Imports the libraries that CI keeps apart, since they change the process that uses them."""

import importlib
import importlib.util
import os
import tempfile

import pytest

_SETTINGS = tempfile.TemporaryDirectory()


def imported(name):
    package = name.partition(".")[0]
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"needs {package}: `.ci/run other_models` installs it")
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=_SETTINGS.name)
    return importlib.import_module(name)
