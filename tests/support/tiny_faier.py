"""A FAIEr that was fitted for a moment on the shared samples."""

import tempfile
from functools import cache
from pathlib import Path

from tests.support.samples import make_samples
from tests.support.tiny_detr import TINY_DETR


def word_triples(caption):
    """Stand in for a parser: every run of three words is a triplet."""
    words = caption.split()[:12]
    return list(zip(words, words[1:], words[2:], strict=False))


class _Weights:
    """The path of the weights, which are fitted on first use and are the same in every process."""

    def __fspath__(self):
        return str(Path(_saved().name, "faier.safetensors"))


@cache
def _saved():
    from capmetrics_lightning import FAIEr

    folder, samples = tempfile.TemporaryDirectory(), make_samples()
    references, videos = ({sample["ids"]: sample[field] for sample in samples} for field in ("references", "videos"))
    metric = FAIEr(detector=TINY_DETR, parser=word_triples, width=8).fit(references, videos=videos, epochs=1)
    metric.save(Path(folder.name, "faier.safetensors"))
    return folder


TINY_FAIER = _Weights()
