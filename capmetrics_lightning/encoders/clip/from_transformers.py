"""CLIP models of transformers."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.encoders.clip.backbone import CLIPBackbone, Vocabulary
from capmetrics_lightning.encoders.pixels import OPENAI_MEAN, OPENAI_STD, Preprocessing
from capmetrics_lightning.encoders.pretrained import load_tokenizer
from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.ids import some


class TransformersBackbone(CLIPBackbone):
    def image_features(self, pixels: Tensor) -> Tensor:
        pooled = self.model.vision_model(pixel_values=pixels).pooler_output
        features: Tensor = self.model.visual_projection(pooled)
        return features

    def token_features(self, tokens: Tensor) -> Tensor:
        features: Tensor = self.model.text_projection(self.model.text_model(input_ids=tokens).last_hidden_state)
        return features

    def _word_tokens(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, truncation=False, verbose=False)["input_ids"])

    def _own_sentence_features(self, text: str) -> Tensor:
        tokens = self.tokenizer([text], truncation=True, max_length=self.context_length, return_tensors="pt")
        output = self.model.get_text_features(input_ids=tokens["input_ids"])
        # Version 4 returns a tensor, and version 5 an object.
        features: Tensor = getattr(output, "pooler_output", output)
        return features


def adopt(model: Any, tokenizer: Any, label: str) -> CLIPBackbone:
    """Take over a model. Without a tokenizer, it gets the one of the place it was loaded from."""
    transformers = import_extra("transformers", "clip")
    if not isinstance(model, transformers.CLIPModel):
        raise TypeError(f"A model of transformers must be a CLIPModel, with both towers, not {type(model).__name__}.")
    remedy = "Save the tokenizer beside the model, or pass CLIPEncoder(model, tokenizer=...) with a loaded model."
    if tokenizer is None:
        if not model.name_or_path:
            raise ValueError(f"The model {label} has no tokenizer. {remedy}")
        tokenizer = load_tokenizer(transformers, model.name_or_path)
    text = model.config.text_config
    # A folder without tokenizer files gives a vocabulary of two tokens and no error.
    if len(tokenizer) != text.vocab_size:
        raise ValueError(f"The model {label} has {text.vocab_size} tokens and its tokenizer {len(tokenizer)}. {remedy}")
    vocabulary = Vocabulary(text.vocab_size, tokenizer.bos_token_id, tokenizer.eos_token_id)
    preprocessing = _preprocessing(model, label)
    return TransformersBackbone(model, tokenizer, label, preprocessing, text.max_position_embeddings, vocabulary)


def load(name: str, label: str) -> CLIPBackbone:
    """Load a repository of the hub or a folder. Every weight must be there, and no other."""
    transformers = import_extra("transformers", "clip")
    kind = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
    if kind != "clip":
        raise ValueError(f"{name} is a {kind!r} model. Use a CLIP model, such as 'openai/clip-vit-base-patch32'.")
    model, report = transformers.CLIPModel.from_pretrained(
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
    size, options, home = model.config.vision_config.image_size, {}, Path(model.name_or_path)
    # A model that was made or saved without a processor is taken to have CLIP's usual one.
    if model.name_or_path and (not home.is_dir() or any(home.glob("*processor_config.json"))):
        reader = import_extra("transformers.image_processing_base", "clip").ImageProcessingMixin
        options = reader.get_image_processor_dict(model.name_or_path)[0]
    usual = {
        "size": (size, {"shortest_edge": size}),
        "crop_size": (size, {"height": size, "width": size}),
        "rescale_factor": (1 / 255,),
        "resample": (3,),
        **dict.fromkeys(("do_resize", "do_center_crop", "do_rescale", "do_normalize"), (True,)),
    }
    for option, accepted in usual.items():
        if option in options and options[option] not in accepted:
            raise ValueError(
                f"The image processor of {label} has {option}={options[option]!r}. Only CLIP's bicubic resize to "
                f"{size} with a square crop is supported. Use a model such as 'openai/clip-vit-base-patch32'."
            )
    return Preprocessing(
        size, tuple(options.get("image_mean", OPENAI_MEAN)), tuple(options.get("image_std", OPENAI_STD))
    )
