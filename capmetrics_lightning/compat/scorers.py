"""pycocoevalcap's scorers. Like the originals, they take text that is tokenized already."""

import io
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.compat.frequencies import find_frequencies
from capmetrics_lightning.data.references import clip_references
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.counting import BLEU, METEOR, CIDErD, RougeL
from capmetrics_lightning.metrics.lexical.bleu import offset_ratio
from capmetrics_lightning.metrics.lexical.frequencies import FrequenciesChoice
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.text.cleaning import Cleaning

Captions = Mapping[Any, Sequence[str]]
MeanAndScores = tuple[np.float64, NDArray[np.float64]]


def _only_caption(name: Any, captions: Any) -> str:
    """Return the caption from the one-item list that pycocoevalcap expects."""
    if not (isinstance(captions, list | tuple) and len(captions) == 1 and isinstance(captions[0], str)):
        raise ValueError(f"The result for id {name!r} must be a list of one caption, not {captions!r:.80}.")
    return captions[0]


def score_items(metric: CaptionMetric, gts: Captions, items: Sequence[tuple[Any, Any]]) -> Report:
    """Score pairs of an id and its result. They are numbered, so that the report keeps their order and repeats."""
    missing = [name for name, _ in items if name not in gts]
    if missing:
        raise ValueError(f"{len(missing)} results have no references: {some(missing)}.")
    references = {name: clip_references(gts[name], f"id {name!r}") for name in dict(items)}
    # pycocoevalcap scores the text as it is, and always gives a number.
    metric.cleaning, metric.withholds = Cleaning(False), False
    return metric.evaluate([_only_caption(*item) for item in items], [references[name] for name, _ in items])


def mean_and_scores(report: Report) -> MeanAndScores:
    """Return a report of one key as NumPy values."""
    ((key, mean),) = report.corpus.items()
    return np.float64(mean), np.array(list(report.samples[key].values()))


def check_cider_order(n: int) -> None:
    """Refuse the orders for which pycocoevalcap fails, or divides the scores of four orders by another number."""
    if n != USUAL_ORDER:
        raise ValueError(f"CIDEr is defined for n={USUAL_ORDER} only, not n={n!r}.")


def score_all(metric: CaptionMetric, gts: Captions, res: Captions) -> Report:
    """Score every id of ``gts``, in its order."""
    unmatched = [name for name in gts if name not in res] + [name for name in res if name not in gts]
    if unmatched:
        raise ValueError(
            f"gts and res must have the same ids, but {len(unmatched)} are in only one: {some(unmatched)}."
        )
    return score_items(metric, gts, [(name, res[name]) for name in gts])


class Bleu:
    """BLEU-1 to BLEU-``n``."""

    def __init__(self, n: int = 4) -> None:
        self._n = n

    def compute_score(self, gts: Captions, res: Captions, verbose: int = 1) -> tuple[list[float], list[list[float]]]:
        """Return the corpus score of each order, and for each order the scores in the order of ``gts``."""
        report = score_all(BLEU(max_order=self._n, tokenizer="none"), gts, res)
        if verbose > 0:
            *counts, reference_length = np.sum(list(report.statistics["bleu"].rows.values()), 0, dtype=int).tolist()
            correct, guess = counts[: self._n], counts[self._n :]
            print({"testlen": guess[0], "reflen": reference_length, "guess": guess, "correct": correct})
            print("ratio:", offset_ratio(guess[0], reference_length))
        return list(report.corpus.values()), [list(scores.values()) for scores in report.samples.values()]

    def method(self) -> str:
        return "Bleu"


class _EndedProcess:
    """Takes the place of the Java process, which scripts shut down themselves."""

    returncode = 0

    def __init__(self) -> None:
        self.stdin, self.stdout, self.stderr = io.BytesIO(), io.BytesIO(), io.BytesIO()

    def kill(self) -> None:
        pass

    def wait(self, timeout: float | None = None) -> int:
        return self.returncode

    terminate, poll = kill, wait


class Meteor:
    """METEOR 1.5. No process is started, so ``lock``, ``meteor_p`` and ``close`` are there only to be called."""

    # A lock of each instance's own would keep it from being pickled or copied.
    lock = threading.RLock()

    def __init__(self) -> None:
        self._metric = METEOR(tokenizer="none")
        self.meteor_p = _EndedProcess()

    def close(self) -> None:
        pass

    def compute_score(self, gts: Captions, res: Captions) -> tuple[float, list[float]]:
        """Return the corpus score, and the scores in the order of ``gts``."""
        report = score_all(self._metric, gts, res)
        return report.corpus["meteor"], list(report.samples["meteor"].values())

    def method(self) -> str:
        return "METEOR"


class Rouge:
    """ROUGE-L."""

    def __init__(self) -> None:
        self.beta = 1.2

    def calc_score(self, candidate: Sequence[str], refs: Sequence[str]) -> float:
        """Return the score of one caption, given as a list of one."""
        return float(self.compute_score({0: refs}, {0: candidate})[0])

    def compute_score(self, gts: Captions, res: Captions) -> MeanAndScores:
        """Return the mean, and the scores in the order of ``gts``."""
        return mean_and_scores(score_all(RougeL(beta=self.beta, tokenizer="none"), gts, res))

    def method(self) -> str:
        return "Rouge"


class Cider:
    """CIDEr-D. pycocoevalcap ignores ``test`` and ``refs`` too. Its forks add ``df``, which is that of ``CiderD``."""

    def __init__(
        self, test: Any = None, refs: Any = None, n: int = 4, sigma: float = 6.0, df: FrequenciesChoice = "corpus"
    ) -> None:
        check_cider_order(n)
        self._sigma = sigma
        self._frequencies = find_frequencies(df)

    def compute_score(self, gts: Captions, res: Captions) -> MeanAndScores:
        """Return the mean, and the scores in the order of ``gts``."""
        metric = CIDErD(frequencies=self._frequencies, sigma=self._sigma, tokenizer="none")
        return mean_and_scores(score_all(metric, gts, res))

    def method(self) -> str:
        return "CIDEr"
