"""NNEval, with weights of our own."""

from capmetrics_lightning.metrics.learned.classifier import FeatureClassifier
from capmetrics_lightning.metrics.learned.features import BLEUS
from capmetrics_lightning.metrics.learned.training import Schedule


class NNEval(FeatureClassifier):
    """NNEval (Sharif et al., 2018), from 0 to 1: how likely a caption is human, going by eight other scores.

    METEOR, WMD, BLEU-1 to BLEU-4, SPICE and CIDEr-D go through two layers of 72 units. The corpus score is the mean.
    The authors' weights cannot be used without their unpublished scaler, so ours are retrained on COCO, the key is
    ``nneval_retrained``, and the scores do not compare with published ones. It needs spaCy's ``en_core_web_md``.

    Args:
        weights: A file from ``save``; by default the shipped weights.
        vectors: Those of WMD. Any but the default need ``fit`` or ``weights``.
        paper_recipe: Lets ``fit`` learn from machine captions alone, with free weights, as the paper does. By default
            corrupted captions and those of other clips count as wrong too, and no feature may lower the score.
        name: Replaces the key.

    Example:
        >>> NNEval().score(["A dog runs."], [["a dog is running", "a puppy plays"]])  # doctest: +SKIP
    """

    registry_name = "nneval"
    feature_names = ("meteor", "wmd", *BLEUS, "spice", "cider_d")
    _hidden = (72, 72)
    schedule = Schedule(epochs=30, batch_size=500, learning_rate=0.003, decay=0.95)
