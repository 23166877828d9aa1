"""What NNEval and LCEval share: they tell human captions from others by the scores of other metrics."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from capmetrics_lightning.data.batch import Batch, Target, check_batch
from capmetrics_lightning.kernels.forking import fork_safe
from capmetrics_lightning.metrics.learned.base import LearnedMetric
from capmetrics_lightning.metrics.learned.examples import (
    CORRUPTED,
    HUMAN,
    MACHINE,
    OTHER_CLIP,
    Examples,
    draw_examples,
    usable_clips,
)
from capmetrics_lightning.metrics.learned.feature_network import FeatureNetwork
from capmetrics_lightning.metrics.learned.features import shared_features
from capmetrics_lightning.metrics.learned.training import TrainingTask, shuffled_batches
from capmetrics_lightning.metrics.learned.training_data import TrainingData
from capmetrics_lightning.metrics.learned.weights_file import OtherSettingsError
from capmetrics_lightning.metrics.stand_ins import name_with_stand_ins
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.requirements import Requirements
from capmetrics_lightning.scoring.scorer import Ids
from capmetrics_lightning.support.options import true_or_false
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.lexicon.word_vectors.shared import DEFAULT_PIPELINE, DEFAULT_VECTORS, WordVectors
from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer

SHIPPED_WEIGHTS = Path(__file__).with_name("weights")
HELD_OUT_SHARE = 0.1

# How the wrong captions share their half of the loss.
_RIVAL_SHARES = {MACHINE: 1, OTHER_CLIP: 2, CORRUPTED: 2}


class FeatureClassifier(LearnedMetric):
    """Without ``weights``, it takes the shipped ones if its options are those that they were fitted with."""

    english_only = True
    machine_captions_are = "required"
    requirements = Requirements(extras=("semantic",), pipeline=DEFAULT_PIPELINE, remark="With retrained weights.")
    feature_names: ClassVar[tuple[str, ...]]
    square_root: ClassVar[bool] = False
    # The widths of the hidden layers, and what a subclass's own options add to the settings.
    _hidden: Sequence[int]
    _own_settings: Mapping[str, Any] = {}

    def __init__(
        self,
        *,
        weights: PathLike | None = None,
        vectors: PathLike = DEFAULT_VECTORS,
        paper_recipe: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        true_or_false("paper_recipe", paper_recipe)
        opened = WordVectors.open(vectors)
        self._features, self.paper_recipe = shared_features(opened), paper_recipe
        super().__init__(
            weights=weights,
            options={"vectors": opened.source, "paper_recipe": paper_recipe, **self._own_settings},
            settings={**self._features.settings, "paper_recipe": paper_recipe, **self._own_settings},
            name=name_with_stand_ins(name, self.registry_name, ["retrained"]),
            **kwargs,
        )
        if weights is None:
            try:
                self._load_weights(SHIPPED_WEIGHTS / f"{self.registry_name}.safetensors")
            except OtherSettingsError as error:
                self._why_unfitted = f" The shipped weights do not serve: {error}"

    @fork_safe()
    def features(self, preds: Sequence[str], target: Target, *, ids: Ids | None = None) -> dict[str, Tensor]:
        """Return the network's unscaled inputs by name, with one value a caption. No weights are needed."""
        batch = check_batch(preds, target, ids, metric=type(self).__name__, needs_references=True)
        self._check_language(batch)
        values = self._features.measure(self.feature_names, batch).to(self.work_device)
        return dict(zip(self.feature_names, values.T.contiguous(), strict=True))

    def measure(self, batch: Batch) -> Measured:
        features = self._features.measure(self.feature_names, batch)
        with self._network() as network:
            scores = network(features.to(self.work_device)).softmax(dim=1)[:, 1:]
        return Measured(scores, empty=[not text.strip() for text in shared_tokenizer("ptb")(batch.captions)])

    def _build(self, layout: Mapping[str, Any]) -> nn.Module:
        return FeatureNetwork(len(self.feature_names), self._hidden, square_root=self.square_root)

    def _training_task(self, data: TrainingData, rng: Random) -> TrainingTask:
        parts = usable_clips(data).hold_out(HELD_OUT_SHARE, rng)
        seen, held_out = [self._columns(draw_examples(part, rng, corruptions=not self.paper_recipe)) for part in parts]
        return TrainingTask(
            batches=lambda size: (
                [column[rows] for column in seen] for rows in shuffled_batches(len(seen[0]), size, rng)
            ),
            loss=lambda network, batch: network.loss(*batch),
            layout={"features": self.feature_names},
            initialize=lambda network: network.fit_scaler(seen[0]),
            held_out_loss=lambda network: network.loss(*(column.to(self.work_device) for column in held_out)).item(),
            after_step=None if self.paper_recipe else FeatureNetwork.make_monotonic,
        )

    def _columns(self, examples: Examples) -> tuple[Tensor, Tensor, Tensor]:
        """Return the features, the labels, and importances with which both labels weigh the same."""
        counts = Counter(examples.kinds)
        shares = {kind: share for kind, share in _RIVAL_SHARES.items() if counts[kind]}
        shares[HUMAN] = sum(shares.values())
        return (
            self._features.measure(self.feature_names, examples.batch),
            torch.tensor([kind == HUMAN for kind in examples.kinds]),
            torch.tensor([shares[kind] / counts[kind] for kind in examples.kinds], dtype=torch.float64),
        )
