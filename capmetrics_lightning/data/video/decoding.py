"""Chooses the decoder for a file."""

from typing import Any, Literal, cast, get_args

from capmetrics_lightning.data.video.pyav_reader import Pictures, read_with_pyav
from capmetrics_lightning.data.video.sampling import Sampling
from capmetrics_lightning.data.video.segment import Span
from capmetrics_lightning.data.video.timeline import survey

Backend = Literal["auto", "decord", "pyav"]


def check_backend(backend: Any) -> Backend:
    """Return the name of a back end, or raise."""
    if backend not in get_args(Backend):
        raise ValueError(f"backend must be 'auto', 'decord' or 'pyav', not {backend!r}.")
    return cast(Backend, backend)


def decode(path: str, sampling: Sampling, span: Span, backend: Backend) -> Pictures:
    """Yield the sampled frames of the regular file at an absolute path."""
    yield from read_with_pyav(path, survey(path), sampling, span)
