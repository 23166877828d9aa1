import gc
import os
import tempfile

import pytest
from hypothesis import settings

from tests.support.ranks import Ranks
from tests.support.requirements import SkippedTests, require_data, require_java

os.environ.update(WANDB_MODE="offline", WANDB_SILENT="true", WANDB_ERROR_REPORTING="false")

# Workers that each took every core would spend their time waiting for one another's threads.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
# A thread that spins while it waits takes the core from the other worker. torch reads this when it is imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

# W&B would stage the media of tables in the user's home.
if "WANDB_DATA_DIR" not in os.environ:
    staging = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    os.environ.update(WANDB_DATA_DIR=staging.name, WANDB_CACHE_DIR=staging.name)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--last-skipped", action="store_true", help="run only the tests that the last run skipped")


def pytest_configure(config):
    if config.pluginmanager.has_plugin("cacheprovider"):
        config.pluginmanager.register(SkippedTests(config))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spare the collector the millions of objects that the libraries make, over which each full pass takes a second."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_runtest_setup(item):
    # Not at the top, since the process that only hands out the tests has no use for it.
    import torch

    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def data():
    return require_data()


@pytest.fixture(scope="session")
def java():
    require_java()


# They are forks, which start at once and would hold a gigabyte or two for the rest of the run.
@pytest.fixture(scope="module")
def two_ranks():
    ranks = Ranks(2)
    yield ranks
    ranks.stop()


@pytest.fixture(scope="module")
def three_ranks():
    ranks = Ranks(3)
    yield ranks
    ranks.stop()
