"""ViLT (Kim et al., 2021) as a joint model."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.nn.utils.rnn import pad_sequence

from capmetrics_lightning.encoders import pretrained
from capmetrics_lightning.encoders.pixels import Pixels, normalized
from capmetrics_lightning.encoders.shared_model import SharedModel
from capmetrics_lightning.encoders.tokens import padded, plain_tokenizer, presence, word_pieces
from capmetrics_lightning.support.transfer import moved

VILT_COCO = "dandelin/vilt-b32-finetuned-coco"

_LONGEST_TO_SHORTEST = 1333 / 800
_REMEDY = (
    f"This metric needs one that reads a text together with an image. Use a ViLT, such as {VILT_COCO}, or pass a "
    "joint model of your own. For a text-only encoder, use BERTScore."
)


class ViLT(nn.Module):
    """A ``ViltModel`` with its tokenizer, its preprocessing and its matching head, if it has one.

    Its images are what ``resize`` gave. Every patch takes part, in order: transformers would draw them from the
    global random generator.
    """

    def __init__(self, vilt: Any, head: nn.Linear | None, tokenizer: Any, pixels: Pixels, size_divisor: int) -> None:
        super().__init__()
        self.vilt, self.head = vilt, head
        self._pixels, self._size_divisor = pixels, size_divisor
        self._start, self._end = tokenizer.cls_token_id, tokenizer.sep_token_id
        self._most_pieces: int = vilt.config.max_position_embeddings - 2
        self._tokenizer = plain_tokenizer(tokenizer)

    def resize(self, frame: Tensor) -> Tensor:
        """Scale uint8 ``[3, H, W]`` as the model's image processor does, to whole patches and at least one."""
        size, divisor, sides = self._pixels.size, self._size_divisor, frame.shape[1:]
        scaled = [size if side == min(sides) else size / min(sides) * side for side in sides]
        shrink = min(1.0, int(_LONGEST_TO_SHORTEST * size) / max(scaled))
        height, width = (max(1, int(shrink * side + 0.5) // divisor) * divisor for side in scaled)
        return self._pixels.resize(frame, height, width)

    def is_truncated(self, text: str) -> bool:
        return len(word_pieces(self._tokenizer, text)) > self._most_pieces

    def token_states(self, texts: Sequence[str], images: Sequence[Tensor]) -> list[Tensor]:
        output, lengths = self._run(texts, images)
        return [states[1 : length - 1] for states, length in zip(output.last_hidden_state, lengths, strict=True)]

    def pooled(self, texts: Sequence[str], images: Sequence[Tensor]) -> Tensor:
        pooled: Tensor = self._run(texts, images)[0].pooler_output
        return pooled

    def _run(self, texts: Sequence[str], images: Sequence[Tensor]) -> tuple[Any, list[int]]:
        device = self.vilt.device
        rows = [[self._start, *word_pieces(self._tokenizer, text)[: self._most_pieces], self._end] for text in texts]
        distinct = {id(image): image for image in images}
        embedded = dict(zip(distinct, map(self._patches, moved(list(distinct.values()), device)), strict=True))
        patches = [embedded[id(image)] for image in images]
        output = self.vilt(
            input_ids=padded(rows, 0, device),
            attention_mask=presence(rows, device),
            image_embeds=pad_sequence(patches, batch_first=True),
            pixel_mask=presence(patches, device),
            return_dict=True,
        )
        return output, list(map(len, rows))

    def _patches(self, image: Tensor) -> Tensor:
        embeddings, config = self.vilt.embeddings, self.vilt.config
        patches = embeddings.patch_embeddings(normalized(image[None], self._pixels))
        first, grid = embeddings.position_embeddings[0, :1], embeddings.position_embeddings[0, 1:]
        side = config.image_size // config.patch_size
        places = interpolate(grid.T.reshape(1, -1, side, side), patches.shape[2:], mode="bilinear", align_corners=True)
        return torch.cat([embeddings.cls_token[0] + first, (patches + places)[0].flatten(1).T])


def load_vilt(location: str) -> SharedModel:
    """Load the model strictly, but for its pooler and matching head, which only UMIC needs."""
    with pretrained.quiet_transformers("clip") as transformers:
        config = pretrained.require_type(transformers, location, "vilt", _REMEDY)
        tokenizer = pretrained.load_tokenizer(transformers, location)
        pretrained.check_tokenizer(tokenizer, config, location)
        stored = pretrained.image_options(transformers, location)
        pixels, size_divisor = Pixels.of(stored, location), stored.get("size_divisor") or config.patch_size
        whole, missing = pretrained.load_model(transformers.ViltForImageAndTextRetrieval, location, config=config)
    needed = [name for name in missing if not name.startswith(("rank_output.", "vilt.pooler."))]
    if needed != missing:
        whole.vilt.pooler = whole.rank_output = None
    model = ViLT(whole.vilt, whole.rank_output, tokenizer, pixels, size_divisor)
    settings = pixels, size_divisor, sorted(tokenizer.get_vocab().items()), tokenizer.tokenize("Two DOGS at the café!")
    return SharedModel(model, pretrained.label_of(location), repr(settings), needed)
