"""pycocoevalcap's BLEU, ROUGE-L and CIDEr-D on tokenized text, under our keys."""

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge


def oracle_scores(captions, references):
    """Return {key: (corpus score, [score of each sample])}."""
    gts, res = dict(enumerate(references)), {number: [caption] for number, caption in enumerate(captions)}
    bleu = zip(*Bleu(4).compute_score(gts, res, verbose=0), strict=True)
    scores = {f"bleu_{order}": result for order, result in enumerate(bleu, start=1)}
    scores |= {"rouge_l": Rouge().compute_score(gts, res), "cider_d": Cider().compute_score(gts, res)}
    return {key: (corpus, list(samples)) for key, (corpus, samples) in scores.items()}
