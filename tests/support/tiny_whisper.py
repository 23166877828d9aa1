"""A Whisper with seeded weights and a window of two seconds, which is sure of whatever it writes."""

import torch
from safetensors.torch import save_file

from tests.support.picture_models import seeded
from tests.support.samples import ACTIONS, SUBJECTS
from tests.support.saved import Saved

WORDS = [*sorted(set(" ".join(SUBJECTS + ACTIONS).lower().split())), "[music]"]
END, START, ENGLISH, GERMAN, TRANSCRIBE, NO_SPEECH, NO_TIMES, FIRST_TIME = range(len(WORDS), len(WORDS) + 8)
_STACK = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}


def save_whisper(folder):
    import tokenizers
    import transformers

    tokens = [*WORDS, *(f"<|{number}|>" for number in range(END, FIRST_TIME + 101))]
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: at for at, word in enumerate(tokens)}, tokens[END]))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    marks = {"bos_token_id": END, "eos_token_id": END, "pad_token_id": END, "decoder_start_token_id": START}
    stacks = {f"{part}_{option}": size for part in ("encoder", "decoder") for option, size in _STACK.items()}
    sizes = {"vocab_size": len(tokens), "d_model": 16, "max_source_positions": 100, "max_target_positions": 8}
    config = transformers.WhisperConfig(**marks, **stacks, **sizes, init_std=0.5, begin_suppress_tokens=None)
    model = seeded(transformers.WhisperForConditionalGeneration, config)
    with torch.no_grad():
        model.proj_out.weight.mul_(8)[NO_SPEECH:] *= 0.5
    config.to_json_file(folder / "config.json")
    weights = {name: value.clone() for name, value in model.state_dict().items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    transformers.WhisperFeatureExtractor(chunk_length=2).save_pretrained(folder)
    rules = {"is_multilingual": True, "lang_to_id": {"<|en|>": ENGLISH, "<|de|>": GERMAN}}
    rules |= {"task_to_id": {"transcribe": TRANSCRIBE}, "no_timestamps_token_id": NO_TIMES}
    transformers.GenerationConfig(**marks, **rules).save_pretrained(folder)


TINY_WHISPER = Saved(save_whisper)
