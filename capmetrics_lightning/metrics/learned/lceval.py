"""LCEval, with weights of our own."""

from typing import Any

from capmetrics_lightning.metrics.learned.classifier import FeatureClassifier
from capmetrics_lightning.metrics.learned.features import HWCMS, PRECISIONS
from capmetrics_lightning.metrics.learned.training import Schedule
from capmetrics_lightning.support.options import true_or_false
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.lexicon.word_vectors.shared import DEFAULT_VECTORS


class LCEval(FeatureClassifier):
    """LCEval (Sharif et al., 2019), from 0 to 1: how likely a caption is human, going by sixteen other scores.

    Four n-gram precisions, word recall, ROUGE-L, METEOR, WMD, SPICE, CIDEr-D, the cosine of mean word vectors and five
    head-word chain scores go through one linear layer. The corpus score is the mean. The weights are retrained on
    COCO, so the key is ``lceval_retrained``, and the scores do not compare with published ones. It needs spaCy's
    ``en_core_web_md``.

    Args:
        weights: A file from ``save``; by default the shipped weights.
        vectors: Those of WMD and of the cosine. Any but the default need ``fit`` or ``weights``.
        hidden_layer: Adds the layer of 12 units that the authors' code defines and does not use. It too needs ``fit``.
        paper_recipe: As for ``NNEval``.
        name: Replaces the key.

    Example:
        >>> LCEval().score(["A dog runs."], [["a dog is running", "a puppy plays"]])  # doctest: +SKIP
    """

    registry_name = "lceval"
    feature_names = (
        *PRECISIONS,
        "recall_1",
        "rouge_l",
        "meteor",
        "wmd",
        "spice",
        "cider_d",
        "mean_vector_cosine",
        *HWCMS,
    )
    # The first matches tell more than later ones, which a linear layer cannot learn. The authors' scale is unknown.
    square_root = True
    schedule = Schedule(epochs=30, batch_size=500, learning_rate=0.02, decay=0.9)

    def __init__(
        self,
        *,
        weights: PathLike | None = None,
        vectors: PathLike = DEFAULT_VECTORS,
        hidden_layer: bool = False,
        paper_recipe: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        self._hidden = (12,) if true_or_false("hidden_layer", hidden_layer) else ()
        self._own_settings = {"hidden_layer": hidden_layer}
        super().__init__(weights=weights, vectors=vectors, paper_recipe=paper_recipe, name=name, **kwargs)
