"""CLIP models with seeded weights, in the forms of both libraries."""

import json
import re
from functools import cache

import torch
from safetensors.torch import save_file

from capmetrics_lightning.encoders.isolation import loading
from tests.support.saved import Saved
from tests.support.tiny_tokenizers import tokenizer_from

TINY = {
    "embed_dim": 16,
    "quick_gelu": True,
    "vision_cfg": {"image_size": 32, "layers": 2, "width": 32, "head_width": 16, "patch_size": 8},
    "text_cfg": {"context_length": 77, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 2},
}
TRANSFORMERS_NAMES = {
    r"^visual\.class_embedding": "vision_model.embeddings.class_embedding",
    r"^visual\.conv1": "vision_model.embeddings.patch_embedding",
    r"^visual\.positional_embedding": "vision_model.embeddings.position_embedding.weight",
    r"^visual\.ln_pre": "vision_model.pre_layrnorm",
    r"^visual\.ln_post": "vision_model.post_layernorm",
    r"^visual\.proj": "visual_projection.weight",
    r"^visual\.transformer\.resblocks": "vision_model.encoder.layers",
    r"^token_embedding": "text_model.embeddings.token_embedding",
    r"^positional_embedding": "text_model.embeddings.position_embedding.weight",
    r"^ln_final": "text_model.final_layer_norm",
    r"^text_projection": "text_projection.weight",
    r"^transformer\.resblocks": "text_model.encoder.layers",
    r"\.ln_(\d)": r".layer_norm\1",
    r"\.c_fc": ".fc1",
    r"\.c_proj": ".fc2",
    r"\.attn\.": ".self_attn.",
}


def seeded_clip(seed=0, config=TINY):
    """Return an open_clip model that passes for a trained one, with cosines above 0 as real ones have."""
    import open_clip

    with loading():
        torch.manual_seed(seed)
        model = open_clip.CLIP(**config)
        for layer in model.modules():
            if isinstance(layer, torch.nn.LayerNorm):
                layer.weight.normal_(1, 0.1)
                layer.bias.normal_(0, 0.1)
        shared = torch.randn(config["embed_dim"])
        for norm, projection in ((model.ln_final, model.text_projection), (model.visual.ln_post, model.visual.proj)):
            norm.bias += 1.5 * shared @ torch.linalg.pinv(projection)
    return model.eval()


def save_open_clip(model, folder, config=TINY):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return folder


def as_transformers(model, config=TINY):
    """Return a ``CLIPModel`` with the weights of an open_clip model."""
    import transformers

    def tower(options, heads):
        return {
            "hidden_size": options["width"],
            "intermediate_size": 4 * options["width"],
            "num_hidden_layers": options["layers"],
            "num_attention_heads": heads,
            "hidden_act": "quick_gelu" if config.get("quick_gelu") else "gelu",
        }

    vision, text = config["vision_cfg"], config["text_cfg"]
    converted = transformers.CLIPModel(
        transformers.CLIPConfig(
            projection_dim=config["embed_dim"],
            text_config=tower(text, text["heads"]) | {"max_position_embeddings": text["context_length"]},
            vision_config=tower(vision, vision["width"] // vision.get("head_width", 64))
            | {"image_size": vision["image_size"], "patch_size": vision["patch_size"]},
        )
    )
    weights = {}
    for name, value in model.state_dict().items():
        for pattern, replacement in TRANSFORMERS_NAMES.items():
            name = re.sub(pattern, replacement, name)
        if "in_proj_" in name:
            weights |= {
                name.replace("in_proj_", f"{part}_proj."): third
                for part, third in zip("qkv", value.chunk(3), strict=True)
            }
        else:
            weights[name] = value.T if name.endswith("_projection.weight") else value
    converted.load_state_dict(weights)
    return converted.eval()


@cache
def transformers_tokenizer():
    """Return OpenAI's vocabulary, which open_clip ships, as a tokenizer of transformers."""
    source = open_clip_tokenizer()
    markers = {"<start_of_text>": "<|startoftext|>", "<end_of_text>": "<|endoftext|>"}
    vocabulary = {markers.get(token, token): number for token, number in source.encoder.items()}
    return tokenizer_from("CLIP", vocabulary, merges=list(source.bpe_ranks))


@cache
def open_clip_tokenizer():
    import open_clip

    return open_clip.SimpleTokenizer()


def save_transformers(model, folder, config=TINY):
    as_transformers(model, config).save_pretrained(folder)
    transformers_tokenizer().save_pretrained(folder)
    size = config["vision_cfg"]["image_size"]
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": size, "crop_size": size}))
    return folder


def _save_seeded(folder, seed):
    save_open_clip(seeded_clip(seed), folder)


TINY_CLIP, OTHER_TINY_CLIP = Saved(_save_seeded, seed=0), Saved(_save_seeded, seed=1)
