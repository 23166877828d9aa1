"""Chooses the decoder for a file."""

import sys
from contextlib import closing, suppress
from itertools import islice
from typing import Any, Literal, cast, get_args

import torch

from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.video.decord_reader import DecordCannot, read_with_decord, suits_decord
from capmetrics_lightning.video.pyav_reader import Pictures, read_with_pyav
from capmetrics_lightning.video.sampling import Sampling
from capmetrics_lightning.video.segment import Span
from capmetrics_lightning.video.timeline import survey

Backend = Literal["auto", "decord", "pyav"]


def check_backend(backend: Any) -> Backend:
    """Return the name of a back end, or raise."""
    if backend not in get_args(Backend):
        raise ValueError(f"backend must be 'auto', 'decord' or 'pyav', not {backend!r}.")
    return cast(Backend, backend)


def decode(path: str, sampling: Sampling, span: Span, backend: Backend) -> Pictures:
    """Yield the sampled frames of the regular file at an absolute path."""
    if backend == "decord":
        import_extra("decord", "video")
    found = survey(path)
    if backend == "decord":
        yield from read_with_decord(path, found, sampling, span)
        return
    delivered = 0
    if backend == "auto" and suits_decord(found) and _can_load_decord():
        with suppress(DecordCannot), closing(read_with_decord(path, found, sampling, span)) as pictures:
            for picture in pictures:
                yield picture
                delivered += 1
            return
    with closing(read_with_pyav(path, found, sampling, span)) as pictures:
        yield from islice(pictures, delivered, None)


def _can_load_decord() -> bool:
    # Loading decord before CUDA has started is known to crash the process when it does start.
    if "decord" not in sys.modules and torch.cuda.device_count() > 0 and not torch.cuda.is_initialized():
        return False
    try:
        import_extra("decord", "video")
    except (ImportError, OSError, RuntimeError):  # the last two where its native library does not load
        return False
    return True
