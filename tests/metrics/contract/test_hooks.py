import math

import pytest
import torch

from capmetrics_lightning import CaptionLength, CaptionMetric, Measured, RougeN, check_metric
from tests.metrics.contract.lab import Letters, shared_words, sizes


def metric_of(hook, **members):
    members = {
        "registry_name": "mine",
        "needs_references": False,
        "measure": lambda self, batch: hook(batch),
        **members,
    }
    return type("Mine", (CaptionMetric,), members)()


def lengths(batch):
    return torch.tensor([[len(caption)] for caption in batch.captions], dtype=torch.float64)


def test_a_subclass_reaches_its_parents_hook():
    class Doubled(CaptionLength):
        def measure(self, batch):
            return Measured(2 * super().measure(batch).values)

    assert Doubled().evaluate(["a dog runs"]).corpus == {"length": 6}


def test_a_hook_that_nothing_would_call_is_refused():
    with pytest.raises(TypeError, match="the hook is named measure"):
        type("Doubled", (CaptionLength,), {"_measure": lambda self, batch: None})


def test_the_option_measure_does_not_hide_the_hook():
    metric = RougeN(n=1, measure="recall")
    assert callable(metric.measure)
    assert metric.score(["a"], [["a b"]])["rouge_1"] == 0.5


def test_a_class_without_a_hook_or_a_name_cannot_be_made():
    with pytest.raises(TypeError, match=r"abstract.*measure"):
        type("Bare", (CaptionMetric,), {"registry_name": "bare"})()
    with pytest.raises(TypeError, match="registry_name = "):
        type("Nameless", (CaptionMetric,), {"measure": lambda self, batch: None})()


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (lengths, "must return Measured"),
        (lambda batch: Measured([[1], [2]]), "with a tensor"),
        (lambda batch: Measured(lengths(batch)[:, 0]), r"shape \[2\] for 2 samples.*values\[:, None\]"),
        (lambda batch: Measured(lengths(batch)[:1]), r"shape \[1, 1\] for 2 samples"),
        (lambda batch: Measured(lengths(batch).repeat(1, 2)), r"2 columns and has the keys \['mine'\]"),
        (lambda batch: Measured(lengths(batch), skipped=[True]), r"skipped=\[True\] for 2 samples"),
        (lambda batch: Measured(lengths(batch), details="ab"), "details='ab' for 2 samples"),
        (lambda batch: Measured(lengths(batch), details=[1, 2]), "a string a sample"),
    ],
)
def test_a_wrong_result_is_refused_before_the_state_changes(hook, message):
    metric = metric_of(hook)
    with pytest.raises((TypeError, ValueError), match=f"Mine.*{message}"):
        metric.update(["a", "bc"])
    assert not any(metric.metric_state.values())


def test_a_wrong_reduction_and_changing_columns_are_refused():
    metric = metric_of(
        lambda batch: Measured(lengths(batch)), reduce=staticmethod(lambda totals, count: totals[..., 0])
    )
    with pytest.raises(ValueError, match="keeps its axis"):
        metric.evaluate(["a", "bc"])
    metric = metric_of(
        lambda batch: Measured(torch.ones(1, len(batch.captions[0]))),
        reduce=staticmethod(lambda totals, count: totals[..., :1]),
    )
    for caption in ("a", "abc"):
        metric.update([caption])
    with pytest.raises(ValueError, match="same number of columns"):
        metric.compute()


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_value_that_is_not_finite_is_named_and_ends_no_training(bad):
    metric = metric_of(lambda batch: Measured(lengths(batch).masked_fill(lengths(batch) == 0, bad)))
    message = "NaN or infinity for 1 of the samples.*'y'"
    with pytest.raises(ValueError, match=message):
        metric.evaluate(["a", ""], ids=["x", "y"])
    metric.update(["a", ""], ids=["x", "y"])
    for call in (metric.clone().compute, metric.clone().report):
        with pytest.warns(UserWarning, match=message):
            call()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", [Letters, shared_words, sizes, "cider_d"])
def test_sound_metrics_keep_the_laws(metric):
    assert check_metric(metric) is None


def with_a_network():
    metric = metric_of(lambda batch: Measured(lengths(batch)))
    metric.network = torch.nn.Linear(1, 1)
    return metric


@pytest.mark.parametrize(
    ("make", "law"),
    [
        (lambda: metric_of(lambda batch: Measured(lengths(batch) / lengths(batch).max())), "Batch size"),
        (lambda: metric_of(lambda batch: Measured(lengths(batch) + 0 * torch.rand(1))), "global generator"),
        (lambda: metric_of(lambda batch: Measured(torch.tensor((lengths(batch) / 7).tolist()))), "Half precision"),
        (lambda: lambda caption: 1 / len(caption), "the caption '' gives ZeroDivisionError"),
        (with_a_network, "network.weight would join"),
        (
            lambda: metric_of(
                lambda batch: Measured(lengths(batch)), reduce=lambda self, totals, count: totals / count
            ),
            "must be a static method",
        ),
    ],
)
def test_the_checker_names_the_broken_law(make, law):
    with pytest.raises(AssertionError, match=law):
        check_metric(make())
