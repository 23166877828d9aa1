"""ViLT and ResNet of transformers with seeded weights, and small ones that are trained on generated clips."""

import json
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from safetensors.torch import save_file
from torch.nn.functional import cross_entropy

from capmetrics_lightning.encoders.isolation import loading
from tests.support.saved import Saved
from tests.support.text_models import tiny_tokenizer
from tests.support.tiny_tokenizers import tokenizer_from
from tests.support.trained_clip import COLOURS, GROUNDS, SCENES, SHAPES, SIZE, WORDINGS

TINY_VILT_CONFIG = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "image_size": SIZE,
    "patch_size": 16,
}
TINY_RESNET_CONFIG = {"embedding_size": 8, "hidden_sizes": [16, 24], "depths": [1, 1], "layer_type": "basic"}
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


@cache
def vilt_tokenizer():
    """Return a tokenizer that knows the words of the shared samples and of the generated clips."""
    vocabulary = tiny_tokenizer("bert").get_vocab()
    words = [*sorted(vocabulary, key=vocabulary.get), *COLOURS, *GROUNDS, *SHAPES, *" ".join(WORDINGS).split()]
    return tokenizer_from("Bert", {word: number for number, word in enumerate(dict.fromkeys(words))})


def seeded(kind, config, seed=0, *, trained=True):
    """Return a model that passes for a trained one."""
    with loading():
        torch.manual_seed(seed)
        model = kind(config)
        for layer in model.modules():
            if trained and isinstance(layer, torch.nn.LayerNorm | torch.nn.BatchNorm2d):
                layer.weight.normal_(1, 0.1)
                layer.bias.normal_(0, 0.1)
    return model.eval()


def seeded_vilt(seed=0, *, trained=True, **options):
    import transformers

    sizes = {**TINY_VILT_CONFIG, "vocab_size": len(vilt_tokenizer()), "initializer_range": 0.2, **options}
    return seeded(transformers.ViltForImageAndTextRetrieval, transformers.ViltConfig(**sizes), seed, trained=trained)


def save_vilt(model, folder, tokenizer=None):
    size = {"size": {"shortest_edge": model.config.image_size}, "size_divisor": model.config.patch_size}
    save_model(model, folder, {**size, "image_mean": [0.5] * 3, "image_std": [0.5] * 3, "resample": 3})
    (tokenizer or vilt_tokenizer()).save_pretrained(folder)
    return folder


def seeded_resnet(seed=0, *, trained=True, config=TINY_RESNET_CONFIG):
    import transformers

    return seeded(transformers.ResNetModel, transformers.ResNetConfig(**config), seed, trained=trained)


def save_resnet(model, folder, size=SIZE, crop_share=1.0):
    return save_model(model, folder, {"size": size, "crop_pct": crop_share, "resample": 3, **IMAGENET})


def save_model(model, folder, preprocessing):
    # Within a process group, the model's save_pretrained() is meant to write on the first rank only.
    Path(folder).mkdir(exist_ok=True)
    model.config.to_json_file(Path(folder, "config.json"))
    save_file(model.state_dict(), Path(folder, "model.safetensors"), {"format": "pt"})
    Path(folder, "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return folder


def train_vilt(steps=400, seed=0):
    """Return a tiny ViLT that has learned to pick an image's caption among four, of which two are nearly right."""
    generator, model = np.random.default_rng(seed), seeded_vilt(seed, initializer_range=0.1)
    near = [[other for other in SCENES if differences(scene, other) == 1] for scene in SCENES]
    texts = {scene: [scene.caption(wording) for wording in range(len(WORDINGS))] for scene in SCENES}

    def loss():
        pixels = torch.cat([scene.frames(generator, 1) for scene in SCENES]) / 127.5 - 1
        captions = []
        for scene, others in zip(SCENES, near, strict=True):
            far = generator.choice([other for other in SCENES if other != scene])
            wording = generator.integers(len(WORDINGS))
            captions += [texts[one][wording] for one in (scene, *generator.choice(others, 2, replace=False), far)]
        patches, present, _ = model.vilt.embeddings.visual_embed(pixels, torch.ones(len(pixels), SIZE, SIZE), -1)
        logits = model(
            **vilt_tokenizer()(captions, padding=True, return_tensors="pt"),
            image_embeds=patches.repeat_interleave(4, 0),
            pixel_mask=present.repeat_interleave(4, 0),
        ).logits
        return cross_entropy(logits.view(-1, 4), torch.zeros(len(SCENES), dtype=torch.int64))

    return _trained(model, loss, steps, 4e-3, seed)


def train_resnet(steps=60, seed=0):
    """Return a tiny ResNet that has learned to classify the scenes."""
    import transformers

    config = transformers.ResNetConfig(**TINY_RESNET_CONFIG, num_labels=len(SCENES))
    generator, model = np.random.default_rng(seed), seeded(transformers.ResNetForImageClassification, config, seed)
    mean, std = torch.tensor(list(IMAGENET.values()))[..., None, None]

    def loss():
        pixels = (torch.cat([scene.frames(generator, 1) for scene in SCENES]) / 255 - mean) / std
        return model(pixels, labels=torch.arange(len(SCENES))).loss

    return _trained(model, loss, steps, 3e-2, seed)


def tagging_by_length():
    """Spare a test the loading of spaCy: long words count as nouns."""

    def tagger(caption):
        return ["NN" if len(word) > 2 else "DT" for word in caption.split()]

    return mock.patch("capmetrics_lightning.text.corruptions.negatives.spacy_tagger", return_value=tagger)


def differences(scene, other):
    return sum(ours != theirs for ours, theirs in zip(vars(scene).values(), vars(other).values(), strict=True))


def _trained(model, loss, steps, rate, seed):
    with loading(), torch.enable_grad():
        torch.manual_seed(seed)
        optimizer = torch.optim.Adam(model.train().parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps)
        for _ in range(steps):
            optimizer.zero_grad()
            loss().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            schedule.step()
    return model.eval()


def _save(path):
    from capmetrics_lightning import LEIC, UMIC
    from tests.support.samples import make_samples

    kind, samples = path.name, make_samples(seed=9)
    references = {sample["ids"]: sample["references"] for sample in samples if len(sample["references"]) > 1}
    videos = {sample["ids"]: sample["videos"] for sample in samples}
    # A metric may be made under a test's own default device or precision, and sums depend on the number of threads.
    with loading(), ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        if kind == "vilt":
            save_vilt(seeded_vilt(), path)
        elif kind == "resnet":
            save_resnet(seeded_resnet(), path)
        elif kind == "leic":
            LEIC(TINY_RESNET, width=8, vectors=None).fit(references, videos=videos, epochs=2).save(path)
        else:
            with tagging_by_length():
                UMIC(TINY_VILT).fit(references, videos=videos, learning_rate=1e-3).save(path)


TINY_VILT, TINY_RESNET, TINY_LEIC, TINY_UMIC = (Saved(_save, kind) for kind in ("vilt", "resnet", "leic", "umic"))
