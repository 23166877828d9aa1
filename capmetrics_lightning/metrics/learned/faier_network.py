"""FAIEr's network: a scene graph of the image, fused with those of the references, against that of the caption."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_sequence, pad_packed_sequence, pad_sequence

_WORD_WIDTH = 300
_MARGIN = 0.2


class Text(NamedTuple):
    """The numbers of a text's words, and of the words of each of its (subject, relation, object) triplets."""

    words: list[int]
    triplets: list[list[int]]


class Items(NamedTuple):
    """Vectors ``[owners, most items, width]``, and which of them are not padding."""

    vectors: Tensor
    is_real: Tensor

    @classmethod
    def of(cls, rows: Sequence[Tensor]) -> "Items":
        lengths = torch.tensor(list(map(len, rows)), device=rows[0].device)
        # The last row makes room for one item even if nobody has any.
        vectors = pad_sequence([*rows, rows[0].new_zeros(1, rows[0].shape[1])], batch_first=True)[:-1]
        return cls(vectors, torch.arange(vectors.shape[1], device=vectors.device) < lengths[:, None])


class Fusion(nn.Module):
    """Adds to each node of one level what the references say about it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = nn.Linear(width, 1, bias=False)
        self.fold = nn.GRUCell(width, width)
        self.union = nn.Linear(2 * width, width, bias=False)

    def forward(self, nodes: Tensor, references: Sequence[Sequence[Tensor]]) -> Tensor:
        """Take nodes ``[images, regions, width]``, and the items ``[items, width]`` of each image's references."""
        memory = torch.zeros_like(nodes)
        for turn in range(max(map(len, references))):
            owners = [image for image, clip in enumerate(references) if len(clip) > turn]
            items = Items.of([references[image][turn] for image in owners])
            rows = torch.tensor(owners, device=nodes.device)
            logits = self.attention((nodes[rows, :, None] * items.vectors[:, None]).tanh()).squeeze(3)
            # Padding is zeros, so a reference without items gives zeros, whatever its weights.
            weights = logits.masked_fill(~items.is_real[:, None], torch.finfo(logits.dtype).min).softmax(2)
            folded = self.fold((weights @ items.vectors).flatten(0, 1), memory[rows].flatten(0, 1))
            memory = memory.index_copy(0, rows, folded.unflatten(0, (len(owners), -1)))
        fused: Tensor = self.union(torch.cat([nodes, memory], dim=2))
        return fused


class FAIErNetwork(nn.Module):
    """Each region comes as its box, in four numbers, followed by ``feature_width`` features."""

    def __init__(self, vocabulary_size: int, feature_width: int, width: int) -> None:
        super().__init__()
        self.objects = nn.Sequential(
            nn.Linear(feature_width, width, bias=False), nn.Tanh(), nn.Linear(width, width, bias=False)
        )
        self.offsets = nn.Linear(4, 1, bias=False)
        self.relations = nn.Linear(width, width, bias=False)
        self.embedding = nn.Embedding(vocabulary_size, _WORD_WIDTH)
        self.word_reader = nn.GRU(_WORD_WIDTH, width, bidirectional=True)
        self.triplet_reader = nn.GRU(_WORD_WIDTH, width, bidirectional=True)
        self.fusions = nn.ModuleList([Fusion(width), Fusion(width)])

    def forward(
        self,
        images: Sequence[Tensor],
        references: Sequence[Sequence[Text]],
        captions: Sequence[Text],
        *,
        all_pairs: bool = False,
    ) -> Tensor:
        """Return each caption's score with its own image, or with ``all_pairs`` the scores ``[images, captions]``."""
        regions = Items.of([image.to(self.offsets.weight.device) for image in images])
        texts = [*captions, *(text for clip in references for text in clip)]
        levels = zip(self._nodes(regions), (self._words(texts), self._triplets(texts)), self.fusions, strict=True)
        scores = []
        for nodes, encoded, fusion in levels:
            rest = iter(encoded[len(captions) :])
            fused = fusion(nodes, [[next(rest) for _ in clip] for clip in references])
            said = Items.of(encoded[: len(captions)])
            if all_pairs:
                products = torch.einsum("ird,cwd->icwr", fused, said.vectors)
            else:
                products = (said.vectors @ fused.mT)[:, None]
            best = products.masked_fill(~regions.is_real[:, None, None], -torch.inf).amax(3).sum(2)
            scores.append((best if all_pairs else best[:, 0]) / said.is_real.sum(1).clamp(min=1))
        return scores[0] + scores[1]

    def _nodes(self, regions: Items) -> tuple[Tensor, Tensor]:
        boxes, objects = regions.vectors[..., :4], self.objects(regions.vectors[..., 4:])
        # Of signed offsets, the softmax would cancel a node's own box and make all relation nodes equal.
        logits = self.offsets((boxes[:, :, None] - boxes[:, None]).abs()).squeeze(3)
        weights = logits.masked_fill(~regions.is_real[:, None], -torch.inf).softmax(2)
        return objects, self.relations(weights @ objects).tanh()

    def _words(self, texts: Sequence[Text]) -> list[Tensor]:
        states, _ = self._read(self.word_reader, [text.words for text in texts])
        return [row[: len(text.words)] for row, text in zip(states, texts, strict=True)]

    def _triplets(self, texts: Sequence[Text]) -> list[Tensor]:
        _, last = self._read(self.triplet_reader, [triplet for text in texts for triplet in text.triplets] or [[]])
        counts = [len(text.triplets) for text in texts]
        return list(last[: sum(counts)].split(counts))

    def _read(self, reader: nn.GRU, rows: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        """Return the states at every word and the last states, each as the mean of both directions."""
        # A reader takes no empty row. What it makes of the filler is cut off.
        numbers = pack_sequence([torch.tensor(row or [0], device="cpu") for row in rows], enforce_sorted=False)
        numbers = numbers.to(self.embedding.weight.device)  # type: ignore[arg-type]
        states, last = reader(numbers._replace(data=self.embedding(numbers.data)))
        # Left to restore the order itself, it would read it back from the device.
        padded, _ = pad_packed_sequence(PackedSequence(states.data, states.batch_sizes), batch_first=True)
        return padded[states.unsorted_indices].unflatten(2, (2, -1)).mean(2), last.mean(0)


def hardest_negative_loss(scores: Tensor, is_right: Tensor) -> Tensor:
    """Return the mean triplet loss in both directions. ``is_right`` marks the pairs that are no negatives."""
    own, wrong = scores.diagonal(), scores.masked_fill(is_right, -torch.inf)
    return ((_MARGIN + wrong.amax(1) - own).relu() + (_MARGIN + wrong.amax(0) - own).relu()).mean()
