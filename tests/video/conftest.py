import importlib.util

import pytest

from tests.support.clips import write_clip


@pytest.fixture(scope="session")
def decord():
    if importlib.util.find_spec("decord") is None:
        pytest.skip("needs decord, which has no wheels for some platforms")
    return importlib.import_module("decord")


@pytest.fixture(params=["auto", "decord"])
def backend(request):
    if request.param == "decord":
        request.getfixturevalue("decord")
    return request.param


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Thirty numbered frames, ten a second."""
    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4")
