"""Seeded captions, clips and a CLIP model, so that a machine can be checked without a download."""

import string
from itertools import product
from typing import Any

import numpy as np
import torch

from capmetrics_lightning import CLIPEncoder
from tests.support.tiny_tokenizers import tokenizer_from

END = 0
SAMPLES, LENGTH = 6, 20
_WORDS = ["", *("".join(letters) for letters in product("bdfgklmprt", "aeiou", repeat=2))]
_CHANCES = 1 / np.arange(1, len(_WORDS))


def token_references(clips: int, references: int = 20, longest: int = 14) -> dict[str, list[list[int]]]:
    """Like MSR-VTT's: the sentences of a clip share phrases, and words are as unevenly frequent as real ones."""
    chance = np.random.default_rng(0)
    words = 1 + chance.choice(len(_CHANCES), (clips, references + 1, longest), p=_CHANCES / _CHANCES.sum())
    sentences = np.where(chance.random((clips, references, longest)) < 0.5, words[:, :1], words[:, 1:]).tolist()
    lengths = chance.integers(longest // 3, longest + 1, (clips, references))
    return {
        f"clip{clip}": [row[:length] for row, length in zip(rows, lengths[clip], strict=True)]
        for clip, rows in enumerate(sentences)
    }


def sampled(references: dict[str, list[list[int]]], ids: list[str], samples: int, length: int) -> torch.Tensor:
    """Return ``[clips, samples, length]``: the first half of one reference, and the second half of the next."""

    def spliced(rows: list[list[int]], sample: int) -> list[int]:
        first, second = rows[sample % len(rows)], rows[(sample + 1) % len(rows)]
        return (first[: len(first) // 2] + second[len(second) // 2 :] + [END] * length)[:length]

    return torch.tensor([[spliced(references[name], sample) for sample in range(samples)] for name in ids])


def as_text(row: list[int]) -> str:
    return " ".join(_WORDS[token] for token in row).strip()


def text_set(clips: int) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Return predictions and references."""
    references = token_references(clips)
    predictions = map(as_text, sampled(references, list(references), 1, LENGTH)[:, 0].tolist())
    texts = {name: list(map(as_text, rows)) for name, rows in references.items()}
    return dict(zip(references, predictions, strict=True)), texts


def frames(clips: int) -> torch.Tensor:
    return torch.randint(256, (clips, 4, 3, 48, 64), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def seeded_clip() -> CLIPEncoder:
    import transformers

    tokens = [*(letter + end for letter in string.printable[:94] for end in ("", "</w>")), "<|startoftext|>"]
    vocabulary = {token: number for number, token in enumerate([*tokens, "<|endoftext|>"])}
    tower: dict[str, Any] = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    ends = {"vocab_size": len(vocabulary), "bos_token_id": len(tokens) - 1, "eos_token_id": len(tokens)}
    torch.manual_seed(0)
    model = transformers.CLIPModel(
        transformers.CLIPConfig(
            projection_dim=32,
            text_config=tower | ends | {"num_attention_heads": 2, "max_position_embeddings": 128},
            vision_config=tower | {"num_attention_heads": 2, "image_size": 32, "patch_size": 8},
        )
    )
    # Real cosines are above 0, where CLIPScore clips them. A direction that both towers share sees to that.
    with torch.no_grad():
        model.visual_projection.weight.copy_(model.text_projection.weight)
        model.text_model.final_layer_norm.bias.fill_(1)
        model.vision_model.post_layernorm.bias.fill_(1)
    return CLIPEncoder(model.eval(), tokenizer=tokenizer_from("CLIP", vocabulary, merges=[]), allow_untrained=True)
