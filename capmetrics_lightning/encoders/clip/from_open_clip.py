"""CLIP and SigLIP models of open_clip."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from capmetrics_lightning.encoders.clip.model import SharedCLIP, Vocabulary, siglip_vocabulary, unit
from capmetrics_lightning.encoders.pixels import BICUBIC, BILINEAR, NORMALIZATIONS, Preprocessing, Squashing
from capmetrics_lightning.encoders.tokens import padded
from capmetrics_lightning.kernels.prefix_tree import batches_by_prefix, prefix_tree
from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.transfer import integers

# OpenAI's checkpoints keep these settings among the weights.
_NOT_WEIGHTS = ("input_resolution", "context_length", "vocab_size")
_FILTERS = {"bilinear": BILINEAR, "bicubic": BICUBIC}
# Attention over a tree costs the square of its size.
_NODES_ON_A_CPU = 384


class OpenCLIP(SharedCLIP):
    def image_features(self, pixels: Tensor) -> Tensor:
        features: Tensor = self.model.encode_image(pixels)
        return features

    def batches(self, rows: Sequence[Sequence[int]], budget: int, device: torch.device) -> Iterator[list[int]]:
        if self.family == "siglip":
            return super().batches(rows, budget, device)
        return batches_by_prefix(rows, min(budget, _NODES_ON_A_CPU) if device.type == "cpu" else budget)

    def text_features(self, rows: Sequence[Sequence[int]], device: torch.device) -> Iterator[Tensor]:
        if self.family == "siglip":
            return super().text_features(rows, device)
        # Under the causal mask a start such as "A photo depicts a man is" has the same features in every caption.
        tree = prefix_tree(rows)
        tokens, depths, ends = integers([tree.tokens, tree.depths, tree.ends], device)
        nodes = torch.arange(len(tokens), device=device)
        is_unseen = (nodes[:, None] < nodes) | (nodes[:, None] >= ends)
        features = unit(self._read(tokens[None], depths, torch.where(is_unseen, -math.inf, 0.0)))[0]
        return (whole[: len(row)] for whole, row in zip(features[padded(tree.paths, 0, device)], rows, strict=True))

    def token_features(self, tokens: Tensor) -> Tensor:
        return self._read(tokens, slice(None), None)

    def _read(self, tokens: Tensor, positions: Tensor | slice, mask: Tensor | None) -> Tensor:
        # The model's own methods insist on the full context, and give only the sentence's features.
        tower = getattr(self.model, "text", self.model)
        hidden = tower.token_embedding(tokens) + tower.positional_embedding[positions]
        features: Tensor = tower.ln_final(tower.transformer(hidden, attn_mask=mask))
        projection = tower.text_projection
        if projection is not None:
            features = projection(features) if isinstance(projection, nn.Module) else features @ projection
        return features

    def _word_tokens(self, text: str) -> list[int]:
        if self.family == "clip":
            return list(self.tokenizer.encode(text))
        cleaned = self.tokenizer.clean_fn(text)
        return list(self.tokenizer.tokenizer(cleaned, add_special_tokens=False, verbose=False)["input_ids"])

    def _own_sentence_features(self, text: str) -> Tensor:
        features: Tensor = self.model.encode_text(self.tokenizer([text], context_length=self.context_length))
        return features


def adopt(model: Any, tokenizer: Any, label: str) -> SharedCLIP:
    """Take over a model. Without a tokenizer, it gets OpenAI's."""
    open_clip = import_extra("open_clip", "clip")
    tower = getattr(model, "text", model)
    if getattr(tower, "pool_type", None) == "last" and tower.attn_mask is None:
        if not isinstance(tokenizer, open_clip.tokenizer.HFTokenizer):
            raise ValueError(
                f"The model {label} is not causal, as SigLIP is not, and needs its own tokenizer. Pass "
                "CLIPEncoder(model, tokenizer=open_clip.get_tokenizer(...))."
            )
        vocabulary = siglip_vocabulary(tower.token_embedding.num_embeddings, tokenizer.tokenizer, label)
        squashing, context_length = _squashing(model.visual, label), len(tower.positional_embedding)
        return OpenCLIP(
            model, tokenizer, label, squashing, context_length, vocabulary, tokenizer.tokenizer.pad_token_id
        )
    if tokenizer is None:
        tokenizer = open_clip.SimpleTokenizer()
    if not (
        isinstance(model, open_clip.CLIP | open_clip.CustomTextCLIP)
        and isinstance(tokenizer, open_clip.SimpleTokenizer)
        and getattr(tower, "attn_mask", None) is not None
    ):
        raise ValueError(
            f"The model {label} lacks CLIP's own causal text tower or its tokenizer, as CoCa and the models "
            "built on RoBERTa do. Use a model such as 'ViT-B-32:openai' or 'ViT-B-16-SigLIP2:webli'."
        )
    if tokenizer.vocab_size != tower.token_embedding.num_embeddings:
        raise ValueError(
            f"The model {label} has {tower.token_embedding.num_embeddings} tokens and the tokenizer has "
            f"{tokenizer.vocab_size}. Pass the model's own as CLIPEncoder(model, tokenizer=...)."
        )
    vocabulary = Vocabulary(tokenizer.vocab_size, tokenizer.sot_token_id, tokenizer.eot_token_id)
    preprocessing, context_length = _preprocessing(model.visual, label), len(tower.positional_embedding)
    return OpenCLIP(model, tokenizer, label, preprocessing, context_length, vocabulary)


