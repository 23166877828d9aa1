"""A model of the BERT family: texts in; token vectors, sentence vectors or attention flow out, each worked out once."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import torch
from torch import Tensor

from capmetrics_lightning.encoders import pretrained
from capmetrics_lightning.encoders.base import Encoder
from capmetrics_lightning.encoders.isolation import plain_float32
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.encoders.shared_model import MODEL_LOCK, SharedModel
from capmetrics_lightning.encoders.tokens import padded, plain_tokenizer, presence, run_batches, word_pieces
from capmetrics_lightning.kernels.attention import information_flow
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import CPU

SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

# A text in parts, each with whether its vector is wanted.
TextParts = tuple[tuple[str, bool], ...]

# The English vocabularies of BERT, uncased and cased, and of RoBERTa, which many other models have taken over.
_ENGLISH_TOKENS = (("the", 1996), ("the", 1103), ("Ġthe", 5))
_PROBE = "Two DOGS at the café, 3 times!"


class TokenFeatures(NamedTuple):
    """A text's tokens from start to end and their unit vectors, on the CPU."""

    tokens: list[int]
    vectors: Tensor
    truncated: bool


class SentenceFeatures(NamedTuple):
    """On the CPU: the unit vector of a text, and the sum of the tokens' vectors of each wanted part."""

    vector: Tensor
    parts: Tensor
    truncated: bool


