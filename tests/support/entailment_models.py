"""A tiny classifier of sentence pairs with seeded weights."""

import torch
from safetensors.torch import save_file

from capmetrics_lightning.encoders.isolation import loading
from tests.support.saved import Saved
from tests.support.text_models import CONTEXT, tiny_tokenizer


def save_tiny_classifier(folder, classes=("contradiction", "entailment", "neutral"), *, trained=True, sharpness=1):
    import transformers

    tokenizer = tiny_tokenizer("bert")
    config = transformers.BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=CONTEXT + 2,
        initializer_range=0.4,
        id2label=dict(enumerate(classes)),
    )
    with loading():
        torch.manual_seed(0)
        model = transformers.BertForSequenceClassification(config)
        for layer in model.modules():
            if trained and isinstance(layer, torch.nn.LayerNorm):
                layer.weight.normal_(1, 0.1)
        model.classifier.weight.data *= sharpness
    config.to_json_file(f"{folder}/config.json")
    save_file(model.state_dict(), f"{folder}/model.safetensors", {"format": "pt"})
    tokenizer.save_pretrained(folder)
    return folder


TINY_CLASSIFIER = Saved(save_tiny_classifier)
# Like a trained one, it is often sure.
SURE_CLASSIFIER = Saved(save_tiny_classifier, sharpness=8)
