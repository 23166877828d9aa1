"""pycocoevalcap's evaluation of a pair of ``pycocotools`` objects."""

from collections.abc import Iterable
from typing import Any

from capmetrics_lightning.compat.scorers import Bleu, Cider, Meteor, Rouge
from capmetrics_lightning.compat.spice import Spice
from capmetrics_lightning.compat.tokenizer import PTBTokenizer
from capmetrics_lightning.metrics.lexical.frequencies import FrequenciesChoice
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.warning_types import SetupWarning, warn


class COCOEvalCap:
    """Scores the captions of ``cocoRes`` against those of ``coco`` with BLEU, METEOR, ROUGE-L, CIDEr-D and SPICE.

    ``SPICE`` is NaN. Its approximation stands under ``SPICE_spacy``, unless spaCy or its pipeline is missing.

    Args:
        df: CIDEr-D's document frequencies, as some forks take them; see ``CiderD``.

    Attributes:
        params: ``params["image_id"]`` lists the images to score; at first, all those of ``coco``.
        eval: The corpus scores, under ``Bleu_1`` to ``Bleu_4``, ``METEOR``, ``ROUGE_L``, ``CIDEr``, ``SPICE``
            and ``SPICE_spacy``.
        imgToEval: For each image, its ``image_id`` and its scores.
        evalImgs: The values of ``imgToEval``.
    """

    def __init__(self, coco: Any, cocoRes: Any, df: FrequenciesChoice = "corpus") -> None:
        self.df = df
        self.coco = coco
        self.cocoRes = cocoRes
        self.params = {"image_id": coco.getImgIds()}
        self.eval: dict[str, float] = {}
        self.imgToEval: dict[Any, dict[str, Any]] = {}
        self.evalImgs: list[dict[str, Any]] = []

    def evaluate(self) -> None:
        """Fill the attributes, and print each corpus score."""
        gts, res = self._tokenized(self.coco, "references"), self._tokenized(self.cocoRes, "result")
        bleu = Bleu().compute_score(gts, res)
        results: dict[str, tuple[Any, Any]] = {
            **{f"Bleu_{order}": result for order, result in enumerate(zip(*bleu, strict=True), start=1)},
            "METEOR": Meteor().compute_score(gts, res),
            "ROUGE_L": Rouge().compute_score(gts, res),
            "CIDEr": Cider(df=self.df).compute_score(gts, res),
        }
        for method, (score, scores) in results.items():
            self.setEval(score, method)
            self.setImgToEvalImgs(scores, gts, method)
            print(f"{method}: {score:.3f}")
        scorers = [Spice()]
        try:
            scorers.append(Spice(approximate=True))
        except ImportError as error:
            warn(SetupWarning, f"SPICE_spacy is left out. {error}")
        for spice in scorers:
            mean, breakdowns = spice.compute_score(gts, res)
            self.setEval(mean, spice.method())
            # pycocoevalcap pairs these with the ids in their given order, which is wrong unless that is sorted.
            self.setImgToEvalImgs(breakdowns, sorted(gts), spice.method())
            print(f"{spice.method()}: {mean:.3f}")
        self.setEvalImgs()

    def setEval(self, score: float, method: str) -> None:
        self.eval[method] = score

    def setImgToEvalImgs(self, scores: Iterable[Any], imgIds: Iterable[Any], method: str) -> None:
        for image, score in zip(imgIds, scores, strict=True):
            self.imgToEval.setdefault(image, {"image_id": image})[method] = score

    def setEvalImgs(self) -> None:
        self.evalImgs = list(self.imgToEval.values())

    def _tokenized(self, source: Any, what: str) -> dict[Any, list[str]]:
        annotations = {image: source.imgToAnns.get(image) for image in self.params["image_id"]}
        lacking = [image for image, entries in annotations.items() if not entries]
        if lacking:
            raise ValueError(
                f"{len(lacking)} of {len(annotations)} images have no {what}: {some(lacking)}. To score only those "
                "with a result, set params['image_id'] = cocoRes.getImgIds()."
            )
        return PTBTokenizer().tokenize(annotations)
