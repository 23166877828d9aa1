"""What a test needs from the machine. A run skips without it, unless the variable CI is set: then it fails."""

import os
import re
import shutil
from contextlib import contextmanager
from importlib.util import find_spec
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


@contextmanager
def lacking_downloads():
    """For code that cannot say what it needs, such as the manual's: an error about a missing download is a skip."""
    from huggingface_hub.errors import LocalEntryNotFoundError, OfflineModeIsEnabled

    try:
        yield
    except Exception as error:
        cause = error
        while cause is not None:
            pipeline = re.search(r"spacy download (\w+)", str(cause))
            if pipeline and find_spec(pipeline[1]) is None:
                lacking(f"spaCy's pipeline {pipeline[1]} (python -m {pipeline[0]})")
            if isinstance(cause, LocalEntryNotFoundError | OfflineModeIsEnabled):
                lacking("a model from the Hugging Face hub")
            cause = cause.__cause__ or cause.__context__
        raise


class SkippedTests:
    """Remembers what a run skipped, so that CI runs each test once: on a bare machine, or else on an equipped one."""

    KEY = "capmetrics/skipped"

    def __init__(self, config):
        self.config, self.skipped = config, set()

    def pytest_collection_modifyitems(self, items):
        if self.config.getoption("last_skipped"):
            wanted = set(self.config.cache.get(self.KEY, []))
            items[:] = [item for item in items if item.nodeid in wanted or item.nodeid.partition("::")[0] in wanted]

    def pytest_runtest_logreport(self, report):
        if report.skipped:
            self.skipped.add(report.nodeid)

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self):
        if not (hasattr(self.config, "workerinput") or self.config.getoption("last_skipped")):
            self.config.cache.set(self.KEY, sorted(self.skipped))
