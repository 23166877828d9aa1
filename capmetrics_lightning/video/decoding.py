"""Chooses the decoder for a file."""

from typing import Any, Literal, cast, get_args

from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.video.decord_reader import read_with_decord
from capmetrics_lightning.video.pyav_reader import RGBFrames, read_with_pyav
from capmetrics_lightning.video.sampling import Sampling
from capmetrics_lightning.video.segment import Span
from capmetrics_lightning.video.timeline import survey

Backend = Literal["auto", "decord", "pyav"]


def check_backend(backend: Any) -> Backend:
    """Return the name of a back end, or raise."""
    if backend not in get_args(Backend):
        raise ValueError(f"backend must be 'auto', 'decord' or 'pyav', not {backend!r}.")
    return cast(Backend, backend)


def decode(path: str, sampling: Sampling, span: Span, backend: Backend) -> RGBFrames:
    """Yield the sampled frames of the regular file at an absolute path."""
    # PyAV is the faster, since decord needs PyAV's survey as well, and its first frame to check against.
    if backend != "decord":
        yield from read_with_pyav(path, survey(path), sampling, span)
        return
    import_extra("decord", "video")
    yield from read_with_decord(path, survey(path), sampling, span)
