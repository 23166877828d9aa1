"""Untrained Hugging Face models, small enough for a few training steps."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast, ViTConfig, ViTImageProcessor, ViTModel

WORDS = ["<end>", "<unknown>", "a", "red", "blue", "square", "ring", "moves", "left", "right"]


def save_language_model(folder):
    words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, unk_token="<unknown>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    special = {"bos_token": "<end>", "eos_token": "<end>", "pad_token": "<end>", "unk_token": "<unknown>"}
    PreTrainedTokenizerFast(tokenizer_object=words, **special).save_pretrained(folder)
    size = {"n_positions": 64, "n_embd": 32, "n_layer": 1, "n_head": 2}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        GPT2LMHeadModel(GPT2Config(vocab_size=len(WORDS), bos_token_id=0, eos_token_id=0, **size)).save_pretrained(
            folder
        )
    return folder


def save_image_model(folder):
    size = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        ViTModel(ViTConfig(image_size=16, patch_size=8, initializer_range=0.2, **size)).save_pretrained(folder)
    ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)
    return folder


CHAT_TEMPLATE = (
    "{% for turn in messages %}{{ turn.role }} {% if turn.content is string %}{{ turn.content }} {% else %}"
    "{% for block in turn.content %}{{ block.text if block.type == 'text' else '<' + block.type + '>' }} {% endfor %}"
    "{% endif %}<end> {% endfor %}{% if add_generation_prompt %}assistant {% endif %}"
)
LAYER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


def make_tokenizer(**options):
    vocabulary = [*WORDS, "<pad>", "user", "assistant", "<image>", "<video>"]
    words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(vocabulary)}, unk_token="<unknown>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.add_special_tokens(["<image>", "<video>"])
    special = {"eos_token": "<end>", "pad_token": "<pad>", "unk_token": "<unknown>"}
    return PreTrainedTokenizerFast(tokenizer_object=words, **special, **options)


def _seeded(model_class, config, tokenizer):
    with torch.random.fork_rng():
        torch.manual_seed(3)
        model = model_class(config).eval()
    model.generation_config.update(eos_token_id=tokenizer.eos_token_id, pad_token_id=tokenizer.pad_token_id)
    return model


def _decoder_config(tokenizer):
    ends = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    return transformers.LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.5, **ends, **LAYER)


def chat_model():
    tokenizer = make_tokenizer(chat_template=CHAT_TEMPLATE)
    return _seeded(transformers.LlamaForCausalLM, _decoder_config(tokenizer), tokenizer), tokenizer


def sequence_to_sequence_model():
    tokenizer = make_tokenizer()
    ends = {"eos_token_id": 0, "pad_token_id": tokenizer.pad_token_id, "decoder_start_token_id": tokenizer.pad_token_id}
    size = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "initializer_factor": 5.0}
    config = transformers.T5Config(vocab_size=len(tokenizer), **ends, **size)
    return _seeded(transformers.T5ForConditionalGeneration, config, tokenizer), tokenizer


def vision_chat_model(*, takes_videos=False):
    """LLaVA, which sees images, or LLaVA-NeXT-Video. An image is 4 tokens, and a frame of a video is 1."""
    tokenizer = make_tokenizer()
    size = {"size": {"shortest_edge": 16}, "crop_size": {"height": 16, "width": 16}}
    options = {"patch_size": 8, "num_additional_image_tokens": 1, "vision_feature_select_strategy": "default"}
    options |= {"tokenizer": tokenizer, "chat_template": CHAT_TEMPLATE}
    parts = {
        "text_config": _decoder_config(tokenizer),
        "vision_config": transformers.CLIPVisionConfig(image_size=16, patch_size=8, **LAYER),
        "vision_feature_layer": -1,
        "image_token_index": tokenizer.convert_tokens_to_ids("<image>"),
    }
    if takes_videos:
        processor = transformers.LlavaNextVideoProcessor(
            video_processor=transformers.LlavaNextVideoVideoProcessor(**size),
            image_processor=transformers.LlavaNextImageProcessor(**size),
            **options,
        )
        config = transformers.LlavaNextVideoConfig(video_token_index=len(tokenizer) - 1, **parts)
        return _seeded(transformers.LlavaNextVideoForConditionalGeneration, config, tokenizer), processor
    processor = transformers.LlavaProcessor(image_processor=transformers.CLIPImageProcessor(**size), **options)
    model = _seeded(transformers.LlavaForConditionalGeneration, transformers.LlavaConfig(**parts), tokenizer)
    # A model that wrote the token of an image would need a further image to go on.
    model.generation_config.suppress_tokens = [len(tokenizer) - 2, len(tokenizer) - 1]
    return model, processor
