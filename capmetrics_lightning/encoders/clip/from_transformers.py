"""CLIP and SigLIP models of transformers."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.encoders.clip.model import SharedCLIP, Vocabulary, siglip_vocabulary
from capmetrics_lightning.encoders.pixels import BICUBIC, BILINEAR, NORMALIZATIONS, Preprocessing, Squashing
from capmetrics_lightning.encoders.pretrained import image_options, load_tokenizer
from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.ids import some

# SigLIP 2 has the type of SigLIP, but for its NaFlex models, whose images keep their shape.
_CLASSES = {"clip": "CLIPModel", "siglip": "SiglipModel"}


class TransformersCLIP(SharedCLIP):
    def image_features(self, pixels: Tensor) -> Tensor:
        pooled = self.model.vision_model(pixel_values=pixels).pooler_output
        features: Tensor = pooled if self.family == "siglip" else self.model.visual_projection(pooled)
        return features

    def token_features(self, tokens: Tensor) -> Tensor:
        projection = self.model.text_model.head if self.family == "siglip" else self.model.text_projection
        features: Tensor = projection(self.model.text_model(input_ids=tokens).last_hidden_state)
        return features

    def _word_tokens(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, truncation=False, verbose=False)["input_ids"])

    def _own_sentence_features(self, text: str) -> Tensor:
        options = {"padding": "max_length" if self.family == "siglip" else False, "max_length": self.context_length}
        tokens = self.tokenizer([text], truncation=True, return_tensors="pt", **options)
        features: Tensor = self.model.get_text_features(input_ids=tokens["input_ids"]).pooler_output
        return features


def adopt(model: Any, tokenizer: Any, label: str) -> SharedCLIP:
    """Take over a model. Without a tokenizer, it gets the one of the place it was loaded from."""
    transformers = import_extra("transformers", "clip")
    if not isinstance(model, transformers.CLIPModel | transformers.SiglipModel):
        raise TypeError(
            f"A model of transformers must be a CLIPModel or SiglipModel, with both towers, not {type(model).__name__}."
        )
    remedy = "Save the tokenizer beside the model, or pass CLIPEncoder(model, tokenizer=...) with a loaded model."
    if tokenizer is None:
        if not model.name_or_path:
            raise ValueError(f"The model {label} has no tokenizer. {remedy}")
        tokenizer = load_tokenizer(transformers, model.name_or_path)
    text = model.config.text_config
    length = text.max_position_embeddings
    if isinstance(model, transformers.SiglipModel):
        vocabulary, squashing = siglip_vocabulary(text.vocab_size, tokenizer, label), _squashing(model, label)
        return TransformersCLIP(model, tokenizer, label, squashing, length, vocabulary, tokenizer.pad_token_id)
    # A folder without tokenizer files gives a vocabulary of two tokens and no error.
    if len(tokenizer) != text.vocab_size:
        raise ValueError(f"The model {label} has {text.vocab_size} tokens and its tokenizer {len(tokenizer)}. {remedy}")
    vocabulary = Vocabulary(text.vocab_size, tokenizer.bos_token_id, tokenizer.eos_token_id)
    # Every SigLIP has the same mean and deviation, and not every CLIP.
    if _was_saved_without_processor(model):
        raise ValueError(
            f"{model.name_or_path} does not say how its images were normalised, and the wrong mean and deviation "
            "change every score. Save the image processor that the model was trained with beside it: "
            "AutoImageProcessor.from_pretrained(ORIGINAL).save_pretrained(FOLDER)."
        )
    return TransformersCLIP(model, tokenizer, label, _preprocessing(model, label), length, vocabulary)


def load(name: str, label: str) -> SharedCLIP:
    """Load a repository of the hub or a folder. Every weight must be there, and no other."""
    transformers = import_extra("transformers", "clip")
    kind = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
    if kind not in _CLASSES:
        raise ValueError(
            f"{name} is a {kind!r} model. Use a CLIP model, such as 'openai/clip-vit-base-patch32', or a SigLIP model "
            "with a fixed size of image, such as 'google/siglip2-base-patch16-224'."
        )
    model, report = getattr(transformers, _CLASSES[kind]).from_pretrained(
        name, dtype=torch.float32, weights_only=True, output_loading_info=True
    )
    # transformers fills missing weights with random numbers.
    for problem in ("missing", "mismatched", "unexpected"):
        names = sorted(str(key) for key in report[f"{problem}_keys"] if "position_ids" not in str(key))
        if names:
            raise ValueError(
                f"{name} has {len(names)} {problem} weights: {some(names, 3)}. Save the whole model again."
            )
    return adopt(model, None, label)


def _preprocessing(model: Any, label: str) -> Preprocessing:
    size, (mean, std) = model.config.vision_config.image_size, NORMALIZATIONS["openai"]
    usual = {
        "size": (size, {"shortest_edge": size}),
        "crop_size": (size, {"height": size, "width": size}),
        "resample": (BICUBIC,),
        "do_center_crop": (True,),
    }
    options = _image_options(model, label, usual, f"CLIP's bicubic resize to {size} with a square crop")
    return Preprocessing(size, tuple(options.get("image_mean", mean)), tuple(options.get("image_std", std)))


def _squashing(model: Any, label: str) -> Squashing:
    size, (mean, std) = model.config.vision_config.image_size, NORMALIZATIONS["half"]
    usual = {
        "size": ({"height": size, "width": size},),
        "resample": (BILINEAR, BICUBIC),
        "do_center_crop": (False, None),
    }
    options = _image_options(model, label, usual, f"SigLIP's bilinear or bicubic resize to {size} by {size}")
    mean, std = tuple(options.get("image_mean", mean)), tuple(options.get("image_std", std))
    return Squashing(size, mean, std, options.get("resample", BICUBIC))


def _was_saved_without_processor(model: Any) -> bool:
    home = Path(model.name_or_path)
    return bool(model.name_or_path) and home.is_dir() and not any(home.glob("*processor_config.json"))


def _image_options(model: Any, label: str, usual: dict[str, Any], supported: str) -> dict[str, Any]:
    """Return the settings of the model's image processor, if they are among the ``usual`` values."""
    options: dict[str, Any] = {}
    # A model that was built in code has its library's defaults.
    if model.name_or_path and not _was_saved_without_processor(model):
        options = image_options(import_extra("transformers", "clip"), model.name_or_path)
    always = {"rescale_factor": (1 / 255,), **dict.fromkeys(("do_resize", "do_rescale", "do_normalize"), (True,))}
    for option, accepted in (usual | always).items():
        if option in options and options[option] not in accepted:
            raise ValueError(
                f"The image processor of {label} has {option}={options[option]!r}. Only {supported} is supported."
            )
    return options
