"""Tiny seeded models of transformers, each with the inputs of two clips, apart and as a batch padded on the right."""

import torch
import transformers as hf
from torch.nn.utils.rnn import pad_sequence

PAD, START, END, IMAGE, VIDEO, VISION, WORDS = 0, 1, 2, 3, 4, 5, 12
LAYER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
IDS = {"vocab_size": WORDS, "pad_token_id": PAD, "bos_token_id": START, "eos_token_id": END}
TEXT = LAYER | IDS | {"initializer_range": 0.3}
GROUPED = TEXT | {"num_key_value_heads": 2, "head_dim": 8}
VISUAL = LAYER | {"image_size": 16, "patch_size": 8, "initializer_range": 0.3}
GPT2 = IDS | {"n_embd": 16, "n_layer": 1, "n_head": 2, "initializer_range": 0.3}
T5 = IDS | {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": PAD}


def picture():
    return {"pixel_values": torch.randn(1, 3, 16, 16)}


def prompt(*tokens):
    return {"input_ids": torch.tensor([tokens]), "attention_mask": torch.ones(1, len(tokens), dtype=torch.long)}


def prompts(*start):
    return [prompt(*start, 7), prompt(*start, 8, 9, 10, 11)]


def vision_encoder_decoder():
    decoder = hf.GPT2LMHeadModel(hf.GPT2Config(add_cross_attention=True, **GPT2))
    model = hf.VisionEncoderDecoderModel(encoder=hf.ViTModel(hf.ViTConfig(**VISUAL), False), decoder=decoder)
    model.generation_config.update(decoder_start_token_id=END, eos_token_id=END, pad_token_id=PAD)
    return model, [picture(), picture()]


def t5():
    return hf.T5ForConditionalGeneration(hf.T5Config(**T5)), prompts()


def gpt2():
    return hf.GPT2LMHeadModel(hf.GPT2Config(**GPT2)), prompts()


def git():
    config = hf.GitConfig(vision_config=VISUAL, **TEXT)
    return hf.GitForCausalLM(config), [picture() | prompt(START) for _ in range(2)]


def blip():
    config = hf.BlipConfig(text_config=TEXT | {"sep_token_id": END, "encoder_hidden_size": 16}, vision_config=VISUAL)
    return hf.BlipForConditionalGeneration(config), [picture(), picture()]


def blip_2():
    text = IDS | {"model_type": "opt", "ffn_dim": 32, "word_embed_proj_dim": 16, "init_std": 0.3, **LAYER}
    parts = {"vision_config": VISUAL, "qformer_config": LAYER | {"encoder_hidden_size": 16}, "text_config": text}
    config = hf.Blip2Config(**parts, num_query_tokens=2, image_token_index=IMAGE)
    return hf.Blip2ForConditionalGeneration(config), [picture() | one for one in prompts(IMAGE, IMAGE, START)]


def llava():
    parts = {"text_config": hf.LlamaConfig(**TEXT), "vision_config": hf.CLIPVisionConfig(**VISUAL)}
    model = hf.LlavaForConditionalGeneration(hf.LlavaConfig(**parts, vision_feature_layer=-1, image_token_index=IMAGE))
    return model, [picture() | one for one in prompts(*[IMAGE] * 4)]


def paligemma():
    parts = {"text_config": hf.GemmaConfig(**GROUPED), "vision_config": hf.SiglipVisionConfig(**VISUAL)}
    config = hf.PaliGemmaConfig(**parts, image_token_index=IMAGE, projection_dim=16, hidden_size=16, vocab_size=WORDS)
    clips = [picture() | one | {"token_type_ids": 0 * one["input_ids"]} for one in prompts(*[IMAGE] * 4)]
    return hf.PaliGemmaForConditionalGeneration(config), clips


def _qwen(config_class, model_class, vision):
    rope = {"rope_type": "default", "mrope_section": [2, 1, 1], "rope_theta": 100.0}
    vision |= {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 16}
    ids = {"image_token_id": IMAGE, "video_token_id": VIDEO, "vision_start_token_id": VISION}
    text = GROUPED | {"rope_parameters": rope}
    model = model_class(config_class(text_config=text, vision_config=vision | {"patch_size": 2}, **ids))
    clips = []
    for width, words in ((2, [7]), (6, [8, 9])):
        one = prompt(VISION, *[IMAGE] * width, *words)
        pixels = {"pixel_values": torch.randn(4 * width, 24), "image_grid_thw": torch.tensor([[1, 4, width]])}
        clips.append(one | pixels | {"mm_token_type_ids": (one["input_ids"] == IMAGE).long()})
    return model, clips


def qwen2_5_vl():
    vision = {"fullatt_block_indexes": [0], "window_size": 8}
    return _qwen(hf.Qwen2_5_VLConfig, hf.Qwen2_5_VLForConditionalGeneration, vision)


def qwen3_vl():
    vision = {"deepstack_visual_indexes": [0], "num_position_embeddings": 16}
    return _qwen(hf.Qwen3VLConfig, hf.Qwen3VLForConditionalGeneration, vision)


def qwen3_vl_with_lora():
    import peft

    model, clips = qwen3_vl()
    options = {"target_modules": ["q_proj", "v_proj"], "init_lora_weights": False, "lora_dropout": 0.5}
    return peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", **options)), clips


def gpt2_with_a_prefix():
    model, clips = gpt2()
    for clip in clips:
        clip["inputs_embeds"] = torch.randn(*clip.pop("input_ids").shape, 16)
        clip["token_type_ids"] = clip["attention_mask"]
    return model, clips


MAKERS = [
    gpt2_with_a_prefix,
    vision_encoder_decoder,
    t5,
    gpt2,
    git,
    blip,
    blip_2,
    llava,
    paligemma,
    qwen2_5_vl,
    qwen3_vl,
    qwen3_vl_with_lora,
]


def make(maker):
    """Return the model in training mode, its clips, and their batch."""
    torch.manual_seed(0)
    model, clips = maker()
    batch = {
        name: pad_sequence([clip[name][0] for clip in clips], batch_first=True)
        if name.endswith(("_ids", "_mask", "_embeds"))
        else torch.cat([clip[name] for clip in clips])
        for name in clips[0]
    }
    return model.train(), clips, batch
