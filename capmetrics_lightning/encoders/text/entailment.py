"""Pairs of sentences in, the probabilities that the first entails or contradicts the second out."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from capmetrics_lightning.encoders.backbone import Backbone
from capmetrics_lightning.encoders.holder import Encoder
from capmetrics_lightning.encoders.pretrained import Place, Pretrained, check_tokenizer, load_tokenizer
from capmetrics_lightning.encoders.tokens import padded, run_rows
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.storage import PathLike

DEFAULT_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"

_LABELS = ("entailment", "contradiction")
_CACHE_BYTES = 2**29


class Inference(NamedTuple):
    entailment: float
    contradiction: float
    truncated: bool


class EntailmentBackbone(Backbone):
    """A classifier of sentence pairs. ``columns`` says where entailment and contradiction are among its classes."""

    def __init__(self, place: Place) -> None:
        self.tokenizer = tokenizer = load_tokenizer(place.transformers, place.location)
        (model, missing), label = place.model("AutoModelForSequenceClassification"), place.label
        classes = {str(name).lower(): int(column) for column, name in model.config.id2label.items()}
        if not all(name in classes for name in _LABELS):
            raise ValueError(
                f"The model {label} has the classes {some(list(classes), 3)}. Use a model of natural language "
                f"inference whose configuration names 'entailment' and 'contradiction', such as {DEFAULT_MODEL}."
            )
        check_tokenizer(tokenizer, model.config, label)
        self.columns = [classes[name] for name in _LABELS]
        # RoBERTa leaves two positions unused.
        self.context_length = min(tokenizer.model_max_length, model.config.max_position_embeddings - 2)
        super().__init__(model, label, repr((sorted(tokenizer.get_vocab().items()), self.columns)), missing)

    def tokenize(self, premise: str, hypothesis: str) -> tuple[dict[str, list[int]], bool]:
        """Return the model's inputs, and whether the texts were cut to fit."""
        texts = [text.encode(errors="replace").decode() for text in (premise, hypothesis)]
        inputs = self.tokenizer(*texts, truncation=False, verbose=False, return_attention_mask=True)
        if len(inputs["input_ids"]) <= self.context_length:
            return dict(inputs), False
        cut = self.tokenizer(*texts, truncation=True, max_length=self.context_length, return_attention_mask=True)
        return dict(cut), True


class EntailmentEncoder(Encoder[EntailmentBackbone]):
    """Encoders that name the same model share one copy of it and one store of its answers.

    Args:
        model: A name on the Hugging Face hub, or a folder.
        allow_untrained: Accept a model that is wholly or partly as it was initialised.
        batch_tokens: The most tokens that the model sees at once, padding included.
    """

    is_public = False

    def __init__(self, model: PathLike, *, allow_untrained: bool, batch_tokens: int) -> None:
        source = Pretrained(Place.of(model), EntailmentBackbone)
        super().__init__(source, allow_untrained=allow_untrained, cache_bytes=_CACHE_BYTES)
        self._batch_tokens = batch_tokens

    def infer(self, pairs: Sequence[tuple[str, str]], device: torch.device) -> list[Inference]:
        """Judge each (premise, hypothesis)."""

        def encode(missing: list[tuple[str, str]]) -> Iterable[Inference]:
            def run(group: list[int]) -> Iterable[Tensor]:
                padding = {name: backbone.tokenizer.pad_token_id if name == "input_ids" else 0 for name in rows[0]}
                inputs = {name: padded([rows[at][name] for at in group], padding[name], device) for name in padding}
                logits: Tensor = backbone.model(**inputs, return_dict=True).logits
                return logits.softmax(-1).unbind()

            with self.shared.running_on(device) as backbone:
                rows, truncated = zip(*(backbone.tokenize(*pair) for pair in missing), strict=True)
                shares = run_rows(backbone, [len(row["input_ids"]) for row in rows], self._batch_tokens, run)
            entailment, contradiction = torch.stack(shares)[:, backbone.columns].T.tolist()
            return map(Inference, entailment, contradiction, truncated)

        self.refresh()
        return self.backbone.recall(pairs, encode, lasting=False)
