import math
import subprocess
import sys
from functools import partial

import pytest
import torch

from capmetrics_lightning import CIDErD, FunctionMetric, MetricReward, RewardMix, evaluate
from tests.metrics.contract.lab import shared_words, sizes

PREDICTIONS = {"x": "a dog runs", "y": "two cats", "z": ""}
REFERENCES = {"x": ["a dog", "it runs"], "y": ["a cat"], "z": ["rain"]}


def test_keys_are_the_name_or_those_of_the_dict_and_none_skips():
    report = evaluate(PREDICTIONS, REFERENCES, [shared_words, sizes, FunctionMetric(sizes, name="again")])
    assert report.corpus == {"shared_words": 1, "words": 2.5, "spaces": 1.5, "again_words": 2.5, "again_spaces": 1.5}
    assert report.counts_by_metric["sizes"]["skipped"] == 1
    assert evaluate(PREDICTIONS, None, sizes).corpus["words"] == 2.5


def times(factor):
    return lambda caption, references: factor * len(caption)


class Scaled:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, caption, factor=1):
        return self.factor * factor * len(caption)


@pytest.mark.parametrize(
    "pair",
    [
        (lambda caption, _: len(caption), lambda caption, _: 2 * len(caption)),
        (times(1), times(2)),
        (Scaled(1), Scaled(2)),
        (partial(Scaled(1), factor=1), partial(Scaled(1), factor=2)),
    ],
)
def test_the_signature_tells_functions_of_one_name_apart(pair):
    first, second = (evaluate(["cat"], [["a cat"]], FunctionMetric(function, name="f")) for function in pair)
    assert (first.corpus, second.corpus) == ({"f": 3}, {"f": 6})
    assert first.signature != second.signature


def test_two_lambdas_stand_side_by_side():
    assert list(evaluate(["cat"], [["a cat"]], [times(1), times(2)]).corpus.values()) == [3, 6]


def test_the_hash_is_the_same_in_every_process():
    script = (
        "from capmetrics_lightning.support.function_names import code_digest;"
        "print(code_digest(lambda caption, thing=object(): [word in {'a', 'b', 'c', 'd'} for word in caption]))"
    )
    assert len({subprocess.check_output([sys.executable, "-c", script]) for _ in range(3)}) == 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda caption: "3", r"returned '3' for sample 0 \(id 'x'\). It must return a number"),
        (lambda caption: torch.ones(2), "must return a number"),
        (lambda caption: {caption: 1}, "a dict with a number for each of"),
        (lambda caption: {"letters": len(PREDICTIONS[{"a dog runs": "x"}[caption]])}, r"keys=\[\.\.\.\]"),
        (lambda caption, references, video: 1, "must take a caption and its references"),
        (CIDErD, "instances such as CIDErD"),
    ],
)
def test_a_wrong_function_is_explained(function, message):
    with pytest.raises(TypeError, match=message):
        evaluate({"x": "a dog runs"}, {"x": ["a dog"]}, [function])


def test_a_function_that_holds_a_network_keeps_it_to_itself():
    class Network(torch.nn.Linear):
        def forward(self, caption) -> float:
            return super().forward(torch.ones(1))

    metric = FunctionMetric(Network(1, 1))
    assert math.isfinite(metric.evaluate(["a"]).corpus["Network"])
    assert not list(metric.parameters())


def test_functions_are_rewards():
    captions = [["a dog runs", "a", ""]]
    assert MetricReward(shared_words, REFERENCES)(captions, ["x"]).tolist() == [[3, 1, 0]]
    assert MetricReward(FunctionMetric(len, higher_is_better=False))(captions, ["x"]).tolist() == [[-10, -1, 0]]
    mix = RewardMix({"shared": shared_words, "length": "length"}, {"shared": 2, "length": -1}, references=REFERENCES)
    assert mix(captions, ["x"]).tolist() == [[3, 1, 0]]


def test_a_reward_tells_which_samples_have_no_score_and_takes_references_late():
    parts = {"shared": shared_words, "words": MetricReward(sizes, key="words")}
    waiting = RewardMix(parts, {"shared": 1, "words": 1})
    mix, captions = waiting.with_references(REFERENCES), [["a dog", ""]]
    assert mix(captions, ["x"]).tolist() == [[2 + 2, 0 + 2]]
    unscored = {name: part.isnan().tolist() for name, part in mix.parts_or_nan(captions, ["x"]).items()}
    assert unscored == {"total": [[False, True]], "shared": [[False, False]], "words": [[False, True]]}
    watching = RewardMix(parts, {"shared": 1, "words": 0}, references=REFERENCES)
    assert watching.parts_or_nan(captions, ["x"])["total"].tolist() == [[2, 0]]
    with pytest.raises(ValueError, match="shared_words needs references"):
        waiting(captions, ["x"])
