"""A text encoder of transformers with its tokenizer, loaded strictly."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from capmetrics_lightning.encoders.pretrained import (
    check_tokenizer,
    find_folder,
    load_tokenizer,
    plain_pieces,
    without_warnings,
)
from capmetrics_lightning.encoders.text.spill import SpillFile
from capmetrics_lightning.encoders.weights import file_stamps, find_flaw, weights_checksum
from capmetrics_lightning.support.extras import import_extra

# The hub serves these organisations' models with and without the prefix.
_OPTIONAL_PREFIX = re.compile("^(FacebookAI|google-bert|distilbert)/")
# The English vocabularies of BERT, uncased and cased, and of RoBERTa, which many other models have taken over.
_ENGLISH_TOKENS = (("the", 1996), ("the", 1103), ("Ġthe", 5))
_PROBE = "Two DOGS at the café, 3 times!"


class TextBackbone:
    """A model that belongs to this library.

    Attributes:
        flaw: Why the weights cannot be those of a trained model, if they cannot.
        spilled: Features of references for which there was no room in memory.
    """

    def __init__(self, model: Any, tokenizer: Any, label: str, missing: list[str]) -> None:
        self.model = model.eval().requires_grad_(False)
        self.label = label
        self._stack = getattr(model, "encoder", None) or getattr(model, "transformer", None)
        self.start, self.end, self.padding = tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id
        if not hasattr(self._stack, "layer") or None in (self.start, self.end, self.padding) or not tokenizer.is_fast:
            raise ValueError(
                f"The model {label} is a {model.config.model_type!r}. Use an encoder that is built like BERT, such as "
                "RoBERTa, DistilBERT, XLM-RoBERTa or DeBERTa."
            )
        self.layers = len(self._stack.layer)  # type: ignore[union-attr]
        self.vocabulary_size: int = model.config.vocab_size
        check_tokenizer(tokenizer, model.config, label)
        self._tokenizer = tokenizer.backend_tokenizer
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self.vocabulary: dict[str, int] = tokenizer.get_vocab()
        self.is_english = any(self.vocabulary.get(token) == number for token, number in _ENGLISH_TOKENS)
        self.marks_spaces = model.config.model_type == "roberta" and "Ġ" in self.vocabulary
        # RoBERTa's positions start after the number of its padding token.
        unused_positions = getattr(model.embeddings, "padding_idx", -1) + 1
        self.context_length = min(tokenizer.model_max_length, model.config.max_position_embeddings - unused_positions)
        self.flaw = find_flaw(model, missing)
        self.checksum = weights_checksum(model, repr((sorted(self.vocabulary.items()), self.pieces(_PROBE))))
        self.spilled = SpillFile()

    def pieces(self, text: str) -> list[int]:
        """Tokenize without start token, end token or truncation."""
        return plain_pieces(self._tokenizer, text)

    def enclose(self, pieces: list[int]) -> tuple[list[int], bool]:
        """Return the tokens from start to end, and whether pieces were cut to fit."""
        room = self.context_length - 2
        return [self.start, *pieces[:room], self.end], len(pieces) > room

    def hidden_states(self, tokens: Tensor, mask: Tensor, layer: int) -> Tensor:
        """Return ``[texts, length, width]`` after this many layers, without running the others."""
        stack: Any = self._stack
        whole = stack.layer
        stack.layer = whole[:layer]
        try:
            states: Tensor = self.model(input_ids=tokens, attention_mask=mask, return_dict=True).last_hidden_state
        finally:
            stack.layer = whole
        return states

    def attentions(self, tokens: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        """Return ``[texts, heads, length, length]`` for each layer."""
        output = self.model(input_ids=tokens, attention_mask=mask, output_attentions=True, return_dict=True)
        return tuple(output.attentions)


@dataclass(frozen=True)
class TextSource:
    """A repository of the hub or a folder. ``label`` holds no path, since paths differ between machines."""

    # BERTScore's and the two of SMURF.
    kept: ClassVar[int] = 3

    label: str
    folder: Path | None
    location: str = field(compare=False)

    @classmethod
    def of(cls, model: Any) -> "TextSource":
        """Make sense of a ``model=`` option."""
        if folder := find_folder(model, "A text model", needs_organisation=False):
            return cls("transformers folder", folder, str(folder))
        return cls(_OPTIONAL_PREFIX.sub("", model), None, model)

    def key(self) -> Hashable:
        return self, file_stamps(self.folder)

    def load(self) -> TextBackbone:
        transformers = import_extra("transformers", "semantic")
        with without_warnings(transformers.logging):
            tokenizer = load_tokenizer(transformers, self.location)
            model, report = transformers.AutoModel.from_pretrained(
                self.location,
                dtype=torch.float32,
                # The other implementations do not give their attention.
                attn_implementation="eager",
                weights_only=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
        # Language models are saved without a pooler, and transformers fills what is missing with random numbers.
        if hasattr(model, "pooler"):
            model.pooler = None
        missing = sorted(name for name in report["missing_keys"] if not name.startswith("pooler."))
        return TextBackbone(model, tokenizer, self.label, missing)

    def has_changed(self, backbone: TextBackbone) -> bool:
        return False
