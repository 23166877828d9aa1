"""The CIDEr-D scorer that self-critical.pytorch calls."""

from collections.abc import Mapping, Sequence
from typing import Any

from capmetrics_lightning.compat.frequencies import find_frequencies
from capmetrics_lightning.compat.scorers import Captions, MeanAndScores, check_cider_order, mean_and_scores, score_items
from capmetrics_lightning.metrics.counting import CIDErD
from capmetrics_lightning.metrics.lexical.frequencies import FrequenciesChoice


class CiderD:
    """CIDEr-D over tokenized text, or over token ids written as decimal words.

    Args:
        n: Must be 4.
        sigma: The width of the length penalty.
        df: ``"corpus"``, where each scored row is a document; a name such as ``"coco-train-idxs"``, for the pickle
            ``data/<name>.p``; the path of such a pickle or of a saved ``DocumentFrequencies``; or that object.
            ``"coco-val"`` and ``"coco-val-df"`` need no file.

    Example:
        >>> gts = {0: ["1 2 3 0"], 1: ["4 5 0"]}
        >>> CiderD().compute_score(gts, [{"image_id": 0, "caption": ["1 2 3 0"]}, {"image_id": 1, "caption": ["0"]}])[1]
        array([10.,  0.])
    """

    def __init__(self, n: int = 4, sigma: float = 6.0, df: FrequenciesChoice = "corpus") -> None:
        check_cider_order(n)
        self._metric = CIDErD(frequencies=find_frequencies(df), sigma=sigma, tokenizer="none")

    def compute_score(self, gts: Captions, res: Sequence[Mapping[str, Any]] | Captions) -> MeanAndScores:
        """Return the mean and the scores of ``res``: a list of ``{"image_id": id, "caption": [caption]}``."""
        items = list(res.items()) if isinstance(res, Mapping) else [(row["image_id"], row["caption"]) for row in res]
        return mean_and_scores(score_items(self._metric, gts, items))

    def method(self) -> str:
        return "CIDEr-D"
