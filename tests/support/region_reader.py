"""A joint model of a user's, simple enough to work out by hand."""

import torch
from torch import nn

from tests.support.word_vectors import TOY


class RegionReader(nn.Module):
    """A word's state is its toy vector plus ``sight`` times the mean of the image's regions."""

    def __init__(self, sight=1.0):
        super().__init__()
        self.sight = sight
        self.head = nn.Linear(2, 1)
        self.head.load_state_dict({"weight": torch.tensor([[1.0, -2.0]]), "bias": torch.tensor([0.5])})

    def token_states(self, texts, images):
        words = [torch.tensor([TOY[word] for word in text.split()]).float().reshape(-1, 2) for text in texts]
        return [states + self.sight * image.mean(0) for states, image in zip(words, images, strict=True)]

    def pooled(self, texts, images):
        return torch.stack([states.mean(0) for states in self.token_states(texts, images)])
