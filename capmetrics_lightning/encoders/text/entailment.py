"""Pairs of sentences in, the probabilities that the first entails or contradicts the second out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch

from capmetrics_lightning.encoders.pretrained import check_tokenizer, load_tokenizer, without_warnings
from capmetrics_lightning.encoders.shared import share
from capmetrics_lightning.encoders.text.backbone import TextSource
from capmetrics_lightning.encoders.text.holder import BackboneHolder
from capmetrics_lightning.encoders.weights import find_flaw, weights_checksum
from capmetrics_lightning.kernels.padding import batches_by_length
from capmetrics_lightning.support.atomic import PathLike
from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.ids import some

DEFAULT_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"

_LABELS = ("entailment", "contradiction")
_CACHE_BYTES = 2**29


class Inference(NamedTuple):
    entailment: float
    contradiction: float
    truncated: bool


class EntailmentBackbone:
    """A classifier of sentence pairs with its tokenizer.

    Attributes:
        columns: Where entailment and contradiction are among its classes.
        flaw: Why the weights cannot be those of a trained model, if they cannot.
    """

    def __init__(self, model: Any, tokenizer: Any, label: str, missing: list[str]) -> None:
        self.model, self.tokenizer, self.label = model.eval().requires_grad_(False), tokenizer, label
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
        self.flaw = find_flaw(model, missing)
        self.checksum = weights_checksum(model, repr((sorted(tokenizer.get_vocab().items()), self.columns)))

    def tokenize(self, premise: str, hypothesis: str) -> tuple[dict[str, list[int]], bool]:
        """Return the model's inputs, and whether the texts were cut to fit."""
        texts = [text.encode(errors="replace").decode() for text in (premise, hypothesis)]
        inputs = self.tokenizer(*texts, truncation=False, verbose=False, return_attention_mask=True)
        if len(inputs["input_ids"]) <= self.context_length:
            return dict(inputs), False
        cut = self.tokenizer(*texts, truncation=True, max_length=self.context_length, return_attention_mask=True)
        return dict(cut), True


@dataclass(frozen=True)
class EntailmentSource:
    kept: ClassVar[int] = 1

    place: TextSource

    def key(self) -> Any:
        return type(self), self.place.key()

    def load(self) -> EntailmentBackbone:
        transformers = import_extra("transformers", "semantic")
        with without_warnings(transformers.logging):
            tokenizer = load_tokenizer(transformers, self.place.location)
            model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
                self.place.location,
                dtype=torch.float32,
                weights_only=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
        return EntailmentBackbone(model, tokenizer, self.place.label, sorted(report["missing_keys"]))

    def has_changed(self, backbone: EntailmentBackbone) -> bool:
        return False


class EntailmentEncoder(BackboneHolder[EntailmentBackbone]):
    """Encoders that name the same model share one copy of it and one store of its answers.

    Args:
        model: A name on the Hugging Face hub, or a folder.
        allow_untrained: Accept a model that is wholly or partly as it was initialised.
        batch_tokens: The most tokens that the model sees at once, padding included.
    """

    def __init__(self, model: PathLike, *, allow_untrained: bool, batch_tokens: int) -> None:
        super().__init__(share(EntailmentSource(TextSource.of(model))), model, allow_untrained)
        self._batch_tokens = batch_tokens

    def infer(self, pairs: Sequence[tuple[str, str]], device: torch.device) -> list[Inference]:
        """Judge each (premise, hypothesis)."""
        self.shared.allow_memory(_CACHE_BYTES)
        memory = self.shared.passing
        found = {pair: memory.get(pair) for pair in pairs}
        missing = [pair for pair, inference in found.items() if inference is None]
        if missing:
            with self.shared.running_on(device) as backbone:
                rows, truncated = zip(*(backbone.tokenize(*pair) for pair in missing), strict=True)
                for group in batches_by_length([len(row["input_ids"]) for row in rows], self._batch_tokens):
                    shares = self._probabilities([rows[place] for place in group], device)
                    for place, (entailment, contradiction) in zip(group, shares, strict=True):
                        pair = missing[place]
                        found[pair] = Inference(entailment, contradiction, truncated[place])
                        memory.put(pair, found[pair], sum(map(len, pair)))
        return [found[pair] for pair in pairs]  # type: ignore[misc]

    def _probabilities(self, rows: list[dict[str, list[int]]], device: torch.device) -> list[list[float]]:
        backbone, width, inputs = self.backbone, max(len(row["input_ids"]) for row in rows), {}
        for name in rows[0]:
            padding = [backbone.tokenizer.pad_token_id if name == "input_ids" else 0] * width
            padded = [[*row[name], *padding][:width] for row in rows]
            inputs[name] = torch.tensor(padded, dtype=torch.int64, device=device)
        logits = backbone.model(**inputs, return_dict=True).logits
        if not logits.isfinite().all():
            raise ValueError(f"The model {backbone.label} gave numbers that are not finite. Its weights are damaged.")
        return [[shares[column] for column in backbone.columns] for shares in logits.softmax(-1).tolist()]
