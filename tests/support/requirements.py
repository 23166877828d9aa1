"""What a test needs from the machine. A user's run skips without it; CI fails."""

import os
import shutil
from pathlib import Path

import pytest


def lacking(what):
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}")


def require_java():
    if shutil.which("java") is None:
        lacking("Java, to run pycocoevalcap as the oracle")


def require_data():
    folder = os.environ.get("CAPMETRICS_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        lacking("the public test data, in the folder named by CAPMETRICS_TEST_DATA")
    return Path(folder)