class TextEncoder(Encoder):
    """One copy of a model serves all layers. It sees at most ``batch_tokens`` tokens at once, padding included."""

    # BERTScore's and the two of SMURF.
    max_idle_models = 3

    def __init__(
        self,
        model: PathLike,
        allow_untrained: bool,
        batch_tokens: int,
        cache_bytes: int,
        spill_bytes: int = 0,
        *,
        precision: Precision = "float32",
    ) -> None:
        self._batch_tokens = whole_number("batch_tokens", batch_tokens, 1)
        location = pretrained.locate(model)
        super().__init__(
            location,
            allow_untrained=allow_untrained,
            cache_bytes=cache_bytes,
            spill_bytes=spill_bytes,
            precision=precision,
        )
        network, tokenizer = self.shared.model, self.shared.tokenizer
        self.start, self.end, self.padding = tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id
        self.vocabulary_size: int = network.config.vocab_size
        # Another thread may be running the model with some of its layers taken out.
        with MODEL_LOCK:
            self.layers = len(_stack(network).layer)
        self.has_english_vocabulary = any(self.token_id(token) == number for token, number in _ENGLISH_TOKENS)
        # MPNet has BERT's English vocabulary at other numbers.
        self.is_english = self.has_english_vocabulary or network.config.model_type == "mpnet"
        self.marks_spaces = network.config.model_type == "roberta" and self.token_id("Ġ") is not None
        # RoBERTa's positions start after the number of its padding token.
        unused_positions = getattr(network.embeddings, "padding_idx", -1) + 1
        self.context_length = min(tokenizer.model_max_length, network.config.max_position_embeddings - unused_positions)

    def _load(self, source: str) -> SharedModel:
        with pretrained.quiet_transformers("semantic") as transformers:
            tokenizer, label = pretrained.load_tokenizer(transformers, source), pretrained.label_of(source)
            # The other implementations do not give their attention.
            model, missing = pretrained.load_model(transformers.AutoModel, source, attn_implementation="eager")
        # Language models are saved without a pooler, and transformers fills what is missing with random numbers.
        if hasattr(model, "pooler"):
            model.pooler = None
        missing = [name for name in missing if not name.startswith("pooler.")]
        markers = tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id
        if not hasattr(_stack(model), "layer") or None in markers or not tokenizer.is_fast:
            raise ValueError(
                f"The model {label} is a {model.config.model_type!r}. Use an encoder that is built like BERT, such as "
                "RoBERTa, DistilBERT, XLM-RoBERTa or DeBERTa."
            )
        pretrained.check_tokenizer(tokenizer, model.config, label)
        settings = sorted(tokenizer.get_vocab().items()), word_pieces(plain_tokenizer(tokenizer), _PROBE)
        return SharedModel(model, label, repr(settings), missing, tokenizer=tokenizer)

    def token_id(self, token: str) -> int | None:
        number: int | None = self.shared.tokenizer.backend_tokenizer.token_to_id(token)
        return number

    def pieces(self, text: str) -> list[int]:
        """Tokenize without special tokens, padding or truncation."""
        return word_pieces(self.shared.tokenizer.backend_tokenizer, text)

    def enclose(self, pieces: list[int]) -> tuple[list[int], bool]:
        """Return the tokens from start to end, and whether pieces were cut to fit."""
        room = self.context_length - 2
        return [self.start, *pieces[:room], self.end], len(pieces) > room

    def tokenize(self, text: str) -> tuple[list[int], bool]:
        """Return the tokens from start to end as BERTScore has them, and whether some were cut to fit."""
        text = text.strip()
        # RoBERTa spells a word otherwise if no space comes before it.
        return self.enclose(self.pieces(f" {text}" if text and self.marks_spaces else text))

    def token_features(
        self, texts: Sequence[str], layer: int, device: torch.device, *, lasting: bool
    ) -> list[TokenFeatures]:
        """Return the features of each text. ``lasting`` says that the texts will come again, as references do."""

        def encode(missing: list[tuple[str, int]]) -> Iterable[TokenFeatures]:
            rows, truncated = zip(*(self.tokenize(text) for text, _ in missing), strict=True)
            states = self._states(rows, layer, device, lambda states: states / states.norm(dim=-1, keepdim=True))
            return map(TokenFeatures, rows, states, truncated)

        self.refresh()
        return self.shared.features.get_many([(text, layer) for text in texts], encode, lasting=lasting)

    def sentences(self, texts: Sequence[str], device: torch.device, *, lasting: bool) -> list[SentenceFeatures]:
        """Return the features of whole texts. ``lasting`` says that they will come again, as references do."""
        return self.features([((text.strip(), False),) for text in texts], device, lasting=lasting)

    def features(self, texts: Sequence[TextParts], device: torch.device, *, lasting: bool) -> list[SentenceFeatures]:
        """Return the features of texts whose parts are joined by spaces. A part that was cut off has a zero vector.

        A text's vector is the mean of the last layer's, as the ``all-*`` models of Sentence Transformers are used.
        """

        def encode(missing: list[TextParts]) -> Iterable[TokenFeatures]:
            pieces = list(map(self._pieces_of_parts, missing))
            rows, truncated = zip(*(self.enclose(list(chain(*parts))) for parts in pieces), strict=True)
            states = self._states(rows, self.layers, device, lambda states: states)
            with plain_float32(CPU):
                return list(map(TokenFeatures, repeat([]), map(_pooled, states, pieces, missing), truncated))

        self.refresh()
        held = self.shared.features.get_many(texts, encode, lasting=lasting)
        return [SentenceFeatures(vectors[0], vectors[1:], truncated) for _, vectors, truncated in held]

    def _pieces_of_parts(self, text: TextParts) -> list[list[int]]:
        return [self.pieces(f" {part}" if place else part) for place, (part, _) in enumerate(text)]

    def flows(self, rows: Sequence[tuple[int, ...]], device: torch.device) -> list[float]:
        """Return the information flow of each row of tokens. Nothing attends to a padding token within a row."""

        def run(batch: list[tuple[int, ...]]) -> Iterable[Tensor]:
            tokens = padded(batch, self.padding, device)
            mask = (tokens != self.padding).long()
            output = self.shared.model(input_ids=tokens, attention_mask=mask, output_attentions=True, return_dict=True)
            with plain_float32(device):
                attentions = tuple(layer.float() for layer in output.attentions)
                return information_flow(attentions, presence(batch, device).bool()).unbind()

        def encode(missing: list[tuple[int, ...]]) -> Iterable[float]:
            return map(float, run_batches(self.shared, run, missing, self._batch_tokens, device))

        self.refresh()
        return self.shared.features.get_many(rows, encode, lasting=False)

    def _states(
        self, rows: Sequence[list[int]], layer: int, device: torch.device, finish: Callable[[Tensor], Tensor]
    ) -> list[Tensor]:
        """Return ``[tokens, width]`` on the host for each row. ``finish`` works on a whole batch of them."""

        def run(batch: list[list[int]]) -> Iterable[Tensor]:
            states = self._hidden_states(padded(batch, self.padding, device), presence(batch, device), layer)
            return [whole[: len(row)] for whole, row in zip(finish(states), batch, strict=True)]

        return run_batches(self.shared, run, rows, self._batch_tokens, device)

    def _hidden_states(self, tokens: Tensor, mask: Tensor, layer: int) -> Any:
        """Return ``[texts, length, width]`` after this many layers, without running the others."""
        stack = _stack(self.shared.model)
        whole, stack.layer = stack.layer, stack.layer[:layer]
        try:
            return self.shared.model(input_ids=tokens, attention_mask=mask, return_dict=True).last_hidden_state.float()
        finally:
            stack.layer = whole


def _pooled(states: Tensor, pieces: list[list[int]], text: TextParts) -> Tensor:
    rows, inner, start = [torch.nn.functional.normalize(states.mean(0), dim=0)], states[1:-1], 0
    for part, (_, is_wanted) in zip(pieces, text, strict=True):
        if is_wanted:
            rows.append(inner[start : start + len(part)].sum(0))
        start += len(part)
    return torch.stack(rows)


def _stack(model: Any) -> Any:
    return getattr(model, "encoder", None) or getattr(model, "transformer", None)
