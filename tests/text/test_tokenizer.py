from functools import partial

import pytest
from torchmetrics import MetricCollection

from capmetrics_lightning import RougeL, ptb_tokenize


def rouge(tokenizer, caption="A Dog.", reference="a dog"):
    return RougeL(tokenizer=tokenizer).score([caption], [[reference]])["rouge_l"].item()


@pytest.mark.parametrize(
    ("tokenizer", "expected"),
    [("ptb", 1), (ptb_tokenize, 1), ("none", 0), (str.split, 0), (str.lower, 0.5), (partial(str.lower), 0.5)],
)
def test_a_tokenizer_is_a_name_or_a_function_of_one_caption(tokenizer, expected):
    assert rouge(tokenizer) == expected


def test_characters_can_be_tokens():
    assert rouge(list, "一只 狗跑", "一只猫跑") == 0.75


def test_two_lambdas_keep_their_own_values_in_a_collection():
    metrics = {"cased": RougeL(tokenizer=lambda text: text), "folded": RougeL(tokenizer=lambda text: text.lower())}
    collection = MetricCollection(metrics)
    collection.update(["a dog"], [["a dog"]])
    collection.update(["A CAT"], [["a cat"]])
    assert collection.compute() == {"cased": 0.5, "folded": 1}


def test_a_function_that_is_defined_anew_is_another_tokenizer():
    metrics = []
    for body in ("text", "text.lower()"):
        exec(f"def redefined(text): return {body}", globals())
        metrics.append(RougeL(tokenizer=globals()["redefined"]))
    assert not set(metrics[0].metric_state) & set(metrics[1].metric_state)


@pytest.mark.parametrize(
    ("tokenizer", "message"),
    [
        ("moses", "Unknown tokenizer 'moses'"),
        (None, "'none' for text that is tokenized already"),
        (lambda captions: [caption.lower() for caption in captions], "seems to expect a list of captions"),
        (lambda caption: [1, 2], "failed on 'A Dog.'"),
        (lambda caption: {"input_ids": [1]}, "it returned a dict"),
    ],
)
def test_a_wrong_tokenizer_is_explained(tokenizer, message):
    with pytest.raises(ValueError, match=message):
        rouge(tokenizer)
