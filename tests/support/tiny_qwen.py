"""Seeded Qwen2.5-VL and Qwen3-VL of a few thousand weights, with their real processors."""

import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

SPECIAL = ["<end>", "<pad>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
WORDS = ["<unknown>", "user", "assistant", "a", "red", "blue", "square", "ring", "moves", "left", "right"]
# As in Qwen's own template, a key decides what a block is, whatever its value.
TEMPLATE = (
    "{% for turn in messages %}{{ turn.role }} {% for block in turn.content %}"
    "{% if block.type == 'image' or 'image' in block %}<|vision_start|><|image_pad|><|vision_end|>"
    "{% elif block.type == 'video' or 'video' in block %}<|vision_start|><|video_pad|><|vision_end|>"
    "{% else %}{{ block.text }}{% endif %} {% endfor %}<end> {% endfor %}"
    "{% if add_generation_prompt %}assistant {% endif %}"
)


def qwen(version):
    """Return the model and the processor of "2_5" or "3"."""
    numbers = {word: number for number, word in enumerate(SPECIAL + WORDS)}
    words = Tokenizer(models.WordLevel(numbers, unk_token="<unknown>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    words.add_special_tokens(SPECIAL)
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>", pad_token="<pad>")
    size = {"size": {"shortest_edge": 16**2, "longest_edge": 32**2}, "patch_size": 4}
    layer = {"hidden_size": 16, "intermediate_size": 32, "initializer_range": 0.3}
    rope = {"rope_type": "default", "mrope_section": [2, 1, 1], "rope_theta": 100.0}
    text = {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8}
    text |= {"vocab_size": len(numbers), "bos_token_id": None, "eos_token_id": 0, "pad_token_id": 1}
    vision = {"depth": 1, "num_heads": 2, "out_hidden_size": 16, "patch_size": 4}
    if version == "3":
        vision |= {"deepstack_visual_indexes": [0], "num_position_embeddings": 16}
        kinds = hf.Qwen3VLConfig, hf.Qwen3VLForConditionalGeneration, hf.Qwen3VLProcessor, hf.Qwen3VLVideoProcessor
    else:
        vision |= {"fullatt_block_indexes": [0], "window_size": 16}
        kinds = (
            hf.Qwen2_5_VLConfig,
            hf.Qwen2_5_VLForConditionalGeneration,
            hf.Qwen2_5_VLProcessor,
            hf.Qwen2VLVideoProcessor,
        )
    ids = {"vision_start_token_id": 2, "vision_end_token_id": 3, "image_token_id": 4, "video_token_id": 5}
    config = kinds[0](text_config=layer | text | {"rope_parameters": rope}, vision_config=layer | vision, **ids)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = kinds[1](config)
    model.generation_config.update(eos_token_id=0, pad_token_id=1, suppress_tokens=[1, 2, 3, 4, 5])
    return model, kinds[2](hf.Qwen2VLImageProcessor(**size), tokenizer, kinds[3](**size), chat_template=TEMPLATE)
