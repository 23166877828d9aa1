"""Disks that are full, read-only or damaged cost files and time, and never a score or the run."""

import os
import shutil
import sys

import pytest

from capmetrics_lightning import evaluate
from capmetrics_lightning.support.disk_cache import cache_directory
from tests.callbacks.scripted import SAMPLES, expected_report
from tests.faults.job import finish_job, run_job, start_job
from tests.support.requirements import lacking
from tests.support.samples import predictions_and_references

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and permissions")

# METEOR is the default metric that has caches on disk, and they take a while to build.
with_and_without_caches = pytest.mark.parametrize("meteor", [False, pytest.param(True, marks=pytest.mark.slow)])


def default_report():
    return evaluate(*predictions_and_references(SAMPLES))


def run(folder, meteor, *options, launcher=None):
    options += ("--meteor",) * meteor
    # An empty cache makes the job compile, and code that scores eleven clips need not be optimised.
    variables = {"CAPMETRICS_CACHE": str(folder / "cache"), "NUMBA_OPT": "0"}
    if launcher:
        passes, errors = finish_job(start_job(folder, *options, launcher=launcher, **variables))
    else:
        passes, errors = run_job(folder, *options, **variables)
    assert len(passes) == 2
    assert passes[-1]["corpus"] == (default_report() if meteor else expected_report()).corpus
    return errors


def contents(folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]


@with_and_without_caches
def test_a_full_disk_leaves_no_file_half_written(tmp_path, meteor):
    # Like a full disk, a limit on the size of files lets a file be made and fails in the middle of writing it.
    errors = run(tmp_path, meteor, "--largest-file", 300)
    assert "could not save the predictions and the report" in errors
    assert ("Cannot write the cache file" in errors) == meteor
    assert contents(tmp_path) == []


@with_and_without_caches
def test_a_read_only_folder(tmp_path, meteor):
    launcher = None
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            lacking("setpriv, to make root obey permissions")
        launcher = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override", sys.executable]
    tmp_path.chmod(0o555)
    try:
        errors = run(tmp_path, meteor, launcher=launcher)
    finally:
        tmp_path.chmod(0o755)
    assert "could not save the predictions and the report, and carries on: PermissionError" in errors
    assert ("Cannot write the cache file" in errors) == meteor
    assert contents(tmp_path) == []


def flip_the_last_bit(content):
    return content[:-1] + bytes([content[-1] ^ 1])


@pytest.mark.slow
@pytest.mark.parametrize("damage", [flip_the_last_bit, lambda content: content[: len(content) // 2]])
def test_damaged_caches_are_rebuilt(tmp_path, damage):
    default_report()
    shutil.copytree(cache_directory(), tmp_path / "cache")
    for path in tmp_path.glob("cache/**/*.safetensors"):
        path.write_bytes(damage(path.read_bytes()))
    assert "Rebuilding a cache file" in run(tmp_path, True)
    assert "Rebuilding" not in run(tmp_path, True)
