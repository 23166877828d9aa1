import pytest

from capmetrics_lightning import BLEU, RougeL, evaluate

REFERENCES = {"x": ["a dog runs"], "y": ["a cat sleeps"], 7: ["birds sing"]}
PREDICTIONS = {"x": "a dog runs", "y": "nothing", "7": ["birds sing"]}


def test_the_default_metrics_are_those_of_a_paper():
    keys = ["bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider_d"]
    assert list(evaluate(PREDICTIONS, REFERENCES).corpus) == keys


def test_a_report_tells_what_was_scored_and_how():
    metric = RougeL(beta=1, name="balanced")
    report = evaluate(PREDICTIONS, REFERENCES, [metric, BLEU(max_order=1, name="short")])
    assert report.samples["balanced"] == {"7": 1, "x": 1, "y": 0}
    assert report.captions == {"7": "birds sing", "x": "a dog runs", "y": "nothing"}
    assert report.counts == {"scored": 3} | dict.fromkeys(
        ("repeated", "conflicting", "empty", "truncated", "skipped", "cleaned", "cleaned_references"), 0
    )
    assert report.signature["clips"] == 3
    assert report.signature["metrics"] == {
        "balanced": {"metric": "rouge_l", "tokenizer": "ptb", "beta": 1.0},
        "short": {"metric": "bleu", "tokenizer": "ptb", "max_order": 1},
    }
    assert repr(report).startswith("Report(3 clips: balanced=0.666667, short_1=")
    assert not metric.update_called


def test_the_signature_follows_the_references_and_not_the_predictions():
    def signature(predictions, references):
        return evaluate(predictions, references, "rouge_l").signature

    assert signature(PREDICTIONS, REFERENCES) == signature({**PREDICTIONS, "x": "other"}, REFERENCES)
    assert signature(PREDICTIONS, REFERENCES) != signature(PREDICTIONS, {**REFERENCES, "x": ["a dog", " runs"]})


def test_unmatched_ids_are_never_dropped_silently(recwarn):
    more, fewer = {**PREDICTIONS, "z": "a"}, {"x": "a dog runs"}
    assert [evaluate(some, REFERENCES, "rouge_l", intersect=True).counts["scored"] for some in (more, fewer)] == [3, 1]
    assert not recwarn
    with pytest.raises(ValueError, match=r"1 of 4 predictions have no references: 'z'.*intersect=True"):
        evaluate(more, REFERENCES, "rouge_l")
    with pytest.warns(UserWarning, match="2 of 3 clips with references have no prediction.*'y', '7'"):
        evaluate(fewer, REFERENCES, "rouge_l")
    with pytest.raises(ValueError, match="spelled alike"):
        evaluate({"z": "a"}, REFERENCES, "rouge_l", intersect=True)


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        ({"x": ["a", "b"]}, {"x": ["a"]}, "'x' has 2 predictions.*swapped"),
        ({"x": "a"}, {"x": "a"}, "clip 'x' are the bare string"),
        ({7: "a", "7": "b"}, {7: ["a"]}, "id '7' twice"),
        ({"x": "a"}, [["a"]], "need references by id"),
        ({"x": "a"}, None, "needs references"),
        ({}, REFERENCES, "nothing to score"),
    ],
)
def test_bad_input(predictions, references, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evaluate(predictions, references, "rouge_l")


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        (["cider"], "'cider_d'.*'cider_plain'"),
        (["rougel"], "Did you mean 'rouge_l'"),
        ([BLEU], "instances such as"),
        (["bleu", BLEU(max_order=2)], "Two metrics report under 'bleu.*name="),
        ([], "empty"),
    ],
)
def test_bad_choices_of_metrics(metrics, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evaluate(PREDICTIONS, REFERENCES, metrics)