def load_repository(name: str, label: str) -> SharedCLIP:
    """Load ``hf-hub:organisation/name`` or ``local-dir:folder``."""
    open_clip = import_extra("open_clip", "clip")
    return adopt(open_clip.create_model(name, require_pretrained=True), open_clip.get_tokenizer(name), label)


def load_published(architecture: str, tag: str) -> SharedCLIP:
    """Load the weights that open_clip knows by this tag."""
    open_clip = import_extra("open_clip", "clip")
    _configuration(architecture)
    published = open_clip.get_pretrained_cfg(architecture, tag)
    if not published:
        raise ValueError(
            f"{tag!r} is neither a file nor a tag of {architecture}. Its tags are: "
            f"{', '.join(open_clip.list_pretrained_tags_by_model(architecture)) or 'none'}."
        )
    # On a mismatch open_clip only warns, and keeps the wrong activation.
    quick_gelu = published.get("quick_gelu", False)
    try:
        open_clip.pretrained.download_pretrained(published)
    except (OSError, RuntimeError) as error:
        raise OSError(
            f"Cannot download the weights of {architecture}:{tag} ({error}). Without a network, load them once "
            "elsewhere and copy the Hugging Face cache, or pass model= a folder or 'ARCHITECTURE:FILE'."
        ) from error
    model = open_clip.create_model(architecture, tag, force_quick_gelu=quick_gelu, require_pretrained=True)
    return adopt(model, open_clip.get_tokenizer(architecture), f"{architecture}:{tag}")


def load_checkpoint(architecture: str, path: Path, quick_gelu: bool | None, normalization: str | None) -> SharedCLIP:
    """Load a file of weights with OpenAI's or open_clip's key names. Every weight must be there, and no other."""
    open_clip = import_extra("open_clip", "clip")
    configuration = _configuration(architecture)
    if configuration["text_cfg"].get("no_causal_mask"):
        raise ValueError(
            f"{path} does not say how {architecture} prepares its images. Put it in a folder with the model's "
            "open_clip_config.json and tokenizer, and pass the folder."
        )
    if quick_gelu is None and not configuration.get("quick_gelu"):
        raise ValueError(
            f"{path} does not say which activation its weights were trained with, and the wrong one changes every "
            "score. Pass CLIPEncoder(..., quick_gelu=True) for OpenAI's weights and those tuned from them, or "
            "quick_gelu=False for most others."
        )
    if quick_gelu is not None:
        configuration["quick_gelu"] = quick_gelu
    weights = _read_weights(path)
    model_class = open_clip.CustomTextCLIP if configuration.pop("custom_text", False) else open_clip.CLIP
    model = model_class(**configuration)
    try:
        model.load_state_dict(weights, strict=True)
    except RuntimeError as error:
        raise ValueError(f"{path} does not hold exactly the weights of {architecture}. {error!s:.600}") from error
    model.visual.preprocess_cfg = dict(zip(("mean", "std"), NORMALIZATIONS[normalization or "openai"], strict=True))
    if normalization is None and (tags := _normalized_otherwise(architecture, configuration.get("quick_gelu", False))):
        raise ValueError(
            f"{path} does not say how its images were normalised, and the wrong mean and deviation change every score. "
            f"Those of {architecture}:{tags[0]} are not OpenAI's. Pass CLIPEncoder(..., normalization=) the one of "
            f"{', '.join(map(repr, NORMALIZATIONS))} that the weights were trained with."
        )
    return adopt(model, open_clip.get_tokenizer(architecture), f"{architecture.removesuffix('-quickgelu')}:file")


