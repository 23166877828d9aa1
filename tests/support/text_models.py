"""Text models for tests: tiny ones with seeded weights, and real ones from the hub."""

import string
from functools import cache

import torch
from safetensors.torch import save_file

from capmetrics_lightning.encoders.isolation import loading
from tests.support.requirements import lacking
from tests.support.samples import ACTIONS, PLACES, SUBJECTS
from tests.support.saved import Saved
from tests.support.tiny_tokenizers import tokenizer_from

CONTEXT = 64
_WORDS = sorted({word for word in " ".join(SUBJECTS + ACTIONS + PLACES).lower().split() if word.isalpha()})

# The example of Inácio and Lopes (2023), Figure 5: a wrong caption and a right one.
GYM_CAPTIONS = ["a man in a blue shirt and black pants is working out in a gym", "a person is mopping the gym floor"]
GYM_REFERENCES = [
    "the person cleans a gym with the large dust mop",
    "a man sweeps the floor of a gym",
    "a man sweeps the gymnasium floor with a dust broom",
    "a man in a blue shirt and black trousers sweeping a gym floor",
    "a man in a blue shirt is sweeping a classroom",
    "a man in black pants is mopping the floor of a gym room",
]


@cache
def require_model(name):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, "model.safetensors")
    except Exception as error:
        lacking(f"the model {name} ({type(error).__name__})")
    return name


def tiny_tokenizer(kind):
    from tokenizers.pre_tokenizers import ByteLevel

    if kind == "bert":
        letters = [*string.ascii_lowercase, *string.digits]
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *string.punctuation, *letters, *_WORDS, "[MASK]"]
        vocabulary = dict.fromkeys([*tokens, *(f"##{letter}" for letter in letters)])
        return tokenizer_from("Bert", _numbered(vocabulary), model_max_length=CONTEXT)
    merges = sorted({(f"Ġ{word[:end]}", word[end]) for word in _WORDS if word.isascii() for end in range(len(word))})
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *sorted(ByteLevel.alphabet()), *map("".join, merges), "<mask>"]
    return tokenizer_from("Roberta", _numbered(tokens), merges=merges)


def save_tiny_model(folder, kind="bert", *, seed=0, trained=True, keen=False):
    """Save a language model of two layers that passes for a trained one. A keen one finds only like words alike."""
    import transformers

    tokenizer = tiny_tokenizer(kind)
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=len(tokenizer),
        hidden_size=64 if keen else 16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=CONTEXT + 2 * (kind == "roberta"),
        initializer_range=0.02 if keen else 0.4,
    )
    with loading():
        torch.manual_seed(seed)
        model = transformers.AutoModelForMaskedLM.from_config(config)
        for layer in model.modules():
            if trained and isinstance(layer, torch.nn.LayerNorm):
                layer.weight.normal_(1, 0.1)
                layer.bias.normal_(0 if keen else 0.5, 0.1)
        if keen:
            model.get_input_embeddings().weight.normal_()
    # Within a process group, the model's save_pretrained() is meant to write on the first rank only.
    config.to_json_file(f"{folder}/config.json")
    weights = {name: value.clone() for name, value in model.state_dict().items()}
    save_file(weights, f"{folder}/model.safetensors", {"format": "pt"})
    tokenizer.save_pretrained(folder)
    return folder


def _numbered(tokens):
    return {token: number for number, token in enumerate(tokens)}


TINY_BERT, TINY_ROBERTA = Saved(save_tiny_model, kind="bert"), Saved(save_tiny_model, kind="roberta")
KEEN_BERT = Saved(save_tiny_model, keen=True)
