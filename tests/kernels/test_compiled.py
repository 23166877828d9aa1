import importlib
import os
import subprocess
import sys
import threading

import pytest
import torch

from capmetrics_lightning.kernels.compiled import share_among_threads

HELPER = """
from capmetrics_lightning.kernels.compiled import compiled

@compiled
def scaled(number):
    return {factor} * number
"""
KERNEL = """
from capmetrics_lightning.kernels.compiled import compiled
from sample_constant import OFFSET
from sample_helper import scaled

@compiled
def kernel(number):
    return scaled(number) + OFFSET
"""
MODULES = ("sample_kernel", "sample_helper", "sample_constant")


@pytest.fixture
def import_kernel(tmp_path, monkeypatch):
    """Imports a kernel afresh, as a new process would."""
    source = tmp_path / "source"
    source.mkdir()
    monkeypatch.syspath_prepend(source)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("CAPMETRICS_CACHE", str(tmp_path / "cache"))

    def load(factor=2, offset=1):
        (source / "sample_kernel.py").write_text(KERNEL)
        (source / "sample_helper.py").write_text(HELPER.format(factor=factor))
        (source / "sample_constant.py").write_text(f"OFFSET = {offset}")
        importlib.invalidate_caches()
        for name in MODULES:
            sys.modules.pop(name, None)
        return importlib.import_module("sample_kernel").kernel

    return load


def came_from_disk(kernel):
    return bool(kernel.dispatcher.stats.cache_hits)


def test_code_is_kept_in_the_cache_folder_only(import_kernel, tmp_path):
    import numba

    setting = numba.config.CACHE_DIR
    first, second = import_kernel(), import_kernel()
    assert (first(20), second(20)) == (41, 41)
    assert (came_from_disk(first), came_from_disk(second)) == (False, True)
    assert second(0.25) == 1.5
    assert len(list(tmp_path.glob("cache/compiled-*/**/*.nbc"))) == 2
    assert {path.suffix for path in (tmp_path / "source").rglob("*")} == {".py"}
    assert setting == numba.config.CACHE_DIR


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_code_that_others_could_have_written_is_not_loaded(import_kernel, tmp_path):
    import_kernel()(20)
    next(tmp_path.glob("cache/compiled-*")).chmod(0o777)
    kernel = import_kernel()
    with pytest.warns(UserWarning, match="only you can write to"):
        assert (kernel(20), came_from_disk(kernel)) == (41, False)


def test_a_cache_that_was_made_read_only_is_still_read(import_kernel, tmp_path, monkeypatch):
    import_kernel()(20)
    before = sorted(tmp_path.rglob("*"))
    # Permissions would not stop the superuser.
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).startswith(str(tmp_path)))
    kernel = import_kernel()
    assert (kernel(20), came_from_disk(kernel), import_kernel(offset=2)(20)) == (41, True, 42)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_change_in_another_file_is_noticed(import_kernel):
    assert import_kernel()(20) == 41
    assert import_kernel(factor=3)(20) == 61
    assert import_kernel(offset=2)(20) == 42


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_damaged_code_is_replaced(import_kernel, tmp_path, suffix):
    import_kernel()(20)
    (path,) = tmp_path.glob(f"cache/compiled-*/**/*.{suffix}")
    path.write_bytes(path.read_bytes()[:100])
    with pytest.warns(UserWarning, match="compiled anew"):
        assert import_kernel()(20) == 41
    first, second = import_kernel(), import_kernel()
    assert (first(20), second(20)) == (41, 41)
    assert (came_from_disk(first), came_from_disk(second)) == (False, True)


def test_nothing_writable(import_kernel, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CAPMETRICS_CACHE", str(tmp_path / "file/cache"))
    with pytest.warns(UserWarning, match="CAPMETRICS_CACHE"):
        assert import_kernel()(20) == 41


def test_decorating_does_not_import_numba(import_kernel, tmp_path):
    import_kernel()
    script = "import sys, sample_kernel; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path / "source", check=True)


@pytest.mark.parametrize(("allowed", "at_most", "expected"), [(3, 8, 3), (3, 2, 2), (1, 8, 1), (3, 0, 1)])
def test_threads_follow_torch_and_do_not_linger(monkeypatch, allowed, at_most, expected):
    monkeypatch.setattr(torch, "get_num_threads", lambda: allowed)
    before, calls = set(threading.enumerate()), []
    share_among_threads(lambda *call: calls.append(call), at_most=at_most)
    assert sorted(calls) == [(thread, expected) for thread in range(expected)]
    assert set(threading.enumerate()) <= before


def test_an_error_on_another_thread_is_raised(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    with pytest.raises(ZeroDivisionError):
        share_among_threads(lambda thread, _: 1 / (1 - thread), at_most=2)