def _normalized_otherwise(architecture: str, quick_gelu: bool) -> list[str]:
    """Return the tags of such published weights as do not have OpenAI's mean and deviation."""
    open_clip = import_extra("open_clip", "clip")
    tags = open_clip.list_pretrained_tags_by_model(architecture)
    return [
        tag
        for tag in tags
        if (published := open_clip.get_pretrained_cfg(architecture, tag)).get("quick_gelu", False) == quick_gelu
        and _mean_and_std(published) != NORMALIZATIONS["openai"]
    ]


def _mean_and_std(options: dict[str, Any]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    mean, std = NORMALIZATIONS["openai"]
    return tuple(options.get("mean") or mean), tuple(options.get("std") or std)


def _configuration(architecture: str) -> dict[str, Any]:
    configuration: dict[str, Any] | None = import_extra("open_clip", "clip").get_model_config(architecture)
    if configuration is None:
        raise ValueError(f"open_clip has no architecture {architecture!r}. See open_clip.list_models().")
    return configuration


def _read_weights(path: Path) -> dict[str, Tensor]:
    content: Any
    try:
        if path.suffix == ".safetensors":
            content = load_file(path)
        else:
            content = torch.load(path, map_location="cpu", weights_only=True)
        weights = {name.removeprefix("module."): value for name, value in content.get("state_dict", content).items()}
    except Exception as error:
        raise ValueError(
            f"{path} is damaged or holds more than tensors, and is not unpickled because that can run code. If you "
            "trust it, save its weights alone: torch.save(torch.load(path, weights_only=False)['state_dict'], new), "
            "or torch.save(torch.jit.load(path).state_dict(), new) for one of OpenAI's TorchScript archives."
        ) from error
    adapters = [name for name in weights if "lora" in name.lower()]
    if adapters:
        raise ValueError(
            f"{path} holds LoRA matrices ({some(adapters, 2)}), as PAC-S++ does. The file does not say which of them "
            "its other weights include already, and adding one twice changes every score. Merge them with the code "
            "that trained them, and save the plain weights."
        )
    return {name: value for name, value in weights.items() if name not in _NOT_WEIGHTS}


def _preprocessing(tower: Any, label: str) -> Preprocessing:
    options = getattr(tower, "preprocess_cfg", {})
    height, width = (tower.image_size,) * 2 if isinstance(tower.image_size, int) else tower.image_size
    resizing = options.get("interpolation", "bicubic"), options.get("resize_mode", "shortest")
    if height != width or resizing != ("bicubic", "shortest"):
        raise ValueError(
            f"The model {label} wants images of {height} by {width}, resized as {resizing}. Only CLIP's bicubic resize "
            "with a square crop is supported. Use a model such as 'ViT-B-32:openai'."
        )
    return Preprocessing(height, *_mean_and_std(options))


def _squashing(tower: Any, label: str) -> Squashing:
    options = getattr(tower, "preprocess_cfg", {})
    height, width = (tower.image_size,) * 2 if isinstance(tower.image_size, int) else tower.image_size
    # A model that was built without published weights carries CLIP's settings, which are wrong for it.
    if height != width or options.get("resize_mode") != "squash" or options.get("interpolation") not in _FILTERS:
        raise ValueError(
            f"The model {label} has the preprocess_cfg {options}. SigLIP needs resize_mode='squash', to a square, and "
            "its own mean and std. Load it by its tag, or set them with open_clip.set_model_preprocess_cfg."
        )
    return Squashing(height, tuple(options["mean"]), tuple(options["std"]), _FILTERS[options["interpolation"]])
