"""A text encoder of transformers with its tokenizer, loaded strictly."""

from typing import Any

from torch import Tensor

from capmetrics_lightning.encoders.backbone import Backbone
from capmetrics_lightning.encoders.pretrained import Pieces, Place, check_tokenizer, load_tokenizer

# The English vocabularies of BERT, uncased and cased, and of RoBERTa, which many other models have taken over.
_ENGLISH_TOKENS = (("the", 1996), ("the", 1103), ("Ġthe", 5))
_PROBE = "Two DOGS at the café, 3 times!"


class TextBackbone(Backbone):
    # BERTScore's and the two of SMURF.
    kept = 3

    def __init__(self, place: Place) -> None:
        tokenizer, label = load_tokenizer(place.transformers, place.location), place.label
        # The other implementations do not give their attention.
        model, missing = place.model("AutoModel", attn_implementation="eager")
        # Language models are saved without a pooler, and transformers fills what is missing with random numbers.
        if hasattr(model, "pooler"):
            model.pooler = None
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
        self.pieces = Pieces(tokenizer)
        self.vocabulary: dict[str, int] = tokenizer.get_vocab()
        self.is_english = any(self.vocabulary.get(token) == number for token, number in _ENGLISH_TOKENS)
        self.marks_spaces = model.config.model_type == "roberta" and "Ġ" in self.vocabulary
        # RoBERTa's positions start after the number of its padding token.
        unused_positions = getattr(model.embeddings, "padding_idx", -1) + 1
        self.context_length = min(tokenizer.model_max_length, model.config.max_position_embeddings - unused_positions)
        reading = repr((sorted(self.vocabulary.items()), self.pieces(_PROBE)))
        super().__init__(model, label, reading, [name for name in missing if not name.startswith("pooler.")])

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
