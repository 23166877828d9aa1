"""Turning what ``generate`` returns into captions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from capmetrics_lightning.data.batch import as_list
from capmetrics_lightning.rewards.samples import decode_rows
from capmetrics_lightning.text.chat_templates import opens_conversation

TokenLists = list[list[int]]


class TokenDecoder:
    """A ``decode=`` option: a tokenizer or processor of Hugging Face, or a function of token ids."""

    def __init__(self, decode: Any) -> None:
        self._tokenizer = getattr(decode, "tokenizer", decode) if hasattr(decode, "batch_decode") else decode
        self._method = next((name for name in ("batch_decode", "decode_batch") if hasattr(decode, name)), None)
        if self._method is None and not callable(decode):
            raise TypeError(
                "decode takes a tokenizer, a processor, or a function that turns token ids into captions, "
                f"not {decode!r:.80}."
            )
        self.end = getattr(self._tokenizer, "eos_token_id", None)
        if self.end is None:
            self.end = getattr(self._tokenizer, "sep_token_id", None)
        self._padding = getattr(self._tokenizer, "pad_token_id", None)

    def __call__(self, sequences: Sequence[Any], prompt_ids: Any = None, input_ids: Any = None) -> list[Any]:
        """Return one caption a row, up to its end token. Captions that are text already are returned as they are.

        Args:
            sequences: One list of token ids a sample. Negative ids, such as the -100 that pads labels, are dropped.
            prompt_ids: The prompts, which are dropped from the rows that start with them.
            input_ids: What the model was given, which may be prompts or the ground truth.
        """
        if all(isinstance(sequence, str) for sequence in sequences):
            return list(sequences)
        rows = _token_lists(sequences, "'captions'")
        if prompt_ids is not None:
            prompts = _token_lists(prompt_ids, "'prompt_ids'")
            if len(prompts) != len(rows):
                raise ValueError(f"There are {len(rows)} captions but {len(prompts)} rows of 'prompt_ids'.")
            rows = list(map(_without_prompt, rows, prompts))
        elif input_ids is not None and getattr(input_ids, "ndim", 2) == 2:
            prompts = _token_lists(input_ids, "'input_ids'")
            if self._start_with_prompts(prompts, rows):
                rows = list(map(_without_prompt, rows, prompts))
        captions = self._decode(list(map(self._until_end, rows)))
        # The turns of a chat prompt have end tokens too. It stays whole, for the cleaning to deal with.
        return [
            self._decode([row])[0] if opens_conversation(caption) else caption
            for row, caption in zip(rows, captions, strict=True)
        ]

    def _decode(self, rows: TokenLists) -> list[str]:
        if self._method is not None:
            decode = partial(getattr(self._tokenizer, self._method), skip_special_tokens=True)
            return [text.strip() for text in decode_rows(decode, rows)]
        return decode_rows(self._tokenizer, rows)

    def _until_end(self, row: list[int]) -> list[int]:
        # BART and GPT-2 also start with their end token, and may be padded with it on the left.
        start = next((position for position, token in enumerate(row) if token != self.end), len(row))
        return row[: row.index(self.end, start)] if self.end in row[start:] else row

    def _start_with_prompts(self, inputs: TokenLists, rows: TokenLists) -> bool:
        """A decoder continues its input. A perfect caption starts with the ground truth too, but that has ended."""
        if len(inputs) != len(rows) or not all(
            0 < len(given) < len(row) and row[: len(given)] == given for given, row in zip(inputs, rows, strict=True)
        ):
            return False
        if self.end is not None:
            return any(given[-1] not in (self.end, self._padding) for given in inputs)
        return any(self._decode([row[len(given) - 1 :] for given, row in zip(inputs, rows, strict=True)]))


def _without_prompt(row: list[int], prompt: list[int]) -> list[int]:
    return row[len(prompt) :] if row[: len(prompt)] == prompt else row


def _token_lists(sequences: Any, field: str) -> TokenLists:
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in as_list(sequences, field, "row of token ids")]
    for position, row in enumerate(rows):
        if not isinstance(row, list | tuple) or not all(type(token) is int for token in row):
            raise TypeError(
                f"With decode=, {field} must hold one row of token ids a sample, but sample {position} has "
                f"{row!r:.60}. Pass what the model generates, not logits."
            )
    return [[token for token in row if token >= 0] for row in rows]
