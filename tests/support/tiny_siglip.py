"""SigLIP models with seeded weights, in the forms of both libraries."""

import json

from safetensors.torch import save_file

from tests.support.picture_models import save_model, seeded
from tests.support.samples import ACTIONS, PLACES, SUBJECTS
from tests.support.saved import Saved

CONTEXT, SIZE = 24, 32
_TOKENS = ["<pad>", "</s>", "<unk>", *sorted(set(" ".join(SUBJECTS + ACTIONS + PLACES).lower().split())), "."]
_HALF = [0.5] * 3


def _save_tokenizer(folder):
    import tokenizers
    import transformers

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: at for at, word in enumerate(_TOKENS)}, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    markers = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, **markers).save_pretrained(folder)


def save_siglip(folder, resample=3, seed=0):
    import transformers

    tower = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = {"vocab_size": len(_TOKENS), "max_position_embeddings": CONTEXT, "bos_token_id": None, "eos_token_id": 1}
    config = transformers.SiglipConfig(
        text_config=tower | text, vision_config=tower | {"image_size": SIZE, "patch_size": 8}
    )
    pixels = {"size": {"height": SIZE, "width": SIZE}, "resample": resample, "image_mean": _HALF, "image_std": _HALF}
    _save_tokenizer(save_model(seeded(transformers.SiglipModel, config, seed), folder, pixels))
    return folder


def save_open_clip_siglip(folder):
    import open_clip

    text = {"context_length": CONTEXT, "vocab_size": len(_TOKENS), "width": 16, "heads": 2, "layers": 1}
    text |= {"no_causal_mask": True, "proj_bias": True, "pool_type": "last"}
    text |= {"hf_tokenizer_name": "in the folder", "tokenizer_kwargs": {"clean": "canonicalize"}}
    vision = {"image_size": SIZE, "layers": 1, "width": 32, "head_width": 16, "patch_size": 8}
    config = {"embed_dim": 16, "text_cfg": text, "vision_cfg": vision}
    pixels = {"mean": _HALF, "std": _HALF, "interpolation": "bicubic", "resize_mode": "squash"}
    stored = {"model_cfg": config | {"custom_text": True}, "preprocess_cfg": pixels}
    (folder / "open_clip_config.json").write_text(json.dumps(stored))
    model = seeded(lambda options: open_clip.CustomTextCLIP(**options), config)
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    _save_tokenizer(folder)
    return folder


TINY_SIGLIP = Saved(save_siglip)
# It finds some of the samples' captions well supported by their frames.
KEEN_SIGLIP = Saved(save_siglip, seed=3)
