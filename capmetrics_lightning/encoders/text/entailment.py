"""Pairs of sentences in, the probabilities that the first entails or contradicts the second out."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from capmetrics_lightning.encoders import pretrained
from capmetrics_lightning.encoders.base import Encoder
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.encoders.shared_model import MODEL_LOCK, SharedModel
from capmetrics_lightning.encoders.tokens import padded, run_batches
from capmetrics_lightning.support.escaping import replace_surrogates
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.storage import PathLike

DEFAULT_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"

_LABELS = ("entailment", "contradiction")
_CACHE_BYTES = 2**29


class Inference(NamedTuple):
    entailment: float
    contradiction: float
    truncated: bool


class EntailmentEncoder(Encoder):
    """A classifier of sentence pairs. It sees at most ``batch_tokens`` tokens at once, padding included."""

    def __init__(
        self, model: PathLike, allow_untrained: bool, batch_tokens: int, *, precision: Precision = "float32"
    ) -> None:
        super().__init__(
            pretrained.locate(model), allow_untrained=allow_untrained, cache_bytes=_CACHE_BYTES, precision=precision
        )
        self._batch_tokens = batch_tokens

    def _load(self, source: str) -> SharedModel:
        with pretrained.quiet_transformers("semantic") as transformers:
            tokenizer, label = pretrained.load_tokenizer(transformers, source), pretrained.label_of(source)
            model, missing = pretrained.load_model(transformers.AutoModelForSequenceClassification, source)
        columns = _columns(model, label)
        pretrained.check_tokenizer(tokenizer, model.config, label)
        if model.config.model_type in ("bert", "roberta"):
            # The classifier reads the first token alone, so the others can stop after the last attention.
            model.base_model.encoder.layer[-1].attention.output.register_forward_pre_hook(_first_token)
        settings = sorted(tokenizer.get_vocab().items()), columns
        return SharedModel(model, label, repr(settings), missing, tokenizer=tokenizer)

    def infer(self, pairs: Sequence[tuple[str, str]], device: torch.device) -> list[Inference]:
        """Classify each (premise, hypothesis)."""
        shared = self.shared

        def run(batch: list[dict[str, list[int]]]) -> Iterable[Tensor]:
            padding = {name: shared.tokenizer.pad_token_id if name == "input_ids" else 0 for name in batch[0]}
            inputs = {name: padded([row[name] for row in batch], padding[name], device) for name in padding}
            logits: Tensor = shared.model(**inputs, return_dict=True).logits
            return logits.float().softmax(-1).unbind()

        def encode(missing: list[tuple[str, str]]) -> Iterable[Inference]:
            # Truncating changes the settings of the tokenizer, which other threads use.
            with MODEL_LOCK:
                rows, truncated = zip(*(self._tokenize(*pair) for pair in missing), strict=True)
            shares = run_batches(shared, run, rows, self._batch_tokens, device, lambda row: len(row["input_ids"]))
            entailment, contradiction = torch.stack(shares)[:, _columns(shared.model, shared.label)].T.tolist()
            return map(Inference, entailment, contradiction, truncated)

        self.refresh()
        return shared.features.get_many(pairs, encode, lasting=False)

    def _tokenize(self, premise: str, hypothesis: str) -> tuple[dict[str, list[int]], bool]:
        """Return the model's inputs, and whether the texts were cut to fit."""
        tokenizer = self.shared.tokenizer
        texts = replace_surrogates(premise), replace_surrogates(hypothesis)
        # RoBERTa leaves two positions unused.
        context_length = min(tokenizer.model_max_length, self.shared.model.config.max_position_embeddings - 2)
        inputs = tokenizer(*texts, truncation=False, verbose=False, return_attention_mask=True)
        if len(inputs["input_ids"]) <= context_length:
            return dict(inputs), False
        return dict(tokenizer(*texts, truncation=True, max_length=context_length, return_attention_mask=True)), True


def _first_token(layer: Any, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(states[:, :1] for states in inputs)


def _columns(model: Any, label: str) -> list[int]:
    """Return where entailment and contradiction are among the model's classes."""
    classes = {str(name).lower(): int(column) for column, name in model.config.id2label.items()}
    if not all(name in classes for name in _LABELS):
        raise ValueError(
            f"The model {label} has the classes {some(list(classes), 3)}. Use a model of natural language "
            f"inference whose configuration names 'entailment' and 'contradiction', such as {DEFAULT_MODEL}."
        )
    return [classes[name] for name in _LABELS]
