"""The CLIP metrics for one sample at a time, as their papers state them, with Pillow and open_clip's own methods."""

import math
from collections import Counter

import torch
from PIL import Image
from torchvision import transforms

from tests.support.tiny_clip import open_clip_tokenizer

START, END = 49406, 49407


def pillow_pipeline(size):
    return transforms.Compose(
        [
            transforms.Resize(size, interpolation=transforms.InterpolationMode.BICUBIC),
            transforms.CenterCrop(size),
            transforms.ToTensor(),
            transforms.Normalize((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)),
        ]
    )


def as_images(frames):
    return [Image.fromarray(frame.permute(1, 2, 0).numpy()) for frame in torch.as_tensor(frames)]


def unit(vectors):
    return vectors.double() / vectors.double().norm(dim=-1, keepdim=True)


def harmonic(first, second):
    return 2 * first * second / (first + second) if first + second else 0.0


def token_ids(text):
    row = open_clip_tokenizer()([text])[0].tolist()
    return row[: row.index(END) + 1]


def idf_of(sentences):
    counts = Counter(token for sentence in sentences for token in {0, *token_ids(sentence)})
    idf = {token: math.log((len(sentences) + 1) / (count + 1)) for token, count in counts.items()}
    idf[END] = sum(idf.values()) / len(idf)
    return lambda token: idf.get(token, math.log(len(sentences) + 1))


class PlainClip:
    def __init__(self, model):
        self.model = model
        self.pipeline = pillow_pipeline(model.visual.image_size[0])

    @torch.no_grad()
    def frames(self, images):
        return unit(self.model.encode_image(torch.stack([self.pipeline(image) for image in images])))

    @torch.no_grad()
    def sentence(self, text):
        return unit(self.model.encode_text(open_clip_tokenizer()([text])))[0]

    @torch.no_grad()
    def tokens(self, text):
        padded = open_clip_tokenizer()([text])
        layers = self.model.forward_intermediates(text=padded, text_indices=1, normalize_intermediates=True)
        return unit(layers["text_intermediates"][-1][0, : len(token_ids(text))] @ self.model.text_projection)

    def clip_score(self, caption, frames, weight=2.5, prefix="A photo depicts "):
        return weight * max(float(unit(frames.mean(0)) @ self.sentence(prefix + caption)), 0)

    def ref_clip_score(self, caption, references, frames, weight=2.5, prefix="A photo depicts "):
        candidate = self.sentence(prefix + caption)
        best = max(float(candidate @ self.sentence(prefix + reference)) for reference in references)
        return harmonic(self.clip_score(caption, frames, weight, prefix), max(best, 0))

    def emscore(self, caption, frames, idf):
        tokens = self.tokens(caption)
        coarse = float(tokens[-1] @ unit(frames.mean(0)))
        return (coarse + greedy_f(tokens, list(map(idf, token_ids(caption))), frames, [1] * len(frames))) / 2

    def emscore_ref(self, caption, references, frames, idf):
        tokens, weights = self.tokens(caption), list(map(idf, token_ids(caption)))
        others = [(self.tokens(reference), list(map(idf, token_ids(reference)))) for reference in references]
        coarse = max(float(tokens[-1] @ other[-1]) for other, _ in others)
        fine = max(greedy_f(tokens, weights, *other) for other in others)
        return (self.emscore(caption, frames, idf) + (coarse + fine) / 2) / 2


def greedy_f(left, left_weights, right, right_weights):
    def mean(values, weights):
        weights = weights if any(weights) else [1] * len(weights)
        return sum(value * weight for value, weight in zip(values.tolist(), weights, strict=True)) / sum(weights)

    similarities = left @ right.T
    return harmonic(mean(similarities.amax(1), left_weights), mean(similarities.amax(0), right_weights))
