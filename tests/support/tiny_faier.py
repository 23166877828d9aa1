"""A FAIEr that was fitted for a moment on the shared samples."""

from tests.support.samples import make_samples
from tests.support.saved import Saved
from tests.support.tiny_detr import TINY_DETR


def word_triples(caption):
    """Stand in for a parser: every run of three words is a triplet."""
    words = caption.split()[:12]
    return list(zip(words, words[1:], words[2:], strict=False))


def _save_fitted(path):
    from capmetrics_lightning import FAIEr

    samples = make_samples()
    references, videos = ({sample["ids"]: sample[field] for sample in samples} for field in ("references", "videos"))
    FAIEr(detector=TINY_DETR, parser=word_triples, width=8).fit(references, videos=videos, epochs=1).save(path)


TINY_FAIER = Saved(_save_fitted, "faier.safetensors")
